package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

const megabyte = 1e6

// series is the runs of one trial.
type series []measurement

func (s series) values(of func(measurement) float64) []float64 {
	values := make([]float64, len(s))
	for i, m := range s {
		values[i] = of(m)
	}
	slices.Sort(values)
	return values
}

func (s series) median(of func(measurement) float64) float64 {
	values := s.values(of)
	return (values[(len(s)-1)/2] + values[len(s)/2]) / 2
}

func (s series) worst(of func(measurement) float64) float64 { return slices.Max(s.values(of)) }

func moveSeconds(m measurement) float64  { return m.Move.Seconds() }
func zeroSeconds(m measurement) float64  { return m.AtZero.Seconds() }
func belowSeconds(m measurement) float64 { return m.BelowPDB.Seconds() }
func cpuSeconds(m measurement) float64   { return m.CPU.Seconds() }
func peakMB(m measurement) float64       { return float64(m.PeakBytes) / megabyte }
func podsMoved(m measurement) float64    { return float64(m.PodsMoved) }
func requests(m measurement) float64     { return float64(m.Requests) }
func refusedShare(m measurement) float64 {
	return 100 * float64(m.Refused) / float64(max(1, m.Evictions))
}

func allowedRequests(m measurement) float64 {
	perPod := 1.2
	if m.Scenario == stateless {
		perPod++ // Each is detached before it is evicted.
	}
	return perPod*podsMoved(m) + float64(5*scenarios[m.Scenario].nodes) + 100
}

type table struct{ strings.Builder }

func newTable(headings ...string) *table {
	t := &table{}
	t.row("%s", strings.Join(headings, " | "))
	t.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
	return t
}

func (t *table) row(format string, args ...any) { fmt.Fprintf(t, "| "+format+" |\n", args...) }

func (t *table) judge(measure, target, result string, met bool) {
	verdict := "**miss**"
	if met {
		verdict = "pass"
	}
	t.row("%s | %s | %s | %s", measure, target, result, verdict)
}

func report(all []measurement) string {
	byTrial := map[trial]series{}
	for _, m := range all {
		byTrial[m.trial] = append(byTrial[m.trial], m)
	}
	trials := slices.SortedFunc(maps.Keys(byTrial), func(a, b trial) int {
		return cmp.Or(
			strings.Compare(a.Scenario, b.Scenario), cmp.Compare(a.Start, b.Start),
			slices.Index(methodOrder, a.Method)-slices.Index(methodOrder, b.Method),
		)
	})
	results := newTable("Workload", "Pod start", "Method", "Runs", "Move time", "Against the floor", "Workloads taken to zero",
		"Time at zero", "Time below a PDB", "Evictions refused", "Requests", "Load")
	for _, t := range trials {
		s := byTrial[t]
		results.row("%s | %g s | %s | %d | %.1f s | %.2f× | %g | %.1f s | %.1f s | %.1f%% | %.0f | %.1f",
			t.Scenario, t.Start.Seconds(), t.Method, len(s), s.median(moveSeconds), againstFloor(t, s),
			s.median(func(m measurement) float64 { return float64(m.Outages) }), s.median(zeroSeconds), s.median(belowSeconds),
			s.median(refusedShare), s.median(requests), s.median(func(m measurement) float64 { return m.Load }))
	}
	return results.String() + "\n" + targets(trials, byTrial)
}

func againstFloor(t trial, s series) float64 {
	return s.median(moveSeconds) / scenarios[t.Scenario].floor(t.Start).Seconds()
}

// targets judges times by their medians and everything else by the worst run. It has no row for what was not run.
func targets(trials []trial, byTrial map[trial]series) string {
	out := newTable("Measure", "Target", "Result", "Verdict")
	trials = slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return t.Method != aksrotate })
	var ours series
	for _, t := range trials {
		ours = append(ours, byTrial[t]...)
	}
	if len(ours) == 0 {
		return ""
	}
	zero, below, refused := ours.worst(zeroSeconds), ours.worst(belowSeconds), ours.worst(refusedShare)
	out.judge("Time at zero Ready pods", "0 s", fmt.Sprintf("%.3g s", zero), zero == 0)
	out.judge("Time below any PDB", "0 s", fmt.Sprintf("%.3g s", below), below == 0)
	out.judge("Evictions refused", "under 5%", fmt.Sprintf("%.1f%%", refused), refused < 5)
	for _, t := range trials {
		s, name := byTrial[t], fmt.Sprintf("`%s` at %g s", t.Scenario, t.Start.Seconds())
		allowed := s.values(allowedRequests)[0]
		out.judge("Requests, "+name, fmt.Sprintf("at most %d", int(allowed)), fmt.Sprintf("%.0f", s.worst(requests)), s.worst(requests) <= allowed)
		switch t.Scenario {
		case shop:
			edits := s.worst(func(m measurement) float64 { return float64(m.DeploymentEdits) })
			out.judge("Edits to Deployments, "+name, "0", fmt.Sprintf("%g", edits), edits == 0)
		case stateless:
			ratio, fewest := againstFloor(t, s), s.values(func(m measurement) float64 { return float64(m.FewestAvailable) })[0]
			out.judge("Move time against the floor, "+name, "at most 0.5×", fmt.Sprintf("%.2f×", ratio), ratio <= 0.5)
			out.judge("Fewest Available pods, "+name, fmt.Sprint(workloads.StatelessReplicas), fmt.Sprintf("%g", fewest), fewest >= workloads.StatelessReplicas)
		case wide:
			ratio := againstFloor(t, s)
			out.judge("Move time against the floor, "+name, "at most 1.2×", fmt.Sprintf("%.2f×", ratio), ratio <= 1.2)
			judgeSpeedUp(out, t, byTrial, runbook, 3)
			judgeSpeedUp(out, t, byTrial, parallel, 1.5)
		case wideTimesTen:
			judgeGrowth(out, byTrial[trial{wide, t.Start, aksrotate}], s)
		}
	}
	return out.String()
}

func judgeSpeedUp(out *table, t trial, byTrial map[trial]series, method string, target float64) {
	if theirs := byTrial[trial{t.Scenario, t.Start, method}]; len(theirs) > 0 && t.Start == quickStart {
		ratio := theirs.median(moveSeconds) / byTrial[t].median(moveSeconds)
		out.judge(fmt.Sprintf("Speed against `%s`, `%s` at %d s", method, t.Scenario, quickStart/time.Second),
			fmt.Sprintf("at least %g×", target), fmt.Sprintf("%.2f×", ratio), ratio >= target)
	}
}

func judgeGrowth(out *table, small, large series) {
	peak := large.worst(peakMB)
	if peak > 0 {
		out.judge("Peak memory, `"+wideTimesTen+"`", "under 200 MB", fmt.Sprintf("%.0f MB", peak), peak < 200)
	}
	if len(small) == 0 {
		return
	}
	limit := large.median(podsMoved) / small.median(podsMoved)
	grows := func(measure, unit string, of func(measurement) float64) {
		from, to := small.median(of), large.median(of)
		out.judge(fmt.Sprintf("%s from `%s` to `%s`", measure, wide, wideTimesTen), fmt.Sprintf("at most %.0f×", limit),
			fmt.Sprintf("%.1f× (%.1f to %.1f %s)", to/from, from, to, unit), to <= limit*from)
	}
	grows("CPU time", "s", cpuSeconds)
	if peak > 0 {
		grows("Peak memory", "MB", peakMB)
	}
}
