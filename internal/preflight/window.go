package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

var deadline = stateAndAccess.refuses("deadline",
	"No pool is expected to finish before --deadline.",
	"Give a later --deadline, or none.")

// MissDeadline blocks a run in which the quickest pool needs longer than is available.
func (r *Report) MissDeadline(id cluster.ID, available, needed time.Duration) {
	when := "is in " + words.Duration(available)
	if available <= 0 {
		when = "has passed"
	}
	r.Findings = slices.Insert(r.Findings, 0, Finding{
		ID: deadline, Severity: Block, Kind: "cluster", Object: id.Name, Fix: catalogue[deadline].fix,
		Reason: fmt.Sprintf("The deadline %s, and the quickest pool that can go next needs about %s.", when, words.Duration(needed)),
	})
}

// FitsInAnyOrder reports whether quota and addresses suffice whichever of the plan's pools goes first, or last.
// A deadline may then pass over a pool that takes too long, for a later one that does not.
func FitsInAnyOrder(s *cluster.Snapshot, p *plan.Plan, rules workload.Rules) bool {
	for _, target := range p.Targets {
		own := slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool { return step.Target != target.Name })
		others := slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool { return step.Target == target.Name })
		if len(others) == 0 {
			continue
		}
		for _, steps := range [][]plan.Step{slices.Concat(own, others), slices.Concat(others, own)} {
			reordered := *p
			reordered.Steps = steps
			c := &checker{Snapshot: s, plan: &reordered, stages: reordered.Stages(s.Pools), rules: rules, found: map[findingKey]*finding{}}
			if c.checkSupplies(); slices.ContainsFunc(c.findings(), Finding.Blocks) {
				return false
			}
		}
	}
	return true
}
