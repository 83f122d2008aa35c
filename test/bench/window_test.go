package main

import (
	"strings"
	"testing"
	"time"
)

func TestTheWindowReportJudgesEachTarget(t *testing.T) {
	timed := func(how string, took time.Duration, estimate float64) wholeRun {
		run := wholeRun{Workload: window, How: how, Took: took * time.Second}
		run.output.Estimate.Seconds = estimate
		return run
	}
	runs := []wholeRun{timed(oneAtATime, 300, 330), timed(allAtOnce, 150, 100)}
	results := windowResults{times: runs, estimates: runs, deadlines: []deadlineRun{
		{tenth: 4, deadline: 120 * time.Second, took: 153 * time.Second, poolsDone: 1, whole: 300 * time.Second, finished: true},
		{tenth: 8, deadline: 240 * time.Second, took: 100 * time.Second, poolsDone: 1, whole: 300 * time.Second, finished: true, unsafe: []string{"a cordon"}},
	}}
	got := results.report()
	for _, want := range []string{
		"at most 0.4× | 0.50× | **miss**", "within 25% | +10% | pass", "within 25% | -33% | **miss**",
		"a safe stop | always | 1 of 2 | **miss**", "at most 10% | 11.0% | **miss**", "to spare | always | 1 of 2 | **miss**", "finishes | always | 2 of 2 | pass",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, got)
		}
	}
}
