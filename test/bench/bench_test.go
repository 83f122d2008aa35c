package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestReportJudgesSavedRuns(t *testing.T) {
	results := filepath.Join(t.TempDir(), "results.jsonl")
	ours := func(move time.Duration, requests int) measurement {
		return measurement{
			trial: trial{wide, quickStart, aksrotate}, usage: usage{CPU: time.Second, PeakBytes: 50 * megabyte},
			Move: move, PodsMoved: 400, Evictions: 400, Requests: requests,
		}
	}
	for _, m := range []measurement{
		ours(33*time.Second, 600), ours(34*time.Second, 681), ours(90*time.Second, 600),
		{trial: trial{stateless, statelessStart, aksrotate}, Move: 27 * time.Second, PodsMoved: 120, Requests: 390, FewestAvailable: 11},
		{trial: trial{shop, quickStart, aksrotate}, DeploymentEdits: 1},
		{trial: trial{wide, quickStart, runbook}, Move: 100 * time.Second, AtZero: time.Minute},
		{trial: trial{wide, quickStart, parallel}, Move: 68 * time.Second},
		{trial: trial{wideTimesTen, quickStart, aksrotate}, usage: usage{CPU: 11 * time.Second, PeakBytes: 150 * megabyte}, PodsMoved: 4000, BelowPDB: time.Millisecond},
	} {
		if err := save(results, m); err != nil {
			t.Fatal(err)
		}
	}

	var out strings.Builder
	if err := run(t.Context(), []string{"--runs", "0", "--results", results}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"| wide | 2 s | aksrotate | 3 | 34.0 s | 1.13× |",
		"Time at zero Ready pods | 0 s | 0 s | pass",
		"Time below any PDB | 0 s | 0.001 s | **miss**",
		"at most 680 | 681 | **miss**",
		"at most 1.2× | 1.13× | pass",
		"at least 3× | 2.94× | **miss**",
		"at least 1.5× | 2.00× | pass",
		"at most 0.5× | 0.45× | pass",
		"at most 394 | 390 | pass",
		"| 12 | 11 | **miss**",
		"Edits to Deployments, `shop` at 2 s | 0 | 1 | **miss**",
		"under 200 MB | 150 MB | pass",
		"at most 10× | 11.0× (1.0 to 11.0 s) | **miss**",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, out.String())
		}
	}
}

func TestBadFlagsAreRefusedBeforeAnythingRuns(t *testing.T) {
	for args, want := range map[string]string{
		"--workloads narrow": `unknown workload "narrow"`,
		"--methods helm":     `unknown method "helm"`,
		"--only plan":        `unknown benchmark "plan"`,
		"--runs -1":          "not negative",
		"--binary ./missing": "make build",
	} {
		if _, err := parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
