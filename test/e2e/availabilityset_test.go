package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func availabilitySet(count int) arm.Pool {
	return arm.SystemPool("nodepool1", oldSize, count).AvailabilitySet()
}

func TestAnAvailabilitySetScalesThroughTheClusterAndTakesNoOtherChange(t *testing.T) {
	w := newWorld(t, availabilitySet(50))
	before := w.ARM.Settings("nodepool1")

	w.requireNoWrite(func() {
		requireContains(t, w.run(blocked, "rotate --yes --pool nodepool1 --vm-size "+newSize).stdout.String(), "aksrotate migrate-availabilityset")
	})
	w.run(ok, "rotate --yes --pool nodepool1 --node-count 51")

	requireEqual(t, "writes", []string{"put cluster"}, w.writes())
	requireEqual(t, "settings", changed(t, before, `{"count":51}`), w.ARM.Settings("nodepool1"))
	requireEqual(t, "machines", 51, len(w.ARM.Machines("nodepool1")))
	w.requireClean("nodepool1")
}

// holdMigration takes the API server away when the migration begins, until the returned function is called.
func (w *world) holdMigration() (begun <-chan struct{}, release func()) {
	started, released := make(chan struct{}), make(chan struct{})
	w.ARM.On(arm.Migrating, func(arm.Event) {
		w.Proxy.SetOutage(true)
		close(started)
		select {
		case <-released:
		case <-w.t.Context().Done():
		}
		w.Proxy.SetOutage(false)
	})
	return started, func() { close(released) }
}

func TestAMigrationIsKilledHalfWayAndCarriedOnAcrossTheOutage(t *testing.T) {
	w := newWorld(t, availabilitySet(2))
	w.serve(workloads.Deployment("shop", "web", 2))
	begun, release := w.holdMigration()
	const command = "migrate-availabilityset --yes -o json"
	w.requireNoWrite(func() {
		requireContains(t, w.run(ok, "migrate-availabilityset --dry-run").stdout.String(), "downtime", "no rollback", "egress")
	})

	first := w.prepare(command).start()
	<-begun
	if err := first.command.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	first.wait()
	w.run(ok, "migrate-availabilityset --dry-run")
	second := w.prepare(command).start()
	w.Eventually("the successor follows Azure", func() bool { return strings.Contains(second.stderr.String(), "Waiting for Azure") })
	release()
	ran := second.requireExit(ok).json()

	requireEqual(t, "status", "done", ran.Status)
	requireEqual(t, "writes", []string{"put cluster"}, w.writes())
	requireEqual(t, "type", "VirtualMachines", w.ARM.Pool("nodepool1").Text("type"))
	if len(ran.Egress.After) == 0 || slices.Equal(ran.Egress.Before, ran.Egress.After) {
		t.Errorf("want a new egress address, got %+v", ran.Egress)
	}
	requireEqual(t, "ready", 2, w.report().Workloads["shop/web"].Available)
	w.requireClean("nodepool1")
	w.requireNoWrite(func() {
		requireEqual(t, "a repeat", "no-changes", w.run(ok, command).json().Status)
		requireContains(t, w.run(failed, "rollback --yes").stderr.String(), "cannot undo")
	})
}

func TestAMigrationOutlastsItsLeaseAndGoesOnToAScaleSet(t *testing.T) {
	w := newWorldWith(t, sandbox.Options{ARM: arm.Options{Pools: []arm.Pool{availabilitySet(2)}, Behaviour: arm.Behaviour{DistinctMachineNames: true}}})
	w.Deploy(workloads.Deployment("shop", "web", 2))
	begun, release := w.holdMigration()
	const command = "migrate-availabilityset --yes --to-scale-set"

	running := w.prepare(command).start()
	<-begun
	w.awaitLeaseExpiry()
	release()
	requireContains(t, running.requireExit(ok).stdout.String(), "Egress addresses after:")

	after := w.ARM.Pool("nodepool1")
	requireEqual(t, "pool", [3]any{"VirtualMachineScaleSets", oldSize, 2}, [3]any{after.Text("type"), after.Text("vmSize"), after.Int("count")})
	w.requireClean("nodepool1")
	w.requireNoWrite(func() { w.run(ok, command) })
}

func TestAMigrationThatAKSStartedIsFollowed(t *testing.T) {
	w := newWorld(t, availabilitySet(1))
	begun, release := w.holdMigration()
	if err := w.ARM.StartMigration(); err != nil {
		t.Fatal(err)
	}
	<-begun
	w.requireNoWrite(func() {
		following := w.prepare("migrate-availabilityset --yes -o json").start()
		w.Eventually("it follows Azure", func() bool { return strings.Contains(following.stderr.String(), "Waiting for Azure") })
		release()
		requireEqual(t, "status", "no-changes", following.requireExit(ok).json().Status)
	})
}
