package rotate

import (
	"context"
	"maps"
	"slices"

	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/preflight"
)

// ProposeRollback plans the way back from the last run, finished or not. Unless the Proposer is
// read-only it takes the lock first, as the way back depends on how that run's last write ends.
func (r *Proposer) ProposeRollback(ctx context.Context) (*Proposal, error) {
	r.progress("Reading the cluster")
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
		r.ended = last
		return &Proposal{Plan: &plan.Plan{Request: plan.Request{Command: plan.Rollback}, Notes: []string{"There is no run to roll back."}}}, nil
	}
	recorded := slices.Collect(maps.Values(last.Plan.Originals()))
	if err := r.complete(ctx, snapshot, plan.Request{}.Subnets(append(recorded, snapshot.Pools...))); err != nil {
		return nil, err
	}
	chosen := r.config.Choices.ForRollback().Over(last.Settings.ForRollback())
	rules, err := chosen.Rules()
	if err != nil {
		return nil, RequestError{err}
	}
	steps, err := plan.BuildRollbackToFit(snapshot, last.Progress(), func(steps *plan.Plan) plan.Fit {
		return preflight.Check(snapshot, steps, rules).Fit()
	})
	if err != nil {
		return nil, RequestError{err}
	}
	return r.checked(ctx, snapshot, steps, last, chosen)
}

// takeOver takes the lock and waits for the last holder's Azure operations.
func (r *Proposer) takeOver(ctx context.Context) (*journal.Record, error) {
	if err := r.acquire(ctx); err != nil {
		return nil, err
	}
	last, err := r.load(ctx)
	if err != nil || last == nil {
		return last, err
	}
	for name := range last.Intents {
		observe := r.observePool(name)
		if pool.Busy(r.cluster.State) {
			observe = r.observeCluster(name)
		}
		if _, err := r.awaitIdle(ctx, observe, 0); err != nil {
			return nil, err
		}
	}
	return last, nil
}
