package estimate

import (
	"slices"
	"time"

	"github.com/aksrotate/aksrotate/internal/plan"
)

// Next returns the steps to run now, given the time until the deadline. It passes over the
// postponed targets, and adds to them those that can wait and would not finish in time.
// There are no steps once every unfinished target is postponed.
func (m Model) Next(progress plan.Progress, available time.Duration, postponed []string) (steps []int, nowPostponed []string) {
	postponed = slices.Clone(postponed)
	for {
		group := progress.NextGroup(m.ParallelPools, postponed)
		if len(group) == 0 {
			return nil, postponed
		}
		var going, optional []string
		for _, index := range group {
			if target := m.Plan.Steps[index].Target; m.CanWait(progress, target) {
				optional = append(optional, target)
			} else {
				going = append(going, target)
			}
		}
		for _, target := range optional {
			if m.fits(progress, target, going, available) && !m.waitsFor(progress, target, postponed) {
				going = append(going, target)
			} else {
				postponed = append(postponed, target)
			}
		}
		if len(going) > 0 {
			return slices.DeleteFunc(group, func(i int) bool { return !slices.Contains(going, m.Plan.Steps[i].Target) }), postponed
		}
	}
}

// CanWait is [plan.Progress.CanWait], but false once a step has left some of the target's pods Pending.
func (m Model) CanWait(progress plan.Progress, target string) bool {
	for i, step := range m.Plan.Steps {
		if step.Target == target && progress.Done(i) && m.drainOf(i).LeavesPending {
			return false
		}
	}
	return progress.CanWait(target)
}

func (m Model) fits(progress plan.Progress, target string, beside []string, available time.Duration) bool {
	needed := m.Remaining(progress, append(slices.Clone(beside), target))
	if !progress.Untouched(target) {
		// Its extra nodes would be paid for until the next window, so it stops only if it would be clearly late.
		needed -= m.Remaining(plan.Progress{Plan: m.Plan}, []string{target}) / 20
	}
	return needed <= available
}

// waitsFor reports whether a target that has not begun must not go ahead of a postponed one.
func (m Model) waitsFor(progress plan.Progress, target string, postponed []string) bool {
	firstStep := func(name string) int {
		return slices.IndexFunc(m.Plan.Steps, func(s plan.Step) bool { return s.Target == name })
	}
	groupStart, _ := m.Plan.GroupAt(firstStep(target))
	return progress.Untouched(target) && slices.ContainsFunc(postponed, func(earlier string) bool {
		at := firstStep(earlier)
		holdsNodes := !progress.Untouched(earlier) || slices.Contains(progress.Started, at)
		// Pools that were to start together were checked for their common peak, so none of them frees quota for another.
		mayLackQuota := at < groupStart && (!m.AnyOrder || holdsNodes)
		return mayLackQuota || at < firstStep(target) && m.Plan.Needs(target, earlier)
	})
}

// Window is what a run is expected to do before its deadline.
type Window struct {
	Available, Used time.Duration
	// Changed are the targets that the run works on, and Postponed those that it leaves unfinished.
	Changed, Postponed []string
	// Shortest is the least time in which a postponed target could be finished.
	Shortest time.Duration
}

// Fit simulates the rest of a run with a deadline.
func (m Model) Fit(progress plan.Progress, available time.Duration, postponed []string) Window {
	w := Window{Available: available, Postponed: postponed}
	for {
		var steps []int
		if steps, w.Postponed = m.Next(progress, available-w.Used, w.Postponed); len(steps) == 0 {
			break
		}
		for _, index := range steps {
			if target := m.Plan.Steps[index].Target; !slices.Contains(w.Changed, target) {
				w.Changed = append(w.Changed, target)
			}
		}
		w.Used, progress = w.Used+m.Duration(steps...), progress.After(steps)
	}
	var needed []time.Duration
	for _, target := range w.Postponed {
		if !m.waitsFor(progress, target, w.Postponed) {
			needed = append(needed, m.Remaining(progress, []string{target}))
		}
	}
	if len(needed) > 0 {
		w.Shortest = slices.Min(needed)
	}
	return w
}
