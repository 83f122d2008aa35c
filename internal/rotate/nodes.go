package rotate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/drain"
	"github.com/aksrotate/aksrotate/internal/kube"
)

// listNodes asks the API server, and waits out an outage but not a refusal.
func (x *executor) listNodes(ctx context.Context) ([]corev1.Node, error) {
	var retrier kube.Retrier
	for retry := newBackoff(x.clock, x.timeout()); ; {
		nodes, err := x.kube.listNodes(ctx)
		if err == nil || retrier.GiveUp(err, x.clock.Now()) {
			return nodes, err
		}
		if err := x.waitToRetry(ctx, retry, err); err != nil {
			return nil, err
		}
	}
}

func inPools(names ...string) drain.NodeSet {
	return func(node *corev1.Node) bool { return slices.Contains(names, cluster.PoolOf(node)) }
}

func everyNode(*corev1.Node) bool { return true }

// release uncordons and untaints the nodes of machines that exist. The Node of a
// deleted machine looks Ready for a while, and must not get pods.
func (x *executor) release(ctx context.Context, s step) error {
	if skip, err := x.awaitOrSkipBusyPool(ctx, s.Pool); skip || err != nil {
		return err
	}
	live, err := x.readIdlePool(ctx, s.Pool)
	if err != nil || !live.exists || live.IsAvailabilitySet() {
		return err
	}
	machines, err := x.machines(ctx, live)
	if err != nil {
		return err
	}
	if err := x.startWatching(ctx); err != nil {
		return err
	}
	return x.drainer.Release(ctx, indexMachines(machines).has)
}
