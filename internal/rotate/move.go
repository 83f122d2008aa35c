package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/drain"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// move empties a pool: grow the new one, drain what it can replace, delete those machines, and
// again. The last batch, which without --batch-size is the only one, goes with the pool.
func (x *executor) move(ctx context.Context, s step) error {
	for {
		old, err := x.readSource(ctx, s)
		if err != nil {
			return err
		}
		next, err := x.prepareBatch(ctx, s, &old)
		if err != nil {
			return err
		}
		if len(x.record().Drains[s.Pool].Batch) == 0 {
			if next.Last {
				return x.drainWhileGrowing(ctx, x.wholePool(s, old.machines), len(old.machines))
			}
			x.journal.StartBatch(s.Pool, plan.Choose(x.candidates(old.machines), x.zoneCredit(s, old), next.Drain))
		}
		if err := x.removeBatch(ctx, s, old); err != nil {
			return err
		}
	}
}

// zoneCredit is the new nodes in each zone, less the old ones that have gone from it.
func (x *executor) zoneCredit(s step, old source) map[string]int {
	credit := x.zonesOf(inPools(s.To))
	for zone, count := range x.zonesOf(indexMachines(old.machines).has) {
		credit[zone] -= x.record().Drains[s.Pool].Zones[zone] - count
	}
	return credit
}

// source is a pool that is being emptied.
type source struct {
	observed
	machines []cluster.Machine
	// size is the machines that it would have if the run had deleted none.
	size int
}

// readSource reads the pool that a step takes pods from, and records the start of its drain.
// A pool that is gone has no machines.
func (x *executor) readSource(ctx context.Context, s step) (old source, err error) {
	earlier := x.record().Drains[s.Pool]
	if old.observed, err = x.idlePool(ctx, s.Pool); err != nil {
		return source{}, err
	}
	if old.exists {
		if err := x.checkUnchanged(s.Pool, old.observed); err != nil {
			return source{}, err
		}
	}
	if old.machines, err = x.machines(ctx, old.observed); err != nil {
		return source{}, err
	}
	if err := x.watch(ctx); err != nil {
		return source{}, err
	}
	removed := earlier.Removed + len(earlier.Batch) - len(named(old.machines, earlier.Batch))
	// The count can include machines that a failed scale-out never made, and the list deallocated ones.
	old.size = min(old.Count(), len(old.machines)) + removed
	x.journal.StartDrain(s.index, old.size, x.zonesOf(indexMachines(old.machines).has))
	return old, nil
}

// prepareBatch grows the new pool until some old nodes can go, and waits for it to be ready for their pods.
func (x *executor) prepareBatch(ctx context.Context, s step, old *source) (plan.Batch, error) {
	if s.To == "" {
		return plan.Batch{Last: true}, nil
	}
	next, to, err := x.growDestination(ctx, s, old)
	if err != nil {
		return plan.Batch{}, err
	}
	return next, x.awaitDestination(ctx, s, to)
}

func (x *executor) awaitDestination(ctx context.Context, s step, to observed) error {
	arrival := drain.Arrival{Nodes: inPools(to.Name), Count: min(to.Count(), max(x.following(s, to).Count, 1))}
	if to.Owner() != x.record().Run {
		// A pool from before the run may have nodes that others have cordoned, or that were never Ready.
		machines, err := x.machines(ctx, to)
		if err != nil {
			return err
		}
		unusable := slices.DeleteFunc(x.drainer.Nodes(indexMachines(machines).has), func(node *corev1.Node) bool {
			broken := !cluster.NodeReady(node) && node.CreationTimestamp.Time.Before(x.record().StartedAt)
			return !node.Spec.Unschedulable && !broken
		})
		arrival.Count = min(arrival.Count, to.Count()-len(unusable))
	}
	// With GPUs in use on the old nodes, a Ready node is no use until it advertises its own.
	arrival.GPUs = slices.ContainsFunc(x.drainer.Nodes(inPools(s.Pool)), cluster.AdvertisesGPU) && s.GPUs
	return x.awaitArrival(ctx, to.Pool, arrival)
}

func (x *executor) zonesOf(set drain.NodeSet) map[string]int {
	zones := map[string]int{}
	for _, node := range x.drainer.Nodes(set) {
		zones[cluster.ZoneOf(node)]++
	}
	return zones
}

func (x *executor) candidates(machines []cluster.Machine) []plan.Candidate {
	index, nodes := indexMachines(machines), map[string]*corev1.Node{}
	for _, node := range x.drainer.Nodes(index.has) {
		nodes[index.machineOf(node)] = node
	}
	candidates := make([]plan.Candidate, len(machines))
	for i, machine := range machines {
		candidates[i] = plan.CandidateOf(machine.Name, nodes[machine.Name])
	}
	return candidates
}

// draining is a drain together with the step that it belongs to.
type draining struct {
	drain.Spec
	step step
	// machines names those that are deleted afterwards. It is empty when the whole pool is.
	machines []string
}

func (x *executor) drainOf(s step, from drain.NodeSet, later ...string) draining {
	move := drain.Spec{From: from}
	if later = append(later, s.Later...); len(later) > 0 {
		move.Later = func(node *corev1.Node) bool { return !from(node) && inPools(later...)(node) }
	}
	if s.To != "" {
		move.To = inPools(s.To)
	}
	if s.Returns {
		move.Stranded = scheduling.Stranded(s.Pool, x.drainer.Nodes(everyNode), func(namespace, name string) bool {
			return x.rules.Accepts(workload.FindingPinnedToPool, namespace, name)
		})
	}
	return draining{Spec: move, step: s}
}

func (x *executor) mayGoDown(key workload.Key) bool {
	return x.record().Promises[key].Down || x.rules.Accepts(workload.FindingDowntime, key.Namespace, key.Name)
}

// wholePool covers nodes that join after the machines were listed, and machines whose nodes lack the pool's label.
func (x *executor) wholePool(s step, machines []cluster.Machine) draining {
	index := indexMachines(machines)
	d := x.drainOf(s, func(node *corev1.Node) bool { return cluster.PoolOf(node) == s.Pool || index.has(node) })
	d.RemoveEmptied = func(ctx context.Context, nodes []string) error { return x.removeEmptied(ctx, d, nodes) }
	return d
}

// drain records each workload's Ready pods, which a later process could no longer count, and then moves them.
func (x *executor) drain(ctx context.Context, d draining) error {
	x.journal.RecordReady(d.step.Pool, x.drainer.Baseline(d.From))
	x.journal.ExpectMoves(d.step.Pool, x.drainer.PodsToMove(d.Spec))
	x.journal.MarkChanged()
	if err := x.journal.Save(ctx); err != nil {
		return err
	}
	d.Baseline = x.record().Drains[d.step.Pool].Ready
	result, err := x.drainJointly(ctx, d)
	x.addResult(result)
	if err != nil {
		return fmt.Errorf("drain pool %s: %w", d.step.Pool, err)
	}
	return nil
}

func (x *executor) addResult(result drain.Result) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.pods.Evicted += result.Evicted
	x.pods.Restarted += result.Restarted
	x.pods.Refused += result.Refused
	x.pods.Throttled += result.Throttled
	for _, warning := range result.Warnings {
		x.warn("%s", warning)
	}
}

func (x *executor) moveSystemPods(ctx context.Context, s step) error {
	old, err := x.readSource(ctx, s)
	if err != nil || !old.exists {
		return err
	}
	// The system pods choose by the mode label, which AKS changes a little after the pool.
	promoted := x.record().Seen[s.To]
	relabelled := func(node *corev1.Node) bool {
		return cluster.PoolOf(node) == s.To && strings.EqualFold(node.Labels[cluster.ModeLabel], pool.System)
	}
	if err := x.awaitArrival(ctx, promoted, drain.Arrival{Nodes: relabelled, Count: 1}); err != nil {
		return err
	}
	d := x.drainOf(s, inPools(s.Pool))
	d.Only = workload.IsAddOn
	if err := x.drain(ctx, d); err != nil {
		return err
	}
	return x.release(ctx, s)
}
