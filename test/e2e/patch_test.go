package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func (d document) poolNames() []string {
	var names []string
	for _, pool := range d.Pools {
		names = append(names, pool.Name)
	}
	return names
}

// settingChanges leaves out the newer node image, which every replacement of a seeded pool brings.
func (d document) settingChanges() []change {
	return slices.DeleteFunc(slices.Clone(d.Changes), func(c change) bool { return c.Property == "nodeImageVersion" })
}

func TestOneCommandPatchesEveryPoolOnce(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 1))
	w.serve(workloads.Deployment("shop", "web", 2))
	const command = "rotate --yes -o json --all-pools --node-image-only"
	image, settings := w.ARM.Pool("apps").Text("nodeImageVersion"), w.ARM.Settings("apps")

	w.requireNoWrite(func() {
		w.ARM.Configure(func(b *arm.Behaviour) { b.NoLatestImage = true })
		unread := w.run(failed, command).json()
		requireEqual(t, "outcome", []string{"node-image-unread", "node-image-unread", "unknown"}, []string{unread.Error.Code, unread.Findings[0].ID, unread.Findings[0].Severity})
		requireContains(t, w.run(failed, "plan --pool apps --node-image-only").stderr.String(), "unknown node-image-unread: pool apps", "--recreate")
		w.ARM.Configure(func(b *arm.Behaviour) { b.NoLatestImage = false })
		requireContains(t, w.run(failed, command+" -k control-plane").stderr.String(), "--node-image-only cannot go with --kubernetes-version")
	})

	// The pools differ half-way, and the same words must still mean the same run.
	paused := w.run(stopped, command+" --stop-before-delete").json()
	requireEqual(t, "order", []string{"system", "apps"}, paused.poolNames())
	done := w.run(ok, command).json()
	requireEqual(t, "change", change{"apps", "nodeImageVersion", image, w.ARM.Pool("apps").Text("nodeImageVersion"), "replace"}, done.Changes[1])
	requireEqual(t, "settings", settings, w.ARM.Settings("apps"))
	w.requireUndisturbed()
	w.requireClean("apps", "system")
	w.requireNoWrite(func() {
		for _, again := range []string{command, strings.Replace(command, "--all-pools", "--pool apps", 1), rollback} {
			requireEqual(t, again, "no-changes", w.run(ok, again).json().Status)
		}
	})
}

func TestNamedPoolsFollowTheControlPlaneInTheirOrder(t *testing.T) {
	const behind = `{"orchestratorVersion":"1.32.5"}`
	w := newWorld(t, systemPool(), arm.UserPool("batch", oldSize, 0).With(behind), arm.UserPool("web", oldSize, 0).With(behind))
	const command = "rotate --yes -o json --pools WEB batch web --kubernetes-version control-plane"

	requireEqual(t, "order", []string{"web", "batch"}, w.run(ok, command).json().poolNames())

	for _, name := range []string{"web", "batch"} {
		requireEqual(t, name, w.ARM.Cluster().Text("properties.currentKubernetesVersion"), w.ARM.Pool(name).Text("currentOrchestratorVersion"))
	}
	w.requireNoWrite(func() {
		requireEqual(t, "a repeat", "no-changes", w.run(ok, command).json().Status)
		requireContains(t, w.run(failed, "plan --pools web nosuch --max-pods 50").stderr.String(), `no pool "nosuch"`)
	})
}
