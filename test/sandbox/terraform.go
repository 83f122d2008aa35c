package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/tools"
)

// TerraformEnv returns what to add to [Sandbox.Env] for the real Terraform and azurerm provider to talk only to this sandbox.
func (s *Sandbox) TerraformEnv() ([]string, error) {
	if _, err := tools.Path("terraform"); err != nil {
		return nil, err
	}
	providers, _ := filepath.Glob(filepath.Join(s.toolsDir, "terraform", "plugins", "*", "hashicorp", "azurerm", "*", "*"))
	if len(providers) != 1 {
		return nil, fmt.Errorf("want one azurerm provider under %s, found %v: run make tools", s.toolsDir, providers)
	}
	// The override spares terraform init, and no other source is listed, so no registry is asked.
	settings := filepath.Join(s.dir, "cli.tfrc")
	text := fmt.Appendf(nil, "provider_installation {\n  dev_overrides {\n    \"hashicorp/azurerm\" = %q\n  }\n}\n", providers[0])
	if err := os.WriteFile(settings, text, 0o600); err != nil {
		return nil, fmt.Errorf("write Terraform's settings: %w", err)
	}
	return []string{
		"TF_CLI_CONFIG_FILE=" + settings, "CHECKPOINT_DISABLE=1", "SSL_CERT_FILE=" + filepath.Join(s.dir, caBundle),
		"TF_CLI_ARGS_apply=-auto-approve -no-color", "TF_CLI_ARGS_plan=-no-color", "TF_INPUT=0",
		"ARM_METADATA_HOSTNAME=" + strings.TrimPrefix(s.ARM.URL(), "https://"), "ARM_PROVIDER_ENHANCED_VALIDATION=false",
		"ARM_SUBSCRIPTION_ID=" + arm.SubscriptionID, "ARM_TENANT_ID=" + arm.TenantID,
		"ARM_CLIENT_ID=" + arm.ClientID, "ARM_CLIENT_SECRET=" + arm.ClientSecret,
	}, nil
}

// TerraformCluster returns the HCL of the provider and of the sandbox's cluster, labelled main, around the given lines.
func TerraformCluster(attributes, defaultPool string) string {
	return fmt.Sprintf(`provider "azurerm" {
features {}
use_cli = false
use_msi = false
use_oidc = false
resource_provider_registrations = "none"
}
resource "azurerm_kubernetes_cluster" "main" {
name = %q
resource_group_name = %q
location = %q
identity { type = "SystemAssigned" }
%s
default_node_pool {
%s
}
}
`, arm.ClusterName, arm.ResourceGroup, arm.Location, attributes, defaultPool)
}
