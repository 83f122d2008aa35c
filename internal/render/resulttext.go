package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/rotate"
	"github.com/aksrotate/aksrotate/internal/words"
)

func (p *page) result(d *Document, previewed bool) {
	switch {
	case d.Inventory != nil:
		p.inventory(d)
	case d.Error != nil:
	case d.Version != "":
		p.line("aksrotate %s", d.Version)
	case d.CurrentSize != nil:
		p.sizes(d)
	case d.Command == "status":
		p.status(d)
	case !previewed:
		p.plan(d)
	default:
		p.done(d)
	}
}

func (p *page) done(d *Document) {
	p.down(d)
	text := fmt.Sprintf("%s in %s.", words.Counted(len(d.Steps), "step"), inWords(d.Totals.Seconds))
	if d.Totals.PodsMoved > 0 {
		text += " " + words.Counted(d.Totals.PodsMoved, "pod") + " moved."
	}
	p.item("Done: ", text, color.FgGreen)
	if len(d.Totals.Down) > 0 {
		p.item("Outages: ", clean(strings.Join(convert(d.Totals.Down, Downtime.describe), ", ")), color.FgRed)
	}
	p.findings("Left as it was", groupFindings(d.undecided()))
	p.advice(d)
	if d.Egress != nil {
		p.gap()
		p.line("Egress addresses before: %s", cmp.Or(strings.Join(d.Egress.Before, ", "), "none listed by Azure"))
		p.line("Egress addresses after:  %s", cmp.Or(strings.Join(d.Egress.After, ", "), "none listed by Azure"))
	}
	for i, handover := range d.Terraform {
		if i == 0 {
			p.heading("If Terraform manages this cluster")
		} else {
			p.gap()
		}
		p.item("", strings.Join(handover.lines, "\n"))
	}
}

func (p *page) status(d *Document) {
	p.down(d)
	if d.Run == nil {
		p.line("No run is recorded on this cluster.")
	} else {
		state := string(d.Run.Phase)
		if d.Run.Phase == journal.Running && d.Status == Stopped {
			state = "stopped without saying why, as when it is killed"
		}
		p.item("Run:      ", d.Run.ID+", "+state, color.Bold)
		p.item("Request:  ", d.Run.Request, color.Bold)
		p.item("Updated:  ", d.Run.UpdatedAt.Format(time.RFC3339)+" by "+d.Run.Holder, color.Bold)
		if d.Run.Blocker != "" {
			p.item("Blocker:  ", d.Run.Blocker, color.Bold)
		}
	}
	if d.Lock != nil {
		state := "held by "
		if d.Lock.Expired {
			state = "expired, last held by "
		}
		p.item("Lock:     ", state+d.Lock.Identity+", renewed "+d.Lock.RenewedAt.UTC().Format(time.RFC3339), color.Bold)
	}
	p.steps(d)
	if len(d.Leftovers) > 0 {
		p.heading("Leftovers")
	}
	for _, leftover := range d.Leftovers {
		p.item("  ", clean(fmt.Sprintf("%s %s: %s", leftover.Kind, leftover.Name, leftover.Detail)))
	}
	p.advice(d)
}

// advice says what state an unfinished run has left things in, and what to type.
func (p *page) advice(d *Document) {
	p.leftPools(d)
	p.nameMissing(d)
	p.toFinish(d)
	if d.Status == Stopped {
		p.gap()
		p.line("The run is stopped at step %d of %d.", cmp.Or(d.Run.Step, len(d.Steps)), len(d.Steps))
		command := plan.Command(d.Run.Request)
		p.item("  To carry on:  ", "aksrotate resume, or repeat its command")
		if !command.Recovers() {
			p.item("  To go back:   ", "aksrotate rollback")
		}
		if command != plan.Abandon {
			p.item("  To give up:   ", "aksrotate abandon")
		}
	}
}

// explain says on standard error why a command did not do its job, whatever the format.
func (t *Terminal) explain(d *Document) {
	text := &page{stream: t.err}
	switch {
	case d.Error != nil && t.options.Progress == ProgressJSON:
		for _, down := range d.Down {
			t.Report(rotate.Event{Type: rotate.Warning, Message: "Down: " + down.text() + "; type: " + down.Fix})
		}
		t.Report(rotate.Event{Type: eventError, Message: d.Error.Message, Waiting: d.Error.Waiting})
	case d.Error != nil:
		text.failure(d)
	case d.Status != Blocked || t.options.Format == Text:
	case t.options.Progress == ProgressJSON:
		for _, finding := range d.blockers() {
			t.Report(rotate.Event{Type: eventError, Message: title(finding) + ": " + finding.Reason})
		}
	default:
		text.findings(headingBlocking, newReview(d, false).blocking)
		text.gap()
		text.item(summary(d))
	}
	_ = text.flush()
}

func (p *page) failure(d *Document) {
	p.down(d)
	if len(d.Steps) == 0 {
		p.findings(headingOther, groupFindings(d.undecided()))
		p.gap()
	}
	switch {
	case d.Status == Stopped:
		p.item("Stopped: ", d.Error.Message, color.FgRed)
	case d.Error.Code == codeDeclined || d.Error.Code == codeInterrupted:
		p.item("Cancelled. ", "Nothing was changed.", color.FgYellow)
	default:
		p.item("Error: ", d.Error.Message, color.FgRed)
		if d.Run != nil && d.Run.Phase == journal.Abandoned {
			p.line("Nothing was changed.")
		}
	}
	p.advice(d)
}
