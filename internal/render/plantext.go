package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/preflight"
	"github.com/aksrotate/aksrotate/internal/words"
)

func (p *page) plan(d *Document) {
	if d.Run != nil {
		p.heading("Carrying on with run %s on cluster %s", d.Run.ID, path.Base(d.Cluster))
	} else if len(d.Pools) > 0 {
		p.heading("Plan for cluster %s", path.Base(d.Cluster))
	}
	for i := range d.Pools {
		p.pool(d, i)
	}
	for _, note := range d.Notes {
		p.gap()
		p.line("%s", note)
	}
	p.steps(d)
	p.forecasts(d.Forecasts)
	p.findings(d.Findings)
	p.gap()
	p.item(summary(d))
}

func summary(d *Document) (marker, text string, attribute color.Attribute) {
	switch {
	case d.Status == NoChanges:
		return "No changes. ", "There is nothing to do.", color.FgGreen
	case d.Status == Blocked:
		return "Blocked: ", words.Counted(len(d.blockers()), "finding") + " to fix first. Nothing was changed.", color.FgRed
	case d.Nodes == nil:
		return "Plan: ", "nothing to undo; the unfinished run will be closed.", color.Bold
	default:
		work := words.Counted(len(d.Steps), "step")
		if len(d.Changes) > 0 {
			work = words.Counted(len(d.Changes), "change") + " in " + work
		}
		return "Plan: ", fmt.Sprintf("%s. The cluster has %s now and %d at the peak.", work, words.Counted(d.Nodes.Now, "node"), d.Nodes.Peak), color.Bold
	}
}

var actions = map[plan.Action]struct {
	symbol, phrase string
	colour         color.Attribute
}{
	plan.ActionAdd:         {"  + ", "will be added", color.FgGreen},
	plan.ActionUpdate:      {"  ~ ", "will be updated in place", color.FgYellow},
	plan.ActionRoll:        {"  ~ ", "will be rolled by AKS", color.FgRed},
	plan.ActionReplace:     {"-/+ ", "will be replaced", color.FgRed},
	plan.ActionRetire:      {"  - ", "will be drained and deleted", color.FgRed},
	plan.ActionMigrate:     {"  ~ ", "will be migrated by AKS", color.FgRed},
	plan.ActionRestore:     {"  ~ ", "will be put back as it was", color.FgYellow},
	plan.ActionUnsupported: {"  ! ", "cannot be changed this way on an AvailabilitySet cluster", color.FgRed},
}

var effects = map[pool.Effect]string{pool.InPlace: "in place", pool.Roll: "rolled by AKS", pool.Replace: "needs a new pool"}

func (p *page) pool(d *Document, index int) {
	target := d.Pools[index]
	action := actions[target.Action]
	headline := fmt.Sprintf("pool %s %s", target.Name, action.phrase)
	if target.NewName != "" {
		headline += " by " + target.NewName
	} else if target.TempName != "" {
		headline += ", keeping its name"
	}
	p.gap()
	p.item(action.symbol, headline, action.colour)
	// A migration and the rotation after it share a name, and their changes are listed once.
	if slices.ContainsFunc(d.Pools[index+1:], func(other Pool) bool { return other.Name == target.Name }) {
		return
	}
	for _, change := range d.Changes {
		if change.Pool == target.Name {
			p.change(change, target.Action)
		}
	}
	for _, carried := range target.Carried {
		p.item("      = ", carried+" is newer than this release knows, and is carried over as it is")
	}
}

func (p *page) change(change Change, action plan.Action) {
	from, fromIsMap := change.From.(map[string]any)
	to, toIsMap := change.To.(map[string]any)
	if fromIsMap || toIsMap {
		p.item("      ~ ", change.Property, color.FgYellow)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if compactJSON(from[key]) != compactJSON(to[key]) {
				p.value("          ", key, from[key], to[key])
			}
		}
	} else {
		p.value("      ", change.Property, change.From, change.To)
	}
	switch {
	case action == plan.ActionAdd:
	case change.Effect == pool.Roll && action == plan.ActionReplace && change.Property != pool.Type:
		p.item("          # ", effects[change.Effect]+": "+change.Reason+", with no care for workloads that lack a PDB, so the pool is replaced instead", color.Faint)
	default:
		p.item("          # ", effects[change.Effect]+": "+change.Reason, color.Faint)
	}
}

func (p *page) value(indent, name string, from, to any) {
	switch {
	case from == nil:
		p.item(indent+"+ ", name+": "+compactJSON(to), color.FgGreen)
	case to == nil:
		p.item(indent+"- ", name+": "+compactJSON(from), color.FgRed)
	default:
		p.item(indent+"~ ", name+": "+compactJSON(from)+" -> "+compactJSON(to), color.FgYellow)
	}
}

func (p *page) steps(d *Document) {
	if len(d.Steps) == 0 {
		return
	}
	p.heading("Steps")
	for _, step := range d.Steps {
		if step.NoWayBack && d.Status != Idle {
			p.item("      -- ", "from here on there is no cheap way back --", color.FgYellow)
		}
		suffix := ""
		if step.Done {
			suffix = " (done)"
		} else if d.Run != nil && d.Run.Step == step.Number {
			suffix = " (current)"
		}
		p.item(fmt.Sprintf("  %2d. ", step.Number), step.Description+suffix)
	}
}

// forecasts lists what is out of the ordinary, and sums up the rest once it would fill the screen.
func (p *page) forecasts(forecasts []Forecast) {
	const listed = 12
	if len(forecasts) == 0 {
		return
	}
	p.heading("Workloads")
	ordinary := func(f Forecast) bool { return !f.Down && f.Detail == "" }
	shown := forecasts
	if len(forecasts) > listed {
		shown = slices.DeleteFunc(slices.Clone(forecasts), ordinary)
	}
	width := 0
	for _, forecast := range shown {
		width = min(max(width, len(forecast.Workload)), 32)
	}
	for _, forecast := range shown {
		outcome, attributes := "stays up", []color.Attribute{}
		if forecast.Down {
			outcome, attributes = "WILL BE DOWN", []color.Attribute{color.FgRed}
		}
		text := fmt.Sprintf("%s, %s, %s, %s", words.Counted(forecast.Pods, "pod"), forecast.Method, words.Counted(forecast.Moves, "move"), outcome)
		if forecast.Detail != "" {
			text += ": " + forecast.Detail
		}
		p.item(fmt.Sprintf("  %-*s  ", width, forecast.Workload), text, attributes...)
	}
	if hidden := len(forecasts) - len(shown); hidden > 0 {
		p.item("  ", words.Counted(hidden, "workload")+" will move by eviction and stay up; -o json lists them")
	}
}

func title(f Finding) string {
	return strings.TrimSpace(f.ID + ": " + f.Kind + " " + f.Object)
}

func (p *page) findings(findings []Finding) {
	if len(findings) == 0 {
		return
	}
	colours := map[preflight.Severity]color.Attribute{preflight.Block: color.FgRed, preflight.Warn: color.FgYellow}
	p.heading("Findings")
	for _, finding := range findings {
		label := string(finding.Severity)
		if finding.Allowed {
			label = "allowed"
		}
		p.item(fmt.Sprintf("  %-8s", label), title(finding), cmp.Or(colours[finding.Severity], color.FgCyan))
		p.item("          ", finding.Reason)
		if finding.Fix != "" {
			p.item("          Fix: ", finding.Fix)
		}
	}
}
