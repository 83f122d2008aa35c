package terraform_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

// TestTerraformAgrees is one story, as creating the cluster takes the provider 20 seconds.
// Each chapter ends with a Terraform plan that has nothing to do.
func TestTerraformAgrees(t *testing.T) {
	w := newWorkspace(t, configuration{
		cluster:     block{`dns_prefix = "shop"`},
		defaultPool: poolBlock(`"default"`).with(`temporary_name_for_rotation = "spare"`),
		pools: map[string]block{
			"each": poolBlock("each.key").with(`for_each = toset(["api", "web"])`),
			"work": poolBlock(`"work"`),
		},
	})
	for _, chapter := range []struct {
		name string
		run  func(*testing.T, *workspace)
	}{
		{"a plan that replaces the cluster is blocked", clusterReplacementIsBlocked},
		{"a plan changes the default pool's size", planResizesDefaultPool},
		{"a plan adds kubelet_config under for_each", planTunesEachPool},
		{"a plan adds a pool with every kind of setting", planAddsPool},
		{"flags change a pool", flagsChangePool},
		{"a pool is renamed", poolIsRenamed},
		{"a plan renames a pool", planRenamesPool},
		{"a rename is rolled back", renameIsRolledBack},
		{"a plan's run is stopped and rolled back", stoppedPlanIsRolledBack},
		{"a plan replaces a pool whose name is generated", planReplacesPoolWithGeneratedName},
		{"the default pool is renamed", defaultPoolIsRenamed},
		{"that is rolled back", defaultPoolRenameIsRolledBack},
		{"the default pool is renamed again", defaultPoolIsRenamed},
		{"a file adds a System pool", fileAddsSystemPool},
		{"a plan renames the default pool beside that one", planRenamesDefaultPool},
		{"the default pool is retired", defaultPoolIsRetired},
	} {
		if !t.Run(chapter.name, func(t *testing.T) { chapter.run(t, w) }) {
			return
		}
	}
	if violations := w.Violations(); len(violations) > 0 {
		t.Errorf("the referee objected: %v", violations)
	}
}

const allowIdentity = "--allow=system-pool-identity"

// rotateAsPlanned has aksrotate carry out what Terraform plans for the present configuration.
func (w *workspace) rotateAsPlanned(t *testing.T, args ...string) result {
	t.Helper()
	w.plan(t)
	r := w.aksrotate(t, 0, append([]string{"rotate", "--terraform-plan", "tf.json", "--yes"}, args...)...)
	if len(r.Changes) == 0 {
		t.Fatalf("nothing changed:\n%s", r.text)
	}
	return r
}

// clusterToken is the credential that the state, and so every plan, holds.
func (w *workspace) clusterToken(t *testing.T) string {
	t.Helper()
	var token string
	output := w.run(t, 0, "jq", `first(.. | .kube_config? | arrays | .[0].password | strings)`, "terraform.tfstate")
	plan, err := os.ReadFile(filepath.Join(w.dir, "tf.json"))
	if err != nil || json.Unmarshal(output, &token) != nil || token == "" || !strings.Contains(string(plan), token) {
		t.Fatalf("the plan has no cluster token to look for: %v", err)
	}
	return token
}

func clusterReplacementIsBlocked(t *testing.T, w *workspace) {
	original := w.config
	defer func() { w.config = original }()
	w.config.cluster = w.config.cluster.with(`dns_prefix = "store"`)
	w.config.defaultPool = w.config.defaultPool.with(`vm_size = "Standard_D8s_v3"`)
	w.plan(t)
	writes := len(w.ARM.Writes())
	for _, command := range [][]string{{"plan"}, {"rotate", "--yes"}} {
		r := w.aksrotate(t, 3, append(command, "--terraform-plan", "tf.json")...)
		if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Severity == "block" && strings.Contains(f.Reason, "dns_prefix") }) {
			t.Errorf("no blocker names dns_prefix:\n%s", r.text)
		}
	}
	if made := w.ARM.Writes()[writes:]; len(made) > 0 {
		t.Errorf("wrote to Azure: %v", made)
	}
}

func planResizesDefaultPool(t *testing.T, w *workspace) {
	w.config.defaultPool = w.config.defaultPool.with(`vm_size = "Standard_D8s_v3"`)
	r := w.rotateAsPlanned(t)
	journal, err := w.Client.CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{})
	if err != nil || !strings.Contains(journal.String(), "Standard_D8s_v3") {
		t.Fatalf("no ConfigMap records the run: %v", err)
	}
	if strings.Contains(r.text+journal.String(), w.clusterToken(t)) {
		t.Error("the output or the journal holds the cluster's token")
	}
	if !slices.ContainsFunc(w.ARM.Writes(), func(write arm.Request) bool { return write.String() == "create pool spare" }) {
		t.Errorf("temporary_name_for_rotation was not used: %v", w.ARM.Writes())
	}
	w.requireCleanPlan(t)
	w.aksrotate(t, 0, "plan", "--terraform-plan", "tf.json", "--detailed-exitcode")
}

func planTunesEachPool(t *testing.T, w *workspace) {
	w.config.pools["each"] = w.config.pools["each"].with(`kubelet_config { container_log_max_size_mb = 20 }`)
	w.rotateAsPlanned(t)
	w.requireCleanPlan(t)
}

// planAddsPool holds the attribute names against the provider's: one that aksrotate missed would be left to do.
func planAddsPool(t *testing.T, w *workspace) {
	settings, err := os.ReadFile("testdata/settings.hcl")
	if err != nil {
		t.Fatal(err)
	}
	w.config.pools["full"] = block{string(settings)}
	w.follow(t, w.rotateAsPlanned(t).handover(t, "full", poolResource))
}

func flagsChangePool(t *testing.T, w *workspace) {
	w.write(t, "kubelet.json", `{"podMaxPids": 500, "containerLogMaxFiles": 4}`)
	h := w.aksrotate(t, 0, "rotate", "--yes", "--pool", "work", "--kubelet-config", "kubelet.json", "--zones", "1", "2",
		"--enable-cluster-autoscaler", "--min-count", "1", "--max-count", "2", "--labels", "example.com/team=shop",
		"--tags", `text=${var.x} %{ if } $${y} "quoted" \ é`).handover(t, "work", poolResource)
	w.config.pools["work"] = w.config.pools["work"].with(h.HCL...)
	w.follow(t, h)
}

func poolIsRenamed(t *testing.T, w *workspace) {
	h := w.aksrotate(t, 0, "rotate", "--yes", "--pool", "work", "--new-name", "jobs", "--max-pods", "60").handover(t, "work", poolResource)
	w.config.pools["work"] = w.config.pools["work"].with(h.HCL...)
	w.follow(t, h)
}

func planRenamesPool(t *testing.T, w *workspace) {
	w.config.pools["work"] = w.config.pools["work"].with(`name = "batch"`, `temporary_name_for_rotation = "batchtmp"`)
	w.follow(t, w.rotateAsPlanned(t).handover(t, "jobs", poolResource))
}

// renameIsRolledBack undoes a run that Terraform has already been told of.
func renameIsRolledBack(t *testing.T, w *workspace) {
	h := w.aksrotate(t, 0, "rollback", "--yes").handover(t, "batch", poolResource)
	w.config.pools["work"] = w.config.pools["work"].with(h.HCL...)
	w.follow(t, h)
}

// stoppedPlanIsRolledBack is the case in which the configuration has the change and the state does not.
func stoppedPlanIsRolledBack(t *testing.T, w *workspace) {
	w.config.pools["work"] = w.config.pools["work"].with(`name = "later"`, `vm_size = "Standard_D8s_v3"`)
	w.plan(t)
	w.aksrotate(t, 4, "rotate", "--terraform-plan", "tf.json", "--yes", "--stop-before-delete")
	h := w.aksrotate(t, 0, "rollback", "--yes").handover(t, "later", poolResource)
	if len(h.Commands) > 0 {
		t.Errorf("the state needs no step, and got %q", h.Commands)
	}
	w.config.pools["work"] = w.config.pools["work"].with(h.HCL...)
	w.follow(t, h)
}

// planReplacesPoolWithGeneratedName names its pool as Microsoft's modules do.
func planReplacesPoolWithGeneratedName(t *testing.T, w *workspace) {
	others := w.ARM.PoolNames()
	generated := block{
		`name = "gen${substr(md5(uuid()), 0, 4)}"`, "node_count = 1",
		"lifecycle {", "  create_before_destroy = true", "  ignore_changes = [name]", "}",
	}
	w.config.pools["generated"] = generated.with(`vm_size = "Standard_D4s_v3"`, "upgrade_settings {", `  max_surge = "10%"`, "  drain_timeout_in_minutes = 15", "}")
	w.shell(t, "terraform apply")
	pools := w.ARM.PoolNames()
	if len(pools) != len(others)+1 {
		t.Fatalf("Terraform added no pool: %v", pools)
	}
	// To remove a drain timeout, the provider replaces the resource.
	w.config.pools["generated"] = generated.with(`vm_size = "Standard_D8s_v3"`, `upgrade_settings { max_surge = "10%" }`)
	w.rotateAsPlanned(t)
	w.run(t, 0, "jq", "-e", `.resource_changes[] | select(.name == "generated") | .change.after_unknown.name`, "tf.json")
	if after := w.ARM.PoolNames(); !slices.Equal(after, pools) {
		t.Errorf("the pools are %v, want %v", after, pools)
	}
	w.requireCleanPlan(t)
}

func defaultPoolRenameIsRolledBack(t *testing.T, w *workspace) {
	h := w.aksrotate(t, 0, "rollback", "--yes", allowIdentity).handover(t, "system", defaultNodePool)
	w.config.defaultPool = w.config.defaultPool.with(h.HCL...)
	w.follow(t, h)
}

func defaultPoolIsRenamed(t *testing.T, w *workspace) {
	args := []string{"rotate", "--yes", "--pool", "default", "--new-name", "system", "--vm-size", "Standard_D4s_v3"}
	w.aksrotate(t, 3, args...)
	h := w.aksrotate(t, 0, append(args, allowIdentity)...).handover(t, "default", defaultNodePool)
	w.config.defaultPool = w.config.defaultPool.with(h.HCL...)
	w.follow(t, h)
}

// fileAddsSystemPool copies the pool with every kind of setting, so that the printed HCL has them all.
func fileAddsSystemPool(t *testing.T, w *workspace) {
	w.write(t, "all.json", w.aksrotate(t, 0, "export").text)
	w.shell(t, `jq '.pools |= map(select(.name == "full") | .name = "copy") + [{name: "aaa", mode: "System", vmSize: "Standard_D4s_v3", count: 1}]' all.json > pools.json`)
	r := w.aksrotate(t, 0, "rotate", "--yes", "-f", "pools.json")
	copied, system := r.handover(t, "copy", poolResource), r.handover(t, "aaa", poolResource)
	w.config.printed = map[string]block{"copy": copied.HCL, "aaa": system.HCL}
	w.follow(t, handover{Commands: slices.Concat(copied.Commands, system.Commands)})
}

// planRenamesDefaultPool is the case in which the provider would take the other System pool for its own.
func planRenamesDefaultPool(t *testing.T, w *workspace) {
	w.config.defaultPool = w.config.defaultPool.with(`name = "zzz"`)
	r := w.rotateAsPlanned(t, allowIdentity)
	if !strings.Contains(r.text, "would destroy the cluster (azurerm_kubernetes_cluster.main)") {
		t.Errorf("the output does not say what Terraform would have done:\n%s", r.text)
	}
	w.aksrotate(t, 0, "plan", "--terraform-plan", "tf.json", "--detailed-exitcode")
	w.follow(t, r.handover(t, "system", defaultNodePool))
}

func defaultPoolIsRetired(t *testing.T, w *workspace) {
	h := w.aksrotate(t, 0, "retire", "--yes", "--pool", "zzz", allowIdentity).handover(t, "zzz", defaultNodePool)
	delete(w.config.printed, "aaa")
	w.config.defaultPool = w.config.defaultPool.with(h.HCL...)
	w.follow(t, h)
}
