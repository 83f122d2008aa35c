package e2e

import (
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func TestAPoolThatItsOwnerScalesMidRunKeepsThatCount(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 2))
	before := w.ARM.Settings("work")
	w.serve(workloads.Deployment("shop", "web", 2))

	p := w.onFirstEviction("rotate --yes --pool work --vm-size "+newSize, func() {
		w.must(w.ARM.PatchPool(t.Context(), "work", `{"count":4}`))
	})

	requireContains(t, p.requireExit(ok).stderr.String(), "has grown to 4 nodes")
	requireEqual(t, "settings", changed(t, before, `{"count":4,"vmSize":"`+newSize+`"}`), w.ARM.Settings("work"))
	requireEqual(t, "machines", 4, len(w.ARM.Machines("work")))
	w.requireClean("system", "work")
	w.requireUndisturbed()
}

// Whether Azure heeds the count of an autoscaled pool is unverified. TestAutoscalerFaultsCannotUndoAMove has the other case.
func TestNodesThatAnAutoscalerAddsMidRunCarryOver(t *testing.T) {
	w := newWorldWith(t, sandbox.Options{ARM: arm.Options{
		Pools: []arm.Pool{systemPool(), arm.UserPool("work", oldSize, 1).Autoscale(1, 5)}, Behaviour: arm.Behaviour{IgnoreAutoscaledCount: true},
	}})
	before := w.ARM.Settings("work")
	grows := map[string]string{"create pool worktmp": "work", "create pool work": "worktmp"}
	w.ARM.On(arm.OperationRunning, func(event arm.Event) {
		if name := grows[event.String()]; name != "" {
			if _, err := w.ARM.AutoscalerAdd(t.Context(), name); err != nil {
				t.Error(err)
			}
		}
	})

	w.run(ok, "rotate --yes --pool work --vm-size "+newSize)

	requireEqual(t, "settings", changed(t, before, `{"count":3,"vmSize":"`+newSize+`"}`), w.ARM.Settings("work"))
	requireEqual(t, "machines", 3, len(w.ARM.Machines("work")))
	w.requireClean("system", "work")
}

func TestARollbackGrowsTheOldPoolForALoadThatGrewDuringAPause(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 2).Autoscale(1, 10))
	before := w.ARM.Settings("work")
	// An old node holds one of these pods, and a new one two.
	large := workloads.Requests("3", "1Gi")
	w.Deploy(workloads.Deployment("shop", "web", 2, large))
	w.run(stopped, "rotate --yes --stop-before-delete --pool work --new-name next --vm-size "+newSize)
	w.serve(workloads.Deployment("shop", "api", 2, large))

	w.run(ok, rollback)

	requireEqual(t, "settings", changed(t, before, `{"count":4}`), w.ARM.Settings("work"))
	w.requireOnPool("shop", "api", "work")
	w.requireClean("system", "work")
	w.requireUndisturbed()
}
