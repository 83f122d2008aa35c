package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// report has no table, and no target, for what was not run.
func (r *windowResults) report() string {
	targets := newTable("Measure", "Target", "Result", "Verdict")
	var text strings.Builder
	for _, section := range []struct {
		rows  int
		write func(targets *table) *table
	}{{len(r.times), r.reportTimes}, {len(r.estimates), r.reportEstimates}, {len(r.deadlines), r.reportDeadlines}} {
		if section.rows > 0 {
			text.WriteString("\n" + section.write(targets).String())
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return text.String() + "\n" + targets.String()
}

func byName(a, b wholeRun) int {
	return cmp.Or(strings.Compare(a.Workload, b.Workload), strings.Compare(b.How, a.How))
}

func (r *windowResults) reportTimes(targets *table) *table {
	out := newTable("Method", "Whole run", "Workloads taken to zero", "Time at zero", "Fewest Available pods", "Time below a PDB", "Load")
	took := map[string]time.Duration{}
	for _, run := range slices.SortedFunc(slices.Values(r.times), byName) {
		var atZero, belowPDB time.Duration
		fewest := windowReplicas
		for _, workload := range run.seen.Workloads {
			atZero, fewest = atZero+workload.AtZero, min(fewest, workload.LowestAvailable)
		}
		for _, below := range run.seen.BelowPDB {
			belowPDB += below
		}
		took[run.How] = run.Took
		out.row("%s | %.1f s | %d | %.1f s | %d of %d | %.1f s | %.1f",
			run.How, run.Took.Seconds(), len(run.seen.Outages()), atZero.Seconds(), fewest, windowReplicas, belowPDB.Seconds(), run.Load)
	}
	if took[allAtOnce] > 0 {
		ratio := took[allAtOnce].Seconds() / took[oneAtATime].Seconds()
		targets.judge("Whole run with "+allAtOnce+", against "+oneAtATime, "at most 0.4×", fmt.Sprintf("%.2f×", ratio), ratio <= 0.4)
	}
	return out
}

func (r *windowResults) reportEstimates(targets *table) *table {
	out := newTable("Workload", "Run with", "Estimate", "Real time", "Load")
	for _, run := range slices.SortedFunc(slices.Values(r.estimates), byName) {
		off := 100 * (run.output.Estimate.Seconds/run.Took.Seconds() - 1)
		out.row("%s | %s | %.0f s | %.1f s | %.1f", run.Workload, run.How, run.output.Estimate.Seconds, run.Took.Seconds(), run.Load)
		targets.judge(fmt.Sprintf("Estimate against the real time, `%s`, %s", run.Workload, run.How), "within 25%", fmt.Sprintf("%+.0f%%", off), math.Abs(off) <= 25)
	}
	return out
}

func (r *windowResults) reportDeadlines(targets *table) *table {
	out := newTable("Tenth", "Deadline", "Ended after", "Exit code", "Pools done", "Pools with time to spare", "Stop")
	var safe, complete, finished int
	var latest float64
	count := func(total *int, holds bool) {
		if holds {
			*total++
		}
	}
	for _, run := range slices.SortedFunc(slices.Values(r.deadlines), func(a, b deadlineRun) int { return a.tenth - b.tenth }) {
		out.row("%d | %.0f s | %.1f s | %d | %d | %d | %s",
			run.tenth, run.deadline.Seconds(), run.took.Seconds(), run.exitCode, run.poolsDone, run.poolsDue(), cmp.Or(strings.Join(run.unsafe, "; "), "safe"))
		count(&safe, len(run.unsafe) == 0)
		count(&complete, run.poolsDone >= run.poolsDue())
		count(&finished, run.finished)
		latest = max(latest, 100*run.late())
	}
	always := func(measure string, times int) {
		targets.judge(measure, "always", fmt.Sprintf("%d of %d", times, len(r.deadlines)), times == len(r.deadlines))
	}
	always("Deadline: a safe stop", safe)
	targets.judge("Deadline: overrun, against the whole run", "at most 10%", fmt.Sprintf("%.1f%%", latest), latest <= 10)
	always("Deadline: every pool done that had 25% of its time to spare", complete)
	always("Deadline: the next run finishes", finished)
	return out
}
