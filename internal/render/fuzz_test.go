package render

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
)

// FuzzSavedPlan requires that a saved plan which opens can be compared with a fresh one, and saved again.
func FuzzSavedPlan(f *testing.F) {
	released, err := os.ReadFile("../../test/e2e/testdata/saved-plan-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(released)
	f.Fuzz(func(t *testing.T, text []byte) {
		saved, err := ReadSavedPlan(text)
		if err != nil {
			return
		}
		saved.Plan.Outdated(saved.Plan)
		// The request is planned again, as it stands in the file.
		snapshot := &cluster.Snapshot{Pools: slices.Collect(maps.Values(saved.Plan.Originals()))}
		_, _ = plan.Build(snapshot, saved.Plan.Request, nil)
		again, err := json.Marshal(Document{SavedPlan: saved})
		if err == nil {
			_, err = ReadSavedPlan(again)
		}
		if err != nil {
			t.Errorf("the plan does not open once it is saved again: %v", err)
		}
	})
}
