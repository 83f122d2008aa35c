package rotate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/preflight"
	"github.com/aksrotate/aksrotate/internal/terraform"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Proposal is a plan with its findings, ready to show and to run.
type Proposal struct {
	Plan     *plan.Plan
	Report   preflight.Report
	Settings journal.Settings
	// PeakNodes is the most nodes that the cluster has during the run.
	PeakNodes int
	// Resumes is set when the plan is that of the Last run, to be carried on.
	Resumes bool
	// Last is the journal's record, or nil.
	Last *journal.Record

	cluster cluster.ID
	pools   []pool.Pool
}

// Nodes counts the cluster's nodes when the proposal was made.
func (p *Proposal) Nodes() int { return plan.Stage{Pools: p.pools}.Nodes() }

// Handovers says what Terraform needs afterwards. The outcome has the pools as the run left them, or is nil.
func (p *Proposal) Handovers(outcome map[string]pool.Pool) []terraform.Handover {
	// A rollback returns to what Terraform knew before the run.
	if p.Plan.Request.Command == plan.Rollback {
		return nil
	}
	return p.Plan.Handovers(p.cluster, p.pools, outcome)
}

// touched has the pools that the plan acts on, as it found them.
func (p *Proposal) touched() map[string]pool.Pool {
	found := map[string]pool.Pool{}
	for _, live := range p.pools {
		if slices.ContainsFunc(p.Plan.Steps, func(s plan.Step) bool { return s.Pool == live.Name || s.To == live.Name }) {
			found[live.Name] = live
		}
	}
	return found
}

// downtime lists the workloads that the plan says will be down.
func (p *Proposal) downtime() []workload.Key {
	return p.workloads(func(f preflight.Forecast) bool { return f.Down })
}

// movedAtOnce lists the workloads that one drain may have to record. A batch's are known only at run time.
func (p *Proposal) movedAtOnce() []workload.Key {
	if !slices.ContainsFunc(p.Plan.Steps, func(s plan.Step) bool { return s.Drains() && s.BatchSize == 0 }) {
		return nil
	}
	return p.workloads(func(preflight.Forecast) bool { return true })
}

func (p *Proposal) workloads(keep func(preflight.Forecast) bool) []workload.Key {
	var keys []workload.Key
	for _, forecast := range p.Report.Forecasts {
		if namespace, name, _ := strings.Cut(forecast.Workload, "/"); keep(forecast) {
			keys = append(keys, workload.Key{Kind: forecast.Kind, Namespace: namespace, Name: name})
		}
	}
	return keys
}

// Pending reports whether there is anything to run. A rollback with no steps still has an unfinished run to close.
func (p *Proposal) Pending() bool {
	return !p.Plan.Empty() || p.Plan.Request.Command == plan.Rollback && p.Last.Unfinished()
}

// RequestError means that the request cannot be planned on this cluster.
type RequestError struct{ error }

func (e RequestError) Unwrap() error { return e.error }

// UnfinishedError refuses a request while a different one is unfinished.
type UnfinishedError struct{ Record *journal.Record }

func (e *UnfinishedError) Error() string {
	otherwise := "undo it with aksrotate rollback"
	if e.Record.Plan.Request.Command == plan.Rollback {
		otherwise = `give it up as docs/recovery.md says under "Going on without the journal"`
	}
	return fmt.Sprintf("another request is unfinished on this cluster, at step %d of %d: %s, last run by %s; finish it with aksrotate resume, or %s",
		min(e.Record.Step+1, len(e.Record.Plan.Steps)), len(e.Record.Plan.Steps), e.Record.Plan.Request, e.Record.Holder, otherwise)
}

// Propose plans a request and checks the plan. If that request is unfinished, it proposes to carry on. It writes nothing.
func (r *Rotator) Propose(ctx context.Context, request plan.Request) (*Proposal, error) {
	return r.propose(ctx, request, DefaultSettings())
}

func (r *Rotator) propose(ctx context.Context, request plan.Request, settings journal.Settings) (*Proposal, error) {
	r.activity("Reading the cluster")
	snapshot, err := r.readAzure(ctx)
	if err != nil {
		return nil, err
	}
	if request.Command == plan.Migrate && pool.Busy(snapshot.Cluster.State) && !slices.ContainsFunc(snapshot.Pools, pool.Pool.IsAvailabilitySet) {
		return r.proposeAfterMigration(ctx, request)
	}
	last, err := r.lastRun(ctx)
	switch {
	case err != nil:
		return nil, err
	case last.Unfinished() && last.Plan.Request.Equal(request):
		return r.resumption(last, snapshot), nil
	case last.Unfinished():
		return nil, &UnfinishedError{last}
	}
	if err := r.complete(ctx, snapshot, request.Subnets(snapshot.Pools)); err != nil {
		return nil, err
	}
	steps, err := plan.Build(snapshot, request, last.Past())
	if err != nil {
		return nil, RequestError{err}
	}
	if steps.Empty() {
		r.repeated = last
	}
	return r.checked(snapshot, steps, last, settings)
}

// proposeAfterMigration follows a migration that is under way, ours or one that AKS started.
func (r *Rotator) proposeAfterMigration(ctx context.Context, request plan.Request) (*Proposal, error) {
	if r.config.ReadOnly {
		note := fmt.Sprintf("The cluster has left its AvailabilitySet or is leaving it: Azure shows it as %s. Without --dry-run, this command waits for that to end.", r.cluster.State)
		return &Proposal{Plan: &plan.Plan{Request: request, Notes: []string{note}}}, nil
	}
	if err := r.connectAfterOperation(ctx); err != nil {
		return nil, err
	}
	if _, err := r.awaitIdle(ctx, r.observeCluster(""), 0); err != nil {
		return nil, err
	}
	return r.Propose(ctx, request)
}

// lastRun reads the journal for planning. The checks report a stopped cluster or a missing right.
func (r *Rotator) lastRun(ctx context.Context) (*journal.Record, error) {
	if r.cluster.Stopped {
		return nil, nil
	}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	last, err := r.load(ctx)
	if apierrors.IsForbidden(err) {
		r.warn("%v; if a run is unfinished, this plan does not know of it", err)
		return nil, nil
	}
	return last, err
}

// complete adds what the checks need, from Azure and Kubernetes side by side.
func (r *Rotator) complete(ctx context.Context, snapshot *cluster.Snapshot, subnets []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var supply sync.WaitGroup
	inside := cluster.Snapshot{Cluster: snapshot.Cluster}
	supply.Go(func() { r.config.Azure.Supply(ctx, snapshot, subnets) })
	var err error
	if r.client != nil {
		if err = kube.Read(ctx, r.client, &inside, r.config.Namespace); err != nil {
			cancel()
		}
	}
	supply.Wait()
	if err != nil {
		return err
	}
	snapshot.Objects, snapshot.Denied = inside.Objects, inside.Denied
	maps.Copy(snapshot.Unread, inside.Unread)
	return context.Cause(ctx)
}

func (r *Rotator) checked(snapshot *cluster.Snapshot, steps *plan.Plan, last *journal.Record, base journal.Settings) (*Proposal, error) {
	settings := r.settings(base)
	rules, err := rulesOf(settings)
	if err != nil {
		return nil, RequestError{err}
	}
	proposal := &Proposal{
		Plan: steps, Settings: settings, Last: last, cluster: snapshot.Cluster.ID, pools: snapshot.Pools,
		Report:    preflight.Check(snapshot, steps, rules),
		PeakNodes: steps.PeakNodes(snapshot.Pools),
	}
	if err := r.newRecord(proposal).CheckRoom(proposal.movedAtOnce()); err != nil {
		return nil, RequestError{err}
	}
	return proposal, nil
}

// resumption is not checked again: half-way, the cluster is meant to look unlike what the checks expect.
func (r *Rotator) resumption(last *journal.Record, snapshot *cluster.Snapshot) *Proposal {
	return &Proposal{
		Plan: last.Plan, Settings: r.settings(last.Settings), Resumes: true, Last: last,
		cluster: snapshot.Cluster.ID, pools: snapshot.Pools, PeakNodes: last.PeakNodes,
	}
}

// ProposeResume proposes to carry on with the unfinished run, if there is one. It writes nothing.
func (r *Rotator) ProposeResume(ctx context.Context) (*Proposal, error) {
	r.activity("Reading the cluster")
	snapshot, err := r.readAzure(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.connectAfterOperation(ctx); err != nil {
		return nil, err
	}
	last, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	if !last.Unfinished() {
		r.repeated = last
		return &Proposal{Plan: &plan.Plan{Notes: []string{"No run is unfinished."}}}, nil
	}
	return r.resumption(last, snapshot), nil
}
