package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/drain"
	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/words"
)

// findDown lists the workloads of a run that are down. The drainer, which saw them go, knows best since when.
func (x *executor) findDown(ctx context.Context) []drain.Down {
	var down []drain.Down
	record := x.record()
	if x.drainer != nil {
		down = x.drainer.Down()
	}
	if x.drainer != nil && len(record.ReadyBefore) == 0 || !mayHaveMovedPods(record) {
		return withFixesFor(record, down)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	objects, err := x.kube.listObjects(ctx)
	if err != nil {
		x.warn("could not find out whether a workload is down: %v", err)
		return withFixesFor(record, down)
	}
	return withFixesFor(record, mergeDown(down, downIn(objects, record)))
}

func mayHaveMovedPods(record *journal.Record) bool {
	for i, step := range record.Plan.Steps {
		if (step.Drains() || step.DrainedByAKS()) && record.HasStarted(i) {
			return true
		}
	}
	return len(record.ReadyBefore) > 0
}

func downIn(objects *cluster.Objects, record *journal.Record) []drain.Down {
	baselines := []drain.Baseline{record.ReadyBefore}
	for _, begun := range record.Drains {
		baselines = append(baselines, begun.Ready)
	}
	return drain.FindDown(objects, record.Promises, baselines...)
}

// mergeDown lists each workload once, as the first list has it.
func mergeDown(first, second []drain.Down) []drain.Down {
	all := slices.Concat(first, second)
	slices.SortStableFunc(all, func(a, b drain.Down) int { return strings.Compare(a.Workload.String(), b.Workload.String()) })
	return slices.CompactFunc(all, func(a, b drain.Down) bool { return a.Workload == b.Workload })
}

// withFixesFor replaces the advice that would do nothing: a rollback has no rollback, and an abandoned run not even a resume.
func withFixesFor(record *journal.Record, down []drain.Down) []drain.Down {
	for i, d := range down {
		if record.Is(plan.Abandon) && (d.Fix == drain.FixResume || d.Fix == drain.FixRollback) || record.Is(plan.Rollback) && d.Fix == drain.FixRollback {
			down[i].Fix = fmt.Sprintf("kubectl describe %s -n %s %s", words.ForShell(strings.ToLower(d.Workload.Kind)), d.Workload.Namespace, words.ForShell(d.Workload.Name))
		}
	}
	return down
}
