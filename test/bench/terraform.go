package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/tools"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// applyTerraform has the real azurerm provider create the cluster of window, and times its own rotation of the pools.
func (b *windowBenches) applyTerraform(ctx context.Context) error {
	// The provider leaves the drain to AKS's delete.
	box, err := startInTurn(ctx, sandbox.Options{ARM: arm.Options{NoCluster: true, Behaviour: arm.Behaviour{DeleteDrains: true}}})
	if err != nil {
		return err
	}
	defer box.Stop()
	dir, err := os.MkdirTemp("", "bench-terraform-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s := &site{Sandbox: box, log: b.log}
	if err := s.terraformApply(ctx, dir, oldSize); err != nil {
		return err
	}
	if err := deployWindow(ctx, box); err != nil {
		return err
	}
	run, err := s.observe(ctx, func() error { return s.terraformApply(ctx, dir, newSize) })
	if err != nil {
		return err
	}
	if done := s.poolsOfSize(newSize); done != len(windowPools) {
		return fmt.Errorf("terraform changed %d of %d pools", done, len(windowPools))
	}
	run.Workload, run.How = window, "`terraform apply`"
	b.note(func() { b.times = append(b.times, run) }, "%s, Terraform: %.1f s, load %.1f", window, run.Took.Seconds(), run.Load)
	return workloads.WaitReady(ctx, box.Client, windowObjects()...)
}

func (s *site) terraformApply(ctx context.Context, dir, size string) error {
	program, err := tools.Path("terraform")
	if err != nil {
		return err
	}
	env, err := s.TerraformEnv()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(windowHCL(size)), 0o600); err != nil {
		return err
	}
	_, err = execute(ctx, append(s.Env(), env...), s.log, program, "-chdir="+dir, "apply")
	return err
}

func windowHCL(size string) string {
	const surge = `upgrade_settings { max_surge = "10%" }`
	var text strings.Builder
	text.WriteString(sandbox.TerraformCluster(`dns_prefix = "shop"`, fmt.Sprintf("name = \"system\"\nvm_size = %q\nnode_count = 1\n%s", oldSize, surge)))
	for _, name := range windowPools {
		fmt.Fprintf(&text, `resource "azurerm_kubernetes_cluster_node_pool" %[1]q {
kubernetes_cluster_id = azurerm_kubernetes_cluster.main.id
name = %[1]q
temporary_name_for_rotation = "%[1]stmp"
vm_size = %[2]q
auto_scaling_enabled = true
node_count = %[3]d
min_count = 1
max_count = 5
node_labels = { team = %[1]q }
%[4]s
}
`, name, size, windowNodes, surge)
	}
	return text.String()
}
