package rotate

import (
	"context"

	"github.com/aksrotate/aksrotate/internal/drain"
)

// drainRequest is one step's wish to drain.
type drainRequest struct {
	move  drain.Spec
	reply chan drainReply
}

type drainReply struct {
	result drain.Result
	err    error
}

// runGroup runs steps of different pools at the same time, and returns the error of each.
//
// It also runs their drains, so that there is only ever one. Moves wait for each other and are
// drained as one: every pool is closed before the first eviction, and workloads are paced across all.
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
	if x.turns.overlapped() || x.turns.oneAtATime() {
		x.journal.RecordOverlap(!x.turns.oneAtATime())
	}
	return errs
}

// drainJointly is how a step drains: alone, or through runGroup.
func (x *executor) drainJointly(ctx context.Context, move drain.Spec) (drain.Result, error) {
	if x.drains == nil {
		return x.drainer.Drain(ctx, move)
	}
	request := drainRequest{move, make(chan drainReply)}
	x.drains <- request
	reply := <-request.reply
	return reply.result, reply.err
}

func (x *executor) drainAll(ctx context.Context, requests []drainRequest) {
	for _, request := range requests {
		result, err := x.drainer.Drain(ctx, request.move)
		request.reply <- drainReply{result, err}
	}
}
