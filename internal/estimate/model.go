// Package estimate says how long a plan will take, and which pools fit before a deadline. It is pure.
//
// Pod times come from the live pods, once, when the plan is made. Azure's times come from
// a [History] that grows during the run, so what is left is estimated better as it goes.
package estimate

import (
	"slices"
	"time"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// Basis is what an estimate takes from the cluster when the plan is made. The journal keeps it.
type Basis struct {
	// Drains has an entry for each step that moves pods, by the step's index.
	Drains map[int]DrainTime `json:"drains,omitempty"`
	// AnyOrder is set when quota and addresses suffice whichever pool goes first.
	AnyOrder bool `json:"anyOrder,omitempty"`
}

// DrainTime is how long a step takes to move its pods.
type DrainTime struct {
	Alone time.Duration `json:"aloneNanoseconds"`
	// Together is the time of the one drain of the step's whole group.
	Together time.Duration `json:"togetherNanoseconds"`
	// LeavesPending is set when some of its pods stay Pending until a later step.
	LeavesPending bool `json:"leavesPending,omitempty"`
}

// unknownDrain stands in for the pod times of a run that an earlier release began.
const unknownDrain = 5 * time.Minute

// Model gives the duration of any part of a plan.
type Model struct {
	Plan *plan.Plan
	Basis
	History History
	// Soak is the wait before each delete.
	Soak time.Duration
	// ParallelPools is the most targets that change at once.
	ParallelPools int
}

// cost is a step's time, split by what can overlap with other steps.
type cost struct {
	azure, soak time.Duration
	drain       DrainTime
}

func (m Model) costOf(index int) cost {
	step := m.Plan.Steps[index]
	var c cost
	for operation, times := range m.Plan.Operations(step) {
		each, _ := m.History.duration(operation)
		c.azure += time.Duration(times) * each
		if operation == plan.RemoveNodes {
			c.soak += time.Duration(times) * m.Soak
		}
	}
	c.drain = m.drainOf(index)
	return c
}

func (m Model) drainOf(index int) DrainTime {
	drain, known := m.Drains[index]
	if !known && m.Plan.Steps[index].Drains() {
		return DrainTime{Alone: unknownDrain, Together: unknownDrain, LeavesPending: true}
	}
	return drain
}

// Duration is the time that some steps of one group take when they run together.
func (m Model) Duration(steps ...int) time.Duration {
	var azure, soak, drainsInTurn, drainOfAll time.Duration
	for _, index := range steps {
		c := m.costOf(index)
		if m.History.NoOverlap {
			azure += c.azure
		} else {
			azure = max(azure, c.azure)
		}
		soak, drainOfAll = max(soak, c.soak), max(drainOfAll, c.drain.Together)
		drainsInTurn += c.drain.Alone
	}
	return azure + soak + min(drainsInTurn, drainOfAll)
}

// Remaining is the time that the unfinished steps of some targets take.
func (m Model) Remaining(progress plan.Progress, targets []string) time.Duration {
	others := slices.DeleteFunc(progress.Unfinished(), func(name string) bool { return slices.Contains(targets, name) })
	var total time.Duration
	for {
		group := progress.NextGroup(m.ParallelPools, others)
		if len(group) == 0 {
			return total
		}
		total, progress = total+m.Duration(group...), progress.After(group)
	}
}

// span is the time of the steps from one index up to another.
func (m Model) span(from, to int) time.Duration {
	var total time.Duration
	for i := from; i < to; {
		var group []int
		for _, end := m.Plan.GroupAt(i); i < end; i++ {
			group = append(group, i)
		}
		total += m.Duration(group...)
	}
	return total
}

// extraNodeHours adds up, over time, the nodes that each pool has beyond the larger of its first and last count.
func (m Model) extraNodeHours(pools []pool.Pool) float64 {
	// added is how many nodes a step's target has gained, at most, while the step runs.
	added, gained := make([]int, len(m.Plan.Steps)), map[string]int{}
	nodes, previous := plan.Stage{Pools: pools}.Nodes(), -1
	for _, stage := range m.Plan.Stages(pools) {
		target := m.Plan.Steps[stage.Step].Target
		if stage.Step != previous {
			added[stage.Step], previous = gained[target], stage.Step
		}
		gained[target] += stage.Nodes() - nodes
		added[stage.Step], nodes = max(added[stage.Step], gained[target]), stage.Nodes()
	}
	hours := 0.0
	for i, step := range m.Plan.Steps {
		first, end := m.Plan.GroupAt(i)
		hours += float64(max(0, added[i]-max(0, gained[step.Target]))) * m.span(first, end).Hours()
	}
	return hours
}
