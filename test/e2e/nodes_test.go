package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func (w *world) nodesOf(pool string) []string {
	var names []string
	for _, machine := range w.ARM.Machines(pool) {
		names = append(names, machine.Node)
	}
	return names
}

// someNodes replaces two of the three nodes of a pool that is at its autoscaler's maximum, one at a time.
func someNodes(t *testing.T) (w *rotating, command func() string) {
	t.Helper()
	r := rotation{pool: arm.UserPool("apps", oldSize, 3).Autoscale(1, 3), others: []arm.Pool{systemPool()}}
	w = r.begin(t, arm.Behaviour{DistinctMachineNames: true})
	return w, func() string {
		return "rotate --yes -o json --batch-size 1 --pool apps --nodes " + strings.Join(w.nodesOf("apps")[:2], " ")
	}
}

func TestAKilledReplacementOfNodesCarriesOn(t *testing.T) {
	t.Parallel()
	for name, choose := range aimsWith(sample(random(t, 0))) {
		t.Run(name, func(t *testing.T) {
			w, command := someNodes(t)
			before, line := w.nodesOf("apps"), command()

			w.persistKilled(line, choose)

			const update, remove = "update pool apps", "delete machines apps"
			requireEqual(t, "writes, each sent once", []string{update, update, remove, update, remove, update}, w.world.writes())
			kept := slices.DeleteFunc(w.nodesOf("apps"), func(name string) bool { return !slices.Contains(before, name) })
			requireEqual(t, "old nodes that are left", before[2:], kept)
			w.requireRestored()
			w.requireNoWrite(func() {
				requireEqual(t, "a repeat", "no-changes", w.run(ok, line).json().Status)
				requireContains(t, w.run(ok, "rollback --yes").stdout.String(), "cannot be brought back")
			})
		})
	}
}

func TestAStoppedReplacementOfNodesRollsBack(t *testing.T) {
	w, command := someNodes(t)
	before := w.nodesOf("apps")
	w.run(stopped, command()+" --stop-before-delete")
	w.run(ok, rollback)
	undone := w.record().Run
	requireEqual(t, "nodes", before, w.nodesOf("apps"))
	w.requireRestored()

	// A finished replacement leaves a rollback nothing to undo but the lock.
	k := w.newKiller()
	k.aim(func(when moment) bool {
		return when == afterRecording && w.record().Run != undone && w.record().Phase == "done"
	})
	requireEqual(t, "survived", false, k.survives("rotate --yes --pool apps --nodes "+before[0]))
	w.run(ok, rollback)
	w.requireRestored()

	for nth := 1; soaking(); nth++ {
		points := 0
		k.aim(func(when moment) bool {
			if when == afterRecording || when == operationRuns {
				points++
			}
			return points == nth
		})
		finished := k.survives(command())
		k.aim(at(""))
		k.persist(rollback)
		if w.requireRestored(); finished || t.Failed() {
			break
		}
	}
}

func TestAnAbandonedReplacementOfNodesKeepsEveryNode(t *testing.T) {
	w, command := someNodes(t)
	before := w.nodesOf("apps")
	w.run(stopped, command()+" --stop-before-delete")

	requireContains(t, w.run(ok, "abandon --yes").stdout.String(), "aksrotate rotate --pool apps --nodes "+before[0]+" "+before[1])

	requireEqual(t, "nodes", before, w.nodesOf("apps")[:3])
	requireEqual(t, "the autoscaler's maximum", 3, w.ARM.Pool("apps").Int("maxCount"))
	w.requireClean("apps", "system")
}

func TestBrokenNodesAreReplacedAndTheOwnersGrowthIsKept(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 3))
	before := w.nodesOf("apps")
	w.patchNode(before[0], `{"metadata":{"labels":{"by":"hand"}},"spec":{"unschedulable":true}}`)
	if err := w.Kubelet.SetNodeReady(t.Context(), before[1], false); err != nil {
		t.Fatal(err)
	}
	w.serve(workloads.Deployment("shop", "web", 2))
	const command = "rotate --yes --batch-size 1 --pool apps --nodes"
	named := "node/" + strings.ToUpper(before[0]) + "\nnode/" + before[1]

	w.requireNoWrite(func() {
		requireContains(t, w.run(ok, "plan --pool apps --nodes "+before[1]).stdout.String(), "will have these nodes replaced\n      - "+before[1])
		w.ARM.SetQuota(arm.RegionalCores, 20)
		requireContains(t, w.run(blocked, "plan --pool apps --nodes", named).stdout.String(), "--batch-size 1", "node-edits-lost", "by=hand")
		w.ARM.SetQuota(arm.RegionalCores, 100)
		requireContains(t, w.run(failed, command, "").stderr.String(), "--nodes is empty")
		requireContains(t, w.run(failed, command+" "+before[0]+" --vm-size "+newSize).stderr.String(), "--nodes cannot go with --node-vm-size")
	})
	w.run(stopped, command, named, "--stop-before-delete")
	if err := w.ARM.PatchPool(t.Context(), "apps", `{"count":6}`); err != nil {
		t.Fatal(err)
	}
	w.run(ok, command, named)

	after := w.nodesOf("apps")
	requireEqual(t, "machines, and the oldest", []any{5, before[2]}, []any{len(after), after[0]})
	w.requireUndisturbed()
	w.requireClean("apps", "system")
}
