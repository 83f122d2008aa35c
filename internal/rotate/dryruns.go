package rotate

import (
	"context"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/preflight"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// checkWithDryRuns runs the checks, and the dry runs that they ask for. The checks take
// a dry run to pass until they have its answer, so they are repeated only if one did not.
func (r *Proposer) checkWithDryRuns(ctx context.Context, snapshot *cluster.Snapshot, steps *plan.Plan, rules workload.Rules) preflight.Report {
	for {
		report := preflight.Check(snapshot, steps, rules)
		detachable := kube.DryRunDetaches(ctx, r.client, report.DryRuns.Detach, snapshot)
		if kube.DryRunReplacements(ctx, r.client, report.DryRuns.Replace, snapshot) && detachable {
			return report
		}
	}
}
