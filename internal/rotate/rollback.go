package rotate

import (
	"context"
	"maps"
	"slices"

	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// ProposeRollback plans the way back from the last run, finished or not. Unless the Rotator is
// read-only it takes the lock first, as the way back depends on how that run's last write ends.
func (r *Rotator) ProposeRollback(ctx context.Context) (*Proposal, error) {
	r.activity("Reading the cluster")
	snapshot, err := r.readAzure(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	last, err := r.load(ctx)
	if err == nil && last.Unfinished() && last.Plan.Request.Command != plan.Rollback && !r.config.ReadOnly {
		if last, err = r.takeOver(ctx); err == nil {
			snapshot, err = r.readAzure(ctx)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case last.Unfinished() && last.Plan.Request.Command == plan.Rollback:
		return r.resumption(last, snapshot), nil
	case last == nil || last.Phase == journal.Abandoned || last.Plan.Request.Command == plan.Rollback:
		r.repeated = last
		return &Proposal{Plan: &plan.Plan{Request: plan.Request{Command: plan.Rollback}, Notes: []string{"There is no run to roll back."}}}, nil
	}
	recorded := slices.Collect(maps.Values(last.Plan.Originals()))
	if err := r.complete(ctx, snapshot, plan.Request{}.Subnets(append(recorded, snapshot.Pools...))); err != nil {
		return nil, err
	}
	steps, err := plan.BuildRollback(snapshot, plan.Progress{Plan: last.Plan, Run: last.Run, Step: last.Step, Deleting: []string{last.Deleting()}})
	if err != nil {
		return nil, RequestError{err}
	}
	// The user's test and the soak judge the new pool, which is what is being given up.
	base := last.Settings
	base.Verifies, base.Soak = false, 0
	return r.checked(snapshot, steps, last, base)
}

// takeOver takes the lock and waits for the last holder's Azure operation.
func (r *Rotator) takeOver(ctx context.Context) (*journal.Record, error) {
	if err := r.acquire(ctx); err != nil {
		return nil, err
	}
	last, err := r.load(ctx)
	if err != nil || last == nil || last.Intent == nil {
		return last, err
	}
	observe := r.observePool(last.Intent.Pool)
	if pool.Busy(r.cluster.State) {
		observe = r.observeCluster(last.Intent.Pool)
	}
	_, err = r.awaitIdle(ctx, observe, 0)
	return last, err
}
