package e2e

import (
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func (w *world) requireOnPool(namespace, workload, pool string) {
	w.t.Helper()
	for _, pod := range w.Pods(namespace, workload) {
		if pod.DeletionTimestamp == nil {
			requireEqual(w.t, "pool of "+pod.Name, pool, w.Node(pod.Spec.NodeName).Labels["agentpool"])
		}
	}
}

func TestPromoteWorksWhereEveryPoolSaysUser(t *testing.T) {
	w := newWorld(t, arm.UserPool("first", oldSize, 2), arm.UserPool("second", oldSize, 1), arm.UserPool("cheap", oldSize, 1).Spot())
	w.serve(workloads.Shop()...)
	before := w.ARM.Settings("first")

	w.requireNoWrite(func() {
		w.run(blocked, "promote-system --yes --pool cheap")
		requireEqual(t, "changes", []change{{"first", "mode", "User", "System", "in-place"}}, w.run(ok, "promote-system --dry-run -o json --pool first").json().Changes)
	})
	w.run(ok, "promote-system --yes --pool first")

	requireEqual(t, "settings", changed(t, before, `{"mode":"System"}`), w.ARM.Settings("first"))
	requireEqual(t, "writes", []string{"update pool first"}, w.writes())
	w.requireUndisturbed()
	w.requireNoWrite(func() { w.run(ok, "promote-system --yes --pool first") })

	w.run(ok, "promote-system --yes --pool second")
	w.run(ok, "rotate --yes --pool first --mode User --allow system-pool-identity")
	w.run(ok, "promote-system --yes --pool second --from first")
	w.requireOnPool("kube-system", "coredns", "second")
}

func TestPromoteFromMovesOnlyTheSystemPods(t *testing.T) {
	w := newWorld(t, arm.SystemPool("default", oldSize, 2).Autoscale(1, 3))
	w.Proxy.After(func(r controlplane.Request) {
		if r.IsWrite() && r.Resource == "nodes" && w.ARM.Pool("default").Get("enableAutoScaling") == true {
			t.Errorf("node %s was changed while its pool autoscaled", r.Name)
		}
	})
	w.serve(workloads.Shop()...)
	if err := w.ARM.SeedPools(t.Context(), arm.UserPool("sys2", oldSize, 2)); err != nil {
		t.Fatal(err)
	}
	const command = "promote-system --yes --pool sys2 --from default --allow system-pool-identity"

	w.run(ok, command)

	requireEqual(t, "modes", [2]string{"User", "System"}, [2]string{w.ARM.Pool("default").Text("mode"), w.ARM.Pool("sys2").Text("mode")})
	w.requireOnPool("kube-system", "coredns", "sys2")
	w.requireOnPool("shop", "web", "default")
	requireEqual(t, "the demoted pool's maximum", 3, w.ARM.Pool("default").Int("maxCount"))
	w.requireUndisturbed()
	w.requireClean("default", "sys2")
	w.requireNoWrite(func() { w.run(ok, command) })
}

func TestPromoteAndDeleteTheDefaultPool(t *testing.T) {
	w := newWorld(t, arm.SystemPool("default", oldSize, 2).Autoscale(1, 3))
	w.serve(workloads.Shop()...)
	if err := w.ARM.SeedPools(t.Context(), arm.UserPool("sys2", newSize, 2)); err != nil {
		t.Fatal(err)
	}
	const command = "promote-system --yes --pool sys2 --from default --delete-old"

	requireEqual(t, "blockers", []string{"system-pool-identity"}, w.run(blocked, command+" -o json").json().blockers())
	w.run(ok, command+" --allow system-pool-identity")

	requireEqual(t, "mode", "System", w.ARM.Pool("sys2").Text("mode"))
	w.requireUndisturbed()
	w.requireClean("sys2")
	w.requireNoWrite(func() { w.run(ok, command) })
}

func TestRetireTakesAnyPoolButTheLastSystemOne(t *testing.T) {
	w := newWorld(t, arm.SystemPool("default", oldSize, 1), arm.UserPool("old", oldSize, 2), arm.UserPool("older", oldSize, 0))
	w.serve(smallShop()...)

	w.requireNoWrite(func() { w.run(blocked, "retire --yes --pool default --allow system-pool-identity") })
	w.run(ok, "retire --yes --pool old")
	w.run(ok, "retire --yes --pool older")

	requireEqual(t, "writes", []string{"delete pool old", "delete pool older"}, w.writes())
	w.requireUndisturbed()
	w.requireClean("default")
	w.requireNoWrite(func() {
		w.run(ok, "retire --yes --pool old")
		w.run(failed, "retire --yes --pool never")
	})
}
