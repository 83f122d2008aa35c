package plan_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

const runID = "run-1"

// during is the progress of a run that has begun a step.
func during(forward *plan.Plan, step int) plan.Progress {
	return plan.Progress{Plan: forward, Run: runID, Step: step, Started: []int{step}}
}

// stops plays a plan, and calls visit with each state that a stop could leave.
func stops(forward *plan.Plan, pools []pool.Pool, visit func(plan.Progress, []pool.Pool)) {
	stopsOf(runID, forward, pools, visit)
}

func stopsOf(runID string, forward *plan.Plan, pools []pool.Pool, visit func(plan.Progress, []pool.Pool)) {
	played := *forward
	played.Steps = slices.Clone(forward.Steps)
	for i, step := range played.Steps {
		if step.Kind == plan.Create {
			played.Steps[i].Spec = new(step.Spec.With(pool.OwnedBy(runID)))
		}
	}
	visit(plan.Progress{Plan: forward, Run: runID}, pools)
	stages := played.Stages(pools)
	for i, stage := range stages {
		visit(plan.Progress{Plan: forward, Run: runID, Step: stage.Step, Started: []int{stage.Step}}, stage.Pools)
		if i == len(stages)-1 || stages[i+1].Step > stage.Step {
			visit(plan.Progress{Plan: forward, Run: runID, Step: stage.Step + 1}, stage.Pools)
		}
	}
}

func rollBack(t *testing.T, from plan.Progress, pools []pool.Pool) *plan.Plan {
	t.Helper()
	back, err := plan.BuildRollback(snapshotOf(pools...), from)
	if err == nil {
		err = back.Validate()
	}
	if err != nil {
		t.Fatalf("from step %d: %v", from.Step+1, err)
	}
	return back
}

func TestRollbackFromEachStepEndsWithTheOriginalPools(t *testing.T) {
	original := []pool.Pool{livePool("sys", pool.System, 2), livePool("apps", pool.User, 5), livePool("auto", pool.User, 4, autoscale(9)...)}
	large := set(pool.VMSize, "Large")
	inBatches := func(r plan.Request) plan.Request { r.BatchSize = "2"; return r }
	rename := pool.Request{Pool: "auto", NewName: "main", Edits: []pool.Edit{large}}
	for name, request := range map[string]plan.Request{
		"kept name":            rotation(asking("sys", large)),
		"kept name, batched":   inBatches(rotation(asking("auto", large))),
		"fewer, larger nodes":  inBatches(rotation(asking("apps", large, set(pool.Count, 3)))),
		"rename":               rotation(rename),
		"rename, batched":      inBatches(rotation(rename)),
		"in place":             rotation(asking("apps", append(autoscale(6), set("nodeLabels.a", "b"))...)),
		"scale in":             rotation(asking("apps", set(pool.Count, 2))),
		"scale out":            rotation(asking("apps", set(pool.Count, 7))),
		"retire":               {Command: plan.Retire, Pool: "auto"},
		"promote":              {Command: plan.Promote, Pool: "apps", From: "sys"},
		"promote and delete":   {Command: plan.Promote, Pool: "apps", From: "sys", DeleteOld: true},
		"several, and one new": rotation(asking("sys", large), asking("apps", large), pool.Request{Pool: "more", Add: true, Edits: []pool.Edit{large, set(pool.Count, 1)}}),
	} {
		t.Run(name, func(t *testing.T) {
			forward := build(t, request, original...)
			stops(forward, original, func(from plan.Progress, pools []pool.Pool) {
				back := rollBack(t, from, pools)
				if peak, limit := back.PeakNodes(pools), forward.PeakNodes(original); request.BatchSize != "" && peak > limit {
					t.Errorf("from step %d, %s needs %d nodes where the run needed %d", from.Step+1, outline(back), peak, limit)
				}
				for _, stage := range back.Stages(pools) {
					if pools = stage.Pools; !slices.ContainsFunc(pools, pool.Pool.IsSystem) {
						t.Errorf("from step %d, %s leaves no System pool", from.Step+1, outline(back))
					}
				}
				if len(pools) != len(original) {
					t.Errorf("from step %d, %s ends with %d pools", from.Step+1, outline(back), len(pools))
				}
				for _, want := range original {
					if got, _ := pool.Find(pools, want.Name); len(pool.Diff(want, got)) > 0 {
						t.Errorf("from step %d, %s ends with %+v", from.Step+1, outline(back), pool.Diff(want, got))
					}
				}
			})
		})
	}
}

func TestRollbackTouchesOnlyWhatTheRunDid(t *testing.T) {
	system, apps := livePool("sys", pool.System, 1), livePool("apps", pool.User, 2)
	forward := build(t, rotation(asking("apps", set(pool.VMSize, "Large"))), system, apps)
	temp, failed := forward.Steps[0].Spec.With(pool.OwnedBy(runID)), apps.With(set("provisioningState", pool.Failed))
	const deleteStep, cheapWay = 2, "release apps, move appstmp apps, delete appstmp!"
	for name, c := range map[string]struct {
		step     int
		deleting string
		pools    []pool.Pool
		want     string
	}{
		"before the delete":            {deleteStep, "", []pool.Pool{apps, temp}, cheapWay},
		"a delete that never arrived":  {deleteStep, "apps", []pool.Pool{apps, temp}, cheapWay},
		"a failure that was no delete": {deleteStep, "", []pool.Pool{failed, temp}, cheapWay + ", update apps"},
		"a delete that failed":         {deleteStep, "apps", []pool.Pool{failed, temp}, "delete apps!, create apps x2, move appstmp apps, delete appstmp, settle apps"},
		"a stranger's pool":            {0, "", []pool.Pool{apps, temp.With(pool.OwnedBy(""))}, "release apps"},
		"another run's pool":           {0, "", []pool.Pool{apps, temp.With(pool.OwnedBy("run-2"))}, "release apps"},
	} {
		from := during(forward, c.step)
		from.Deleting = []string{c.deleting}
		if got := outline(rollBack(t, from, append(c.pools, system))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAMigrationThatHasBegunHasNoRollback(t *testing.T) {
	legacy := livePool("sys", pool.System, 1, set(pool.Type, pool.AvailabilitySet))
	from := during(build(t, plan.Request{Command: plan.Migrate}, legacy), 0)
	if back := rollBack(t, from, []pool.Pool{legacy}); !back.Empty() {
		t.Errorf("before it has begun, want nothing to do, got %s", outline(back))
	}
	if _, err := plan.BuildRollback(snapshotOf(legacy.With(set(pool.Type, pool.VirtualMachines))), from); !errors.Is(err, plan.ErrNoRollback) {
		t.Errorf("got %v, want %v", err, plan.ErrNoRollback)
	}
}
