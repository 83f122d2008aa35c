package rotate

import (
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
)

func TestAnAbandonThatStoppedBeforeAnyChangeIsPlannedAgain(t *testing.T) {
	snapshot := &cluster.Snapshot{Pools: appsToNext}
	for phase, want := range map[journal.Phase]int{journal.Abandoned: 1, journal.GivenUp: 0} {
		last := &journal.Record{Phase: phase, Plan: &plan.Plan{Request: plan.Request{Command: plan.Abandon}}}
		if got := planAbandon(last, snapshot, findMarks(last, snapshot, nil), "the store").Steps; len(got) != want {
			t.Errorf("after phase %s: got %+v, want %d steps", phase, got, want)
		}
	}
}
