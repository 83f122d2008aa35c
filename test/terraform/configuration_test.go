package terraform_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/test/sandbox"
)

// The two places where Terraform keeps a pool.
const (
	defaultNodePool = "default_node_pool"
	poolResource    = "azurerm_kubernetes_cluster_node_pool"
)

// block is the lines inside a block of HCL.
type block []string

// with edits a block as a person would: an attribute replaces the one of its name, and a nested block is added.
func (b block) with(lines ...string) block {
	edited := slices.Clone(b)
	for _, line := range lines {
		if name, _, isAttribute := strings.Cut(line, " = "); isAttribute && !strings.HasPrefix(line, " ") {
			edited = slices.DeleteFunc(edited, func(old string) bool { return strings.HasPrefix(old, name+" = ") })
		}
		edited = append(edited, line)
	}
	return edited
}

func (b block) String() string { return strings.Join(b, "\n") }

// poolBlock is a pool of one node, with the surge that Azure gives a pool anyway.
func poolBlock(name string) block {
	return block{"name = " + name, `vm_size = "Standard_D4s_v3"`, "node_count = 1", `upgrade_settings { max_surge = "10%" }`}
}

// configuration is a cluster and its pools.
type configuration struct {
	cluster, defaultPool block
	// pools are node pool resources by label.
	pools map[string]block
	// printed are whole resources that aksrotate wrote.
	printed map[string]block
}

func (c configuration) String() string {
	text := sandbox.TerraformCluster(c.cluster.String(), c.defaultPool.String())
	for _, label := range slices.Sorted(maps.Keys(c.printed)) {
		text += c.printed[label].String() + "\n"
	}
	for _, label := range slices.Sorted(maps.Keys(c.pools)) {
		text += fmt.Sprintf("resource %q %q {\nkubernetes_cluster_id = azurerm_kubernetes_cluster.main.id\n%s\n}\n", poolResource, label, c.pools[label])
	}
	return text
}
