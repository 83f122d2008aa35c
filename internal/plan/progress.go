package plan

import "slices"

// Progress is how far a run got. Pools can be at different steps: they may change at
// the same time, and one that does not fit before the deadline is passed over.
type Progress struct {
	Plan *Plan
	// Run is the id in the tag of the pools that the run created.
	Run string
	// Step is the index of the first step that is not done.
	Step int
	// Started has the steps that have begun and are not done, and DoneAhead those after Step that are.
	Started, DoneAhead []int
	// Deleting has the pools whose delete may have been sent.
	Deleting []string
}

// Done reports whether the step at index is done.
func (r Progress) Done(index int) bool { return index < r.Step || slices.Contains(r.DoneAhead, index) }

// begun returns the steps that may have done something.
func (r Progress) begun() []Step {
	return r.stepsWhere(func(i int) bool { return r.Done(i) || i == r.Step || slices.Contains(r.Started, i) })
}

func (r Progress) stepsWhere(keep func(index int) bool) []Step {
	var steps []Step
	for i, step := range r.Plan.Steps {
		if keep(i) {
			steps = append(steps, step)
		}
	}
	return steps
}

// Unfinished names the targets that have steps left, in the plan's order.
func (r Progress) Unfinished() []string {
	return targetsOf(r.stepsWhere(func(i int) bool { return !r.Done(i) }))
}

// Untouched reports whether no step of a target is done.
func (r Progress) Untouched(target string) bool {
	return !slices.Contains(targetsOf(r.stepsWhere(r.Done)), target)
}

// CanWait reports whether a target can be left as it is for days: no name is missing,
// no node is drained and no autoscaler is off. That is so before its first step, after
// its last, and when a whole new pool has been created and the move has not begun.
func (r Progress) CanWait(target string) bool {
	var last Step
	for i, step := range r.Plan.Steps {
		switch {
		case step.Target != target:
		case r.Done(i):
			last = step
		case last.Kind == "":
			return step.Kind == Create || !slices.Contains(r.Started, i)
		default:
			wholePoolMove := func(s Step) bool { return s.Target == target && s.To == last.Pool && s.BatchSize == 0 }
			return last.Kind == Create && !slices.Contains(r.Started, i) && slices.ContainsFunc(r.Plan.Steps[i:], wholePoolMove)
		}
	}
	return true
}

// Remaining returns the step at index as it must run now. A pool that it was
// to keep pods away from may have been replaced since, out of turn.
func (r Progress) Remaining(index int) Step {
	step := r.Plan.Steps[index]
	done := r.stepsWhere(r.Done)
	step.Later = slices.DeleteFunc(slices.Clone(step.Later), func(name string) bool { return hasStep(done, Move, name) })
	return step
}

// Avoided names the pools that have not been drained yet, and that earlier moves tainted to keep pods away.
func (r Progress) Avoided() []string {
	var names []string
	done := r.stepsWhere(r.Done)
	for _, step := range done {
		for _, name := range step.Later {
			if !hasStep(done, Move, name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
