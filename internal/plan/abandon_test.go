package plan_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func applied(p *plan.Plan, pools []pool.Pool) []pool.Pool {
	for _, stage := range p.Stages(pools) {
		pools = stage.Pools
	}
	// Azure would have finished with the new ones.
	pools = slices.Clone(pools)
	for i, live := range pools {
		if live.State() == "" {
			pools[i] = live.With(set("provisioningState", pool.Succeeded), set("currentOrchestratorVersion", "1.34.1"))
		}
	}
	return pools
}

func abandon(t *testing.T, from plan.Progress, pools []pool.Pool, marks plan.Marks) (*plan.Plan, []pool.Pool) {
	t.Helper()
	pools = applied(&plan.Plan{}, pools)
	marks.Tags = append(marks.Tags, from.Run)
	ending := plan.BuildAbandon(snapshotOf(pools...), from, marks, nil)
	if err := ending.Validate(); err != nil {
		t.Fatal(err)
	}
	return ending, applied(ending, pools)
}

// parse reads a printed command as the command line would.
func parse(t *testing.T, command plan.Invocation) plan.Request {
	t.Helper()
	request, asked := plan.Request{Command: plan.Command(command[0])}, pool.Request{}
	for rest := command[1:]; len(rest) > 0; rest = rest[1:] {
		switch flag := rest[0]; flag {
		case "--recreate":
			asked.Recreate = true
		case "--delete-old":
			request.DeleteOld = true
		default:
			rest = rest[1:]
			switch path, text, _ := strings.Cut(rest[0], "="); flag {
			case "--pool":
				request.Pool, asked.Pool = path, path
			case "--from":
				request.From = path
			case "--new-name":
				asked.NewName = path
			case "--node-count":
				count, _ := strconv.Atoi(path)
				asked.Edits = append(asked.Edits, set(pool.Count, count))
			case "--set":
				var value any = text
				if pool.SchemaAt(path).Kind != pool.KindText {
					_ = json.Unmarshal([]byte(text), &value)
				}
				asked.Edits = append(asked.Edits, set(path, value))
			case "--unset":
				asked.Edits = append(asked.Edits, pool.Edit{Path: path})
			case "--batch-size", "--allow":
			default:
				t.Fatalf("%s: unknown flag %s", command, flag)
			}
		}
	}
	if request.Command == plan.Rotate {
		return rotation(asked)
	}
	return request
}

// requireFinishes abandons a run, carries out the printed commands, and compares the result with what the run would have left.
func requireFinishes(t *testing.T, from plan.Progress, pools, want []pool.Pool, marks plan.Marks) {
	t.Helper()
	ending, left := abandon(t, from, pools, marks)
	if slices.ContainsFunc(ending.Steps, plan.Step.Irreversible) || len(left) != len(pools) {
		t.Errorf("from step %d, %s deletes something", from.Step+1, outline(ending))
	}
	remainder := ending.Remainder(left)
	for _, live := range left {
		if live.Owner() != "" || strings.HasPrefix(live.Name, "auto") && (!live.Autoscaled() || live.Properties.Int(pool.MinCount) != 1) {
			t.Errorf("from step %d, %s leaves pool %s as %v", from.Step+1, outline(ending), live.Name, live.Properties)
		}
	}
	for _, command := range remainder.Commands {
		left = applied(build(t, parse(t, command), left...), left)
	}
	if len(left)+len(remainder.Notes) != len(want) {
		t.Errorf("from step %d, %v end with %d pools", from.Step+1, remainder.Commands, len(left))
	}
	for _, got := range left {
		wanted, _ := pool.Find(want, got.Name)
		if drift := pool.Drift(wanted, got); len(drift) > 0 {
			t.Errorf("from step %d, %v end with %+v", from.Step+1, remainder.Commands, drift)
		}
	}
}

func TestTheCommandsThatAbandonPrintsFinishTheJobFromEachStep(t *testing.T) {
	original := []pool.Pool{livePool("sys", pool.System, 2), livePool("apps", pool.User, 4), livePool("auto", pool.User, 3, autoscale(9)...)}
	large := set(pool.VMSize, "Large")
	inBatches := func(r plan.Request) plan.Request { r.BatchSize = "2"; return r }
	for name, request := range map[string]plan.Request{
		"kept name":           rotation(asking("sys", large)),
		"autoscaled":          rotation(asking("auto", large)),
		"autoscaled, batched": inBatches(rotation(asking("auto", large))),
		"fewer, larger nodes": inBatches(rotation(asking("apps", large, set(pool.Count, 3)))),
		"recreate":            rotation(pool.Request{Pool: "apps", Recreate: true}),
		"rename, batched":     inBatches(rotation(pool.Request{Pool: "apps", NewName: "main", Edits: []pool.Edit{large}})),
		"in place":            rotation(asking("apps", append(autoscale(6), set("nodeLabels.a", "b"))...)),
		"scale in":            rotation(asking("apps", set(pool.Count, 2))),
		"scale out":           rotation(asking("apps", set(pool.Count, 7))),
		"lower maximum":       rotation(asking("auto", set(pool.MaxCount, 2))),
		"retire":              {Command: plan.Retire, Pool: "auto"},
		"promote":             {Command: plan.Promote, Pool: "apps", From: "sys"},
		"several":             rotation(asking("sys", large), asking("apps", large), pool.Request{Pool: "more", Add: true, Edits: []pool.Edit{large, set(pool.Count, 1)}}),
	} {
		t.Run(name, func(t *testing.T) {
			forward := build(t, request, original...)
			stops(forward, original, func(from plan.Progress, pools []pool.Pool) {
				requireFinishes(t, from, pools, applied(forward, original), plan.Marks{})
				if request.Command == plan.Promote || len(request.Pools) > 1 {
					return
				}
				// A rollback can be abandoned too, and its job is the pools as they were.
				pools = applied(&plan.Plan{}, pools)
				back := rollBack(t, from, pools)
				stopsOf("run-2", back, pools, func(from plan.Progress, pools []pool.Pool) {
					requireFinishes(t, from, pools, original, plan.Marks{Tags: []string{runID}})
				})
			})
		})
	}
}

func TestAbandonTouchesOnlyWhatTheRunDid(t *testing.T) {
	system, apps := livePool("sys", pool.System, 1), livePool("apps", pool.System, 2, autoscale(4)...)
	forward := build(t, rotation(asking("apps", set(pool.VMSize, "Large"))), system, apps)
	const create, move, remove, recreate = 0, 2, 3, 4
	temp, frozen := forward.Steps[0].Spec.With(pool.OwnedBy(runID)), livePool("apps", pool.System, 2)
	in := func(p pool.Pool, state string) pool.Pool { return p.With(set("provisioningState", state)) }
	const (
		again  = "aksrotate rotate --pool apps --set vmSize=Large"
		retire = "aksrotate retire --pool apps --allow system-pool-identity=apps"
		rename = "aksrotate rotate --pool appstmp --set orchestratorVersion=1.34 --new-name apps --allow system-pool-identity=appstmp"
	)
	for name, c := range map[string]struct {
		step           int
		deleting       string
		pools          []pool.Pool
		marks          plan.Marks
		steps, missing string
		commands       []string
	}{
		"before anything": {step: create, pools: []pool.Pool{apps}, commands: []string{again}},
		"in the move": {
			step: move, pools: []pool.Pool{frozen, temp}, marks: plan.Marks{OnNodes: []string{"apps"}},
			steps: "release apps, restore apps, restore appstmp", commands: []string{retire, rename},
		},
		"someone had turned the autoscaler off already": {
			step: move, pools: []pool.Pool{frozen, temp}, marks: plan.Marks{Drift: map[string][]pool.Change{"apps": {{Property: pool.AutoScaling}}}},
			steps: "restore appstmp", commands: []string{retire, rename},
		},
		"a create that failed": {
			step: create, pools: []pool.Pool{apps, in(temp, pool.Failed)},
			steps: "restore appstmp", commands: []string{strings.ReplaceAll(retire, "apps", "appstmp"), again},
		},
		"a stranger has the temporary name": {step: create, pools: []pool.Pool{apps, temp.With(pool.OwnedBy(""))}, commands: []string{again}},
		"another run has it":                {step: create, pools: []pool.Pool{apps, temp.With(pool.OwnedBy("run-2"))}, commands: []string{again}},
		"a delete that is running": {
			step: remove, deleting: "apps", pools: []pool.Pool{in(frozen, pool.Deleting), temp},
			steps: "release apps, restore appstmp", missing: "apps", commands: []string{rename},
		},
		"a delete that failed": {
			step: remove, deleting: "apps", pools: []pool.Pool{in(frozen, pool.Failed), temp},
			steps: "restore appstmp", commands: []string{retire, rename},
		},
		"the name is missing":     {step: recreate, pools: []pool.Pool{temp}, steps: "restore appstmp", missing: "apps", commands: []string{rename}},
		"a stranger has taken it": {step: recreate, pools: []pool.Pool{frozen, temp}, steps: "restore appstmp", commands: []string{rename}},
	} {
		ending, left := abandon(t, plan.Progress{Plan: forward, Run: runID, Step: c.step, Deleting: []string{c.deleting}}, append(c.pools, system), c.marks)
		remainder := ending.Remainder(left)
		var commands []string
		for _, command := range remainder.Commands {
			commands = append(commands, command.String())
		}
		if diff := cmp.Diff(append([]string{c.steps, c.missing}, c.commands...), append([]string{outline(ending), remainder.NameMissing}, commands...)); diff != "" {
			t.Errorf("%s: steps, missing name and commands (-want +got):\n%s", name, diff)
		}
	}
}

func TestAPoolThatAbandonCouldNotRestoreGetsACommand(t *testing.T) {
	system, apps := livePool("sys", pool.System, 1), livePool("apps", pool.User, 4, autoscale(4)...)
	forward := build(t, rotation(asking("apps", set(pool.MaxCount, 2))), system, apps)
	frozen := []pool.Pool{system, livePool("apps", pool.User, 4)}
	ending, _ := abandon(t, plan.Progress{Plan: forward, Run: runID, Step: 1}, frozen, plan.Marks{})
	const want = "aksrotate rotate --pool apps --set enableAutoScaling=true --set maxCount=4 --set minCount=1"
	if got := ending.Remainder(frozen).Commands[0].String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAbandonLowersItsOwnMinimumAndKeepsSomeoneElsesMaximum(t *testing.T) {
	system, apps := livePool("sys", pool.System, 1), livePool("apps", pool.User, 3, autoscale(4)...)
	forward := build(t, rotation(pool.Request{Pool: "apps", NewName: "next"}), system, apps)
	next := forward.Steps[0].Spec.With(pool.OwnedBy(runID), set(pool.MaxCount, 9))
	_, left := abandon(t, plan.Progress{Plan: forward, Run: runID}, []pool.Pool{next, system, apps}, plan.Marks{Drift: map[string][]pool.Change{"next": {{Property: pool.MaxCount}}}})
	if low, high := left[0].Properties.Int(pool.MinCount), left[0].Properties.Int(pool.MaxCount); low != 1 || high != 9 {
		t.Errorf("it autoscales from %d to %d, want 1 to 9", low, high)
	}
}
