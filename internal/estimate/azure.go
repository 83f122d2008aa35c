package estimate

import (
	"maps"
	"slices"
	"time"

	"github.com/aksrotate/aksrotate/internal/plan"
)

// defaults are rounded from single samples on idle clusters, in the recordings of the Azure CLI's
// tests (src/azure-cli/azure/cli/command_modules/acs/tests in Azure/azure-cli). Those have no
// Windows nodes and no roll: the first count as Linux nodes, the second as a create and a delete.
var defaults = map[plan.Operation]time.Duration{
	plan.AddNodes: 90 * time.Second, plan.AddWindowsNodes: 90 * time.Second,
	plan.EditPool: 20 * time.Second, plan.RemoveNodes: time.Minute,
	plan.RollNode: 150 * time.Second, plan.Migration: 8 * time.Minute,
}

// samplesKept is enough to even out one slow operation, and few enough to follow a change.
const samplesKept = 6

// History is how Azure behaved in this cluster's runs. The journal carries it from one run to the next.
type History struct {
	// Seconds has the latest durations of each operation, oldest first.
	Seconds map[plan.Operation][]float64 `json:"seconds,omitempty"`
	// NoOverlap is set when Azure last refused to run operations on two pools at once.
	NoOverlap bool `json:"noOverlap,omitempty"`
}

// With returns the history with one more measurement.
func (h History) With(operation plan.Operation, took time.Duration) History {
	samples := append(slices.Clone(h.Seconds[operation]), took.Round(10*time.Millisecond).Seconds())
	seconds := map[plan.Operation][]float64{}
	maps.Copy(seconds, h.Seconds)
	seconds[operation] = samples[max(0, len(samples)-samplesKept):]
	h.Seconds = seconds
	return h
}

// duration is the median of the operation's measurements, or else its default.
func (h History) duration(operation plan.Operation) (d time.Duration, measured bool) {
	samples := slices.Sorted(slices.Values(h.Seconds[operation]))
	if len(samples) == 0 {
		return defaults[operation], false
	}
	median := (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
	return time.Duration(max(median, 0) * float64(time.Second)), true
}
