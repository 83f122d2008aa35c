package render

import (
	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/rotate"
)

// AddOutcome fills in how far the run of a proposal got.
func (d *Document) AddOutcome(proposal *rotate.Proposal, outcome rotate.Outcome) {
	d.Status, d.SavedPlan, d.Remainder = Failed, nil, nil
	if outcome.Record == nil {
		return
	}
	d.addRecord(outcome.Record)
	d.Down = convert(outcome.Down, newDown)
	d.Pods = &Pods{outcome.Pods.Evicted, outcome.Pods.Restarted, outcome.Pods.Refused, outcome.Pods.Throttled}
	switch {
	case outcome.Record.Phase == journal.Done:
		d.Status, d.Terraform = Done, convert(proposal.Handovers(outcome.Record.Seen), newHandover)
	case outcome.Record.Phase == journal.GivenUp:
		d.Status = Done
		d.addRemainder(outcome.Remainder)
	case outcome.Record.Unfinished():
		d.Status = Stopped
	}
}

// ran reports whether this invocation started to carry out a plan.
func (d *Document) ran() bool { return d.Pods != nil }

// AddStatus fills in the last run and what is left of it.
func (d *Document) AddStatus(status *rotate.Status) {
	d.Status = Idle
	d.Leftovers = convert(status.Leftovers, func(l rotate.Leftover) Leftover { return Leftover{Kind: l.Kind, Name: l.Name, Detail: l.Detail} })
	if holder := status.Holder; holder != nil {
		d.Lock = &Lock{Identity: holder.Identity, Since: holder.Since, RenewedAt: holder.RenewedAt, Expired: holder.Expired}
	}
	if status.Record == nil {
		return
	}
	d.addPlan(status.Record.Plan)
	d.addRecord(status.Record)
	d.addRemainder(status.Remainder)
	d.Down = convert(status.Down, newDown)
	if status.Record.Unfinished() {
		d.Status = Stopped
	}
	if status.Holder != nil && !status.Holder.Expired {
		d.Status = Running
	}
}

func (d *Document) addRecord(record *journal.Record) {
	for i := range d.Steps {
		d.Steps[i].Done = record.IsDone(i)
	}
	if record.Egress != nil {
		d.Egress = &Egress{Before: record.Egress.Before, After: record.Egress.After}
	}
	d.Totals = newTotals(record.Totals)
	d.Run = &Run{
		ID: record.Run, Request: record.Plan.Request.String(), Phase: record.Phase, Holder: record.Holder,
		StartedAt: record.StartedAt, UpdatedAt: record.UpdatedAt, Blocker: record.Blocker,
	}
	if step, more := record.Current(); more && record.Unfinished() {
		d.Run.Step, d.Run.NameMissing = record.Step+1, record.NameMissing(step)
	}
}
