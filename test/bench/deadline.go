package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// deadlineRun is a run with a deadline, and what followed.
type deadlineRun struct {
	tenth          int
	deadline, took time.Duration
	exitCode       int
	poolsDone      int
	// unsafe says what could not have waited for days.
	unsafe []string
	// whole is the time of this run and the next together. finished is set if that left every pool done, and no trace.
	whole    time.Duration
	finished bool
}

// sweepDeadlines gives a run each deadline in turn, and then runs the same command without one.
// Only the last of the deadlines may let a pool begin.
func (b *windowBenches) sweepDeadlines(ctx context.Context, tenths []int) error {
	s, err := b.startWindow(ctx)
	if err != nil {
		return err
	}
	defer s.Stop()
	planned, err := s.resizeAll(ctx, oldSize, "--dry-run")
	if err = planned.requireDone(err); err != nil {
		return err
	}
	var runs []deadlineRun
	var spent time.Duration
	for _, tenth := range tenths {
		run, err := s.runUntil(ctx, time.Duration(planned.output.Estimate.Seconds*float64(tenth))*time.Second/10)
		if err != nil {
			return fmt.Errorf("a deadline at %d tenths: %w", tenth, err)
		}
		run.tenth = tenth
		runs, spent = append(runs, run), spent+run.took
	}
	next, err := s.resizeAll(ctx, oldSize)
	if err != nil {
		return err
	}
	traces, err := s.FindTraces(ctx)
	for _, run := range runs {
		run.whole = spent + next.Took
		run.finished = next.ExitCode == 0 && s.poolsOfSize(oldSize) == len(windowPools) && len(traces) == 0
		b.note(func() { b.deadlines = append(b.deadlines, run) }, "deadline of %s: exit %d after %.1f s, %d pools done", run.deadline, run.exitCode, run.took.Seconds(), run.poolsDone)
	}
	return err
}

func (s *site) runUntil(ctx context.Context, deadline time.Duration) (deadlineRun, error) {
	run, err := s.resizeAll(ctx, oldSize, "--deadline", deadline.String())
	if err != nil {
		return deadlineRun{}, err
	}
	blocked := run.ExitCode == 3 && slices.ContainsFunc(run.output.Findings, func(f struct{ ID string }) bool { return f.ID == "deadline" })
	if stopped := run.ExitCode == 4 && run.output.Error.Code == "deadline"; !blocked && !stopped && run.ExitCode != 0 {
		return deadlineRun{}, run.requireDone(nil)
	}
	result := deadlineRun{deadline: deadline, took: run.Took, exitCode: run.ExitCode, poolsDone: s.poolsOfSize(oldSize)}
	if result.unsafe, err = s.FindTraces(ctx); err != nil {
		return deadlineRun{}, err
	}
	// A new pool may wait with its tag.
	result.unsafe = slices.DeleteFunc(result.unsafe, func(trace string) bool { return strings.HasPrefix(trace, "pool ") })
	for _, name := range slices.Concat(windowPools, s.ARM.PoolNames()) {
		if name != "system" && s.ARM.Pool(name).Get("enableAutoScaling") != true {
			result.unsafe = append(result.unsafe, "pool "+name+" is missing or not autoscaled")
		}
	}
	for name, workload := range run.seen.Workloads {
		if workload.Available < workload.Desired || workload.AtZero > 0 {
			result.unsafe = append(result.unsafe, name+" is not whole, or was down")
		}
	}
	return result, nil
}

// poolsOfSize counts the pools of window that have a size, and no temporary pool beside them.
func (s *site) poolsOfSize(size string) (count int) {
	for _, name := range windowPools {
		if s.ARM.Pool(name).Text("vmSize") == size && !slices.Contains(s.ARM.PoolNames(), name+"tmp") {
			count++
		}
	}
	return count
}

// late is the overrun, as a share of the whole run.
func (r deadlineRun) late() float64 { return max(0, r.took-r.deadline).Seconds() / r.whole.Seconds() }

// poolsDue counts the pools that had a quarter of their time to spare.
func (r deadlineRun) poolsDue() int {
	each := r.whole / time.Duration(len(windowPools))
	return min(len(windowPools), int(max(0, r.deadline-each/4)/each))
}
