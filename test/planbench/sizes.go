package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/aksrotate/aksrotate/test/procfs"
	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

const (
	sizedNodes, offeredSizes = 100, 1000
	// mostOfPlan is the target for the time of sizes against that of plan.
	mostOfPlan = 3
)

// offerSizes adds sizes that all suit the pool, in series of eight with their own shape and price.
func offerSizes(s *sandbox.Sandbox) {
	for i := range offeredSizes {
		series, vCPUs := i/8, []int{4, 8, 16, 20, 32, 48, 64, 96}[i%8]
		s.ARM.SetSize(arm.Size{
			Name: fmt.Sprintf("Standard_X%dds_v%d", vCPUs, series), Family: fmt.Sprintf("standardXv%dFamily", series),
			VCPUs: vCPUs, MemoryGiB: float64(vCPUs * (2 + series%7)), DataDisks: 8 + 4*(series%6), TempGiB: 300 + series,
		})
	}
}

// compareSizes runs plan and sizes in turn on one cluster, and returns the report.
func compareSizes(ctx context.Context, binary string, runs int, progress io.Writer) (string, error) {
	s, err := startCluster(ctx, sizedNodes)
	if err != nil {
		return "", err
	}
	defer s.Stop()
	offerSizes(s)
	plan := []string{binary, "plan", "--pool", "default", "--vm-size", "Standard_D8s_v5"}
	sizes := []string{binary, "sizes", "--pool", "default"}
	whole, err := checkRanking(ctx, s, sizes)
	if err != nil {
		return "", err
	}
	var plans, rankings []usage
	for range runs {
		planned, err := measure(ctx, s, plan, nil)
		if err != nil {
			return "", err
		}
		ranked, err := measure(ctx, s, sizes, nil)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(progress, "plan %.2f s, sizes %.2f s, load %.1f\n", planned.elapsed.Seconds(), ranked.elapsed.Seconds(), procfs.LoadAverage())
		plans, rankings = append(plans, planned), append(rankings, ranked)
	}
	return sizesReport(summary(plans), summary(rankings), whole), nil
}

// checkRanking proves that every added size is ranked, with its price, for every pod. It returns what listing them all takes.
func checkRanking(ctx context.Context, s *sandbox.Sandbox, sizes []string) (usage, error) {
	var output bytes.Buffer
	took, err := measure(ctx, s, append(slices.Clone(sizes), "--limit", strconv.Itoa(2*offeredSizes), "-o", "json"), &output)
	if err != nil {
		return took, err
	}
	var document struct {
		Sizes []struct{ MonthlyCost float64 }
		Notes []string
	}
	if err := json.Unmarshal(output.Bytes(), &document); err != nil {
		return took, fmt.Errorf("read the ranking: %w", err)
	}
	notes := strings.Join(document.Notes, " ")
	if len(document.Sizes) < offeredSizes || document.Sizes[offeredSizes-1].MonthlyCost == 0 || !strings.Contains(notes, fmt.Sprint(sizedNodes*podsPerNode, " pods")) {
		return took, fmt.Errorf("the ranking has %d sizes, or lacks prices or pods: %s", len(document.Sizes), notes)
	}
	return took, nil
}

func sizesReport(plan, sizes, whole usage) string {
	var text strings.Builder
	text.WriteString("| Command | Time | CPU time | Peak memory |\n|---|---|---|---|\n")
	for i, u := range []usage{plan, sizes, whole} {
		command := []string{"plan", "sizes", "sizes --limit 2000"}[i]
		fmt.Fprintf(&text, "| `aksrotate %s` | %.2f s | %.2f s | %.0f MB |\n", command, u.elapsed.Seconds(), u.cpu.Seconds(), u.megabytes)
	}
	ratio := sizes.elapsed.Seconds() / plan.elapsed.Seconds()
	fmt.Fprintf(&text, "\n`sizes` takes %.2f× the time of `plan`. The target of under %d× is met: %t.\n", ratio, mostOfPlan, ratio < mostOfPlan)
	return text.String()
}
