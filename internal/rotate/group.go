package rotate

import (
	"context"
	"errors"
	"slices"

	"github.com/aksrotate/aksrotate/internal/drain"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// drainRequest asks runGroup to drain a step's pool.
type drainRequest struct {
	poolDrain
	reply chan drainReply
}

type drainReply struct {
	result drain.Result
	err    error
}

// runGroup runs steps of different pools at the same time, and returns the error of each.
//
// It also runs their drains, so that there is only ever one. Moves wait for each other and are
// drained as one: every pool is tainted before the first eviction, and workloads are paced across all.
func (x *executor) runGroup(ctx context.Context, group []int) []error {
	if len(group) == 1 {
		return []error{x.runStep(ctx, group[0])}
	}
	x.drains = make(chan drainRequest)
	defer func() { x.drains = nil }()
	errs, ended := make([]error, len(group)), make(chan struct{})
	for i, index := range group {
		go func() {
			errs[i] = x.runStep(ctx, index)
			ended <- struct{}{}
		}()
	}
	moves := x.stepAt(group[0]).Drains()
	var waiting []drainRequest
	for running := len(group); running > 0; {
		select {
		case request := <-x.drains:
			waiting = append(waiting, request)
		case <-ended:
			running--
		}
		if len(waiting) == running || !moves {
			x.drainAll(ctx, waiting)
			waiting = nil
		}
	}
	if x.turns.overlapped() {
		x.journal.RecordOverlap(!x.turns.oneAtATime())
	}
	return errs
}

// drainJointly is how a step drains: alone, or through runGroup.
func (x *executor) drainJointly(ctx context.Context, d poolDrain) (drain.Result, error) {
	if x.drains == nil {
		return x.drainCounting(ctx, d)
	}
	request := drainRequest{d, make(chan drainReply)}
	x.drains <- request
	reply := <-request.reply
	return reply.result, reply.err
}

// drainAll answers the requests with one drain. If that gets stuck on the workloads of some pools,
// the other pools go on without them, as a pool cannot wait half drained, unless one of those workloads is down.
func (x *executor) drainAll(ctx context.Context, requests []drainRequest) {
	for len(requests) > 0 {
		var drains []poolDrain
		for _, request := range requests {
			drains = append(drains, request.poolDrain)
		}
		result, err := x.drainCounting(ctx, drains...)
		var others []drainRequest
		if !x.leavesDown(err) && slices.ContainsFunc(requests, func(r drainRequest) bool { return r.causes(err) }) {
			others = slices.DeleteFunc(slices.Clone(requests), func(r drainRequest) bool { return r.causes(err) })
		}
		for _, request := range requests {
			if len(others) == 0 || request.causes(err) {
				request.reply <- drainReply{result, err}
				result = drain.Result{}
			}
		}
		if requests = others; len(others) > 0 {
			x.warn("the other pools go on without those that are stuck: %v", err)
		}
	}
}

// causes reports whether a drain stopped for a workload that this pool had pods of.
func (r drainRequest) causes(err error) bool {
	return slices.ContainsFunc(stuckWorkloads(err), func(key workload.Key) bool {
		_, has := r.Baseline[key]
		return has
	})
}

// leavesDown reports whether a drain stopped for a workload that is still down. The whole run must then
// stop at once: the user needs the lock to repair it, and another pool's drain could take a second one down.
func (x *executor) leavesDown(err error) bool {
	stuck := stuckWorkloads(err)
	return len(stuck) > 0 && slices.ContainsFunc(x.drainer.Down(), func(down drain.Down) bool { return slices.Contains(stuck, down.Workload) })
}

// stuckWorkloads lists the workloads that a drain stopped for.
func stuckWorkloads(err error) []workload.Key {
	if stalled, found := errors.AsType[*drain.StalledError](err); found {
		return slices.Concat(stalled.Stuck, stalled.PutBack)
	}
	return nil
}
