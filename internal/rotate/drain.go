package rotate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/drain"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// poolDrain is a drain together with the step that it belongs to.
type poolDrain struct {
	drain.Spec
	step step
	// machines names those that are deleted afterwards. It is empty when the whole pool is.
	machines []string
}

func (x *executor) newDrain(s step, from drain.NodeSet, later ...string) poolDrain {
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
	return poolDrain{Spec: move, step: s}
}

func (x *executor) mayGoDown(key workload.Key) bool {
	return x.record().Promises[key].Down || x.rules.Accepts(workload.FindingDowntime, key.Namespace, key.Name)
}

// wholePoolDrain covers nodes that join after the machines were listed, and machines whose nodes lack the pool's label.
func (x *executor) wholePoolDrain(s step, machines []cluster.Machine) poolDrain {
	index := indexMachines(machines)
	d := x.newDrain(s, func(node *corev1.Node) bool { return cluster.PoolOf(node) == s.Pool || index.has(node) })
	d.RemoveEmptied = func(ctx context.Context, nodes []string) error { return x.removeEmptied(ctx, d, nodes) }
	return d
}

// drain records each workload's Ready pods, which a later process could no longer count, and then moves them.
func (x *executor) drain(ctx context.Context, d poolDrain) error {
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
