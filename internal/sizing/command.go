package sizing

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// Quota is how a choice stands with the vCPU quotas.
type Quota struct {
	Verdict Verdict
	// Left is what the tightest quota has free for the size now. It means nothing if the verdict is Unknown.
	Left int
}

// Verdict says whether the quotas allow a choice's command at its peak.
type Verdict int

// The verdicts, from best to worst.
const (
	Allows Verdict = iota
	Unknown
	Short
)

// quotaAtTheEnd judges by one new machine and by the pool that is left, which any way of getting there needs.
func (r ranker) quotaAtTheEnd(size cluster.Size, nodes int) Quota {
	left, known := r.snapshot.FreeVCPUs(size, r.live.IsSpot())
	switch {
	case !known:
		return Quota{Verdict: Unknown}
	case left < size.VCPUs && !r.demand.isToday(size):
		return Quota{Short, left}
	case r.withinQuota(size, func(use func(cluster.Size) int) int { return nodes*use(size) - r.demand.nodes*use(r.today) }):
		return Quota{Allows, left}
	default:
		return Quota{Short, left}
	}
}

// withinQuota holds some growth against each quota that a size draws on. Growth is told what one machine takes from that quota.
func (r ranker) withinQuota(size cluster.Size, growth func(use func(cluster.Size) int) int) bool {
	names := []string{cluster.RegionalQuota, size.Family}
	if r.live.IsSpot() {
		names = []string{cluster.SpotQuota}
	}
	for _, name := range names {
		quota := r.snapshot.Quotas[strings.ToLower(name)]
		more := growth(func(machine cluster.Size) int {
			if name == size.Family && !strings.EqualFold(machine.Family, name) {
				return 0
			}
			return machine.VCPUs
		})
		if more > max(quota.Limit-quota.Used, 0) {
			return false
		}
	}
	return true
}

// withCommand adds the flags of the rotation, with the largest batches that the quota allows.
func (r ranker) withCommand(c Choice) Choice {
	edits := append([]pool.Edit{{Path: pool.VMSize, Value: c.Size.Name}}, r.countEdits(c.Nodes)...)
	c.Flags = []string{"--vm-size", c.Size.Name}
	for _, edit := range edits[1:] {
		property, _ := pool.Lookup(edit.Path)
		c.Flags = append(c.Flags, "--"+property.Flag, fmt.Sprint(edit.Value))
	}
	if c.Quota.Verdict != Allows {
		return c
	}
	request := plan.Request{Command: plan.Rotate, Pools: []pool.Request{{Pool: r.live.Name, Edits: edits}}}
	if r.peakFits(c.Size, request) {
		return c
	}
	for batch := c.Nodes / 2; batch > 0; batch /= 2 {
		if request.BatchSize = plan.BatchSize(strconv.Itoa(batch)); r.peakFits(c.Size, request) {
			c.Flags = append(c.Flags, "--batch-size", strconv.Itoa(batch))
			return c
		}
	}
	c.Quota.Verdict = Short
	return c
}

// countEdits scales an autoscaler's bounds with the count, so that they stand for the same capacity as today.
func (r ranker) countEdits(nodes int) []pool.Edit {
	today := r.live.Count()
	if today == 0 || nodes == today {
		return nil
	}
	edits := []pool.Edit{{Path: pool.Count, Value: nodes}}
	if r.live.Autoscaled() {
		scaled := func(path string) int { return (r.live.Properties.Int(path)*nodes + today - 1) / today }
		edits = append(edits,
			pool.Edit{Path: pool.MinCount, Value: min(scaled(pool.MinCount), nodes)},
			pool.Edit{Path: pool.MaxCount, Value: min(max(scaled(pool.MaxCount), nodes), pool.MostNodes)},
		)
	}
	return edits
}

// peakFits asks the planner, since a pool that keeps its name exists twice for a while.
func (r ranker) peakFits(size cluster.Size, request plan.Request) bool {
	steps, err := plan.Build(r.snapshot, request, nil)
	if err != nil {
		// That is no matter of quota, and the command will say what it is.
		return true
	}
	stages := steps.Stages(r.snapshot.Pools)
	return r.withinQuota(size, func(use func(cluster.Size) int) (peak int) {
		used := func(pools []pool.Pool) (vCPUs int) {
			for _, p := range pools {
				machine, _ := r.snapshot.Size(p.VMSize())
				vCPUs += p.Count() * use(machine)
			}
			return vCPUs
		}
		start := used(r.snapshot.Pools)
		for _, stage := range stages {
			peak = max(peak, used(stage.Pools)-start)
		}
		return peak
	})
}
