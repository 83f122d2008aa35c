package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/kubelet"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// The workload window: three autoscaled User pools, each with a Deployment of its own.
const (
	window                      = "window"
	windowNodes, windowReplicas = 3, 6

	oneAtATime, allAtOnce = "one pool at a time", "`--parallel-pools 3`"
)

var windowPools = []string{"a", "b", "c"}

// windowResults is what the benchmarks of a maintenance window have measured. They add to it side by side.
type windowResults struct {
	mutex sync.Mutex
	// times has a row for each way of changing the pools of window, and estimates one for each run after an earlier one.
	times, estimates []wholeRun
	deadlines        []deadlineRun
}

// windowBenches runs the benchmarks of a maintenance window.
type windowBenches struct {
	options
	progress, log io.Writer
	windowResults
}

func benchWindows(ctx context.Context, o options, stdout, stderr, log io.Writer) error {
	b := &windowBenches{options: o, progress: stderr, log: log}
	// These mostly wait, so each gets a sandbox and all run at once.
	waiting, groupCtx := errgroup.WithContext(ctx)
	for _, job := range b.waitingJobs() {
		waiting.Go(func() error { return job(groupCtx) })
	}
	err := waiting.Wait()
	// This one keeps the control plane busy, and would disturb the others.
	if err == nil && b.chose(estimateBench) {
		err = b.estimateMoves(ctx, wide, quickStart, "")
	}
	if _, writeErr := io.WriteString(stdout, b.report()); err == nil {
		err = writeErr
	}
	return err
}

func (b *windowBenches) chose(name string) bool { return slices.Contains(b.benches, name) }

func (b *windowBenches) waitingJobs() (jobs []func(context.Context) error) {
	if b.chose(windowBench) || b.chose(estimateBench) {
		jobs = append(jobs, b.compareParallel)
	}
	if b.chose(terraformBench) {
		jobs = append(jobs, b.applyTerraform)
	}
	if b.chose(estimateBench) {
		jobs = append(jobs, b.estimateSmallMoves)
	}
	if b.chose(deadlineBench) {
		// A deadline before the first pool's end changes nothing, so those share a sandbox.
		for _, tenths := range [][]int{{1, 2, 3, 4}, {5}, {6}, {7}, {8}, {9}, {10}} {
			jobs = append(jobs, func(ctx context.Context) error { return b.sweepDeadlines(ctx, tenths) })
		}
	}
	return jobs
}

// note adds a result, and says so.
func (b *windowBenches) note(add func(), format string, args ...any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	add()
	_, _ = fmt.Fprintf(b.progress, format+"\n", args...)
}

// compareParallel changes the pools one at a time and all at once, after an earlier run that gives Azure's times.
func (b *windowBenches) compareParallel(ctx context.Context) error {
	site, err := b.startWindow(ctx)
	if err != nil {
		return err
	}
	defer site.Stop()
	for _, c := range []struct{ how, size, flag string }{{oneAtATime, oldSize, "--parallel-pools=1"}, {allAtOnce, newSize, "--parallel-pools=3"}} {
		run, err := site.resizeAll(ctx, c.size, c.flag)
		if err = run.requireDone(err); err != nil {
			return fmt.Errorf("%s, %s: %w", window, c.how, err)
		}
		run.Workload, run.How = window, c.how
		b.note(func() { b.times, b.estimates = append(b.times, run), append(b.estimates, run) }, "%s", run)
	}
	return nil
}

// startWindow returns a sandbox with the workload window, in which one run has taken the pools to newSize.
func (b *windowBenches) startWindow(ctx context.Context) (*site, error) {
	pools := []arm.Pool{arm.SystemPool("system", oldSize, 1)}
	for _, name := range windowPools {
		pools = append(pools, arm.UserPool(name, oldSize, windowNodes).Autoscale(1, 5).Labels(map[string]string{"team": name}))
	}
	box, err := startInTurn(ctx, sandbox.Options{ARM: arm.Options{Pools: pools}})
	if err != nil {
		return nil, err
	}
	s := &site{box, b.binary, b.log}
	if err = deployWindow(ctx, box); err == nil {
		var earlier wholeRun
		earlier, err = s.resizeAll(ctx, newSize, "--parallel-pools=3")
		err = earlier.requireDone(err)
	}
	if err != nil {
		box.Stop()
		return nil, fmt.Errorf("prepare %s: %w", window, err)
	}
	return s, nil
}

// starting keeps control planes from starting at once, which on a small machine takes longer than they may.
var starting sync.Mutex

func startInTurn(ctx context.Context, options sandbox.Options) (*sandbox.Sandbox, error) {
	starting.Lock()
	defer starting.Unlock()
	return sandbox.Start(ctx, options)
}

func windowObjects() (objects []runtime.Object) {
	for _, name := range windowPools {
		objects = append(objects, workloads.Deployment(window, name, windowReplicas, workloads.NodeSelector("team", name)), workloads.MaxUnavailable(window, name, "1"))
	}
	return objects
}

// deployWindow starts the pods, and from then on Azure takes a fifth of its recorded times.
func deployWindow(ctx context.Context, box *sandbox.Sandbox) error {
	box.Kubelet.SetDelays(kubelet.Delays{Start: quickStart, Stop: stopDelay})
	box.ARM.Configure(func(b *arm.Behaviour) {
		b.Durations = map[arm.Write]time.Duration{arm.CreatePool: 18 * time.Second, arm.UpdatePool: 4 * time.Second, arm.DeletePool: 12 * time.Second}
	})
	objects := windowObjects()
	if err := workloads.Apply(ctx, box.Client, objects...); err != nil {
		return err
	}
	return workloads.WaitReady(ctx, box.Client, objects...)
}

func (s *site) resizeAll(ctx context.Context, size string, flags ...string) (wholeRun, error) {
	return s.aksrotate(ctx, append([]string{"rotate", "--yes", "--file", "-"}, flags...), poolsFile(size))
}

func poolsFile(size string) string {
	var text strings.Builder
	text.WriteString("pools:\n")
	for _, name := range windowPools {
		fmt.Fprintf(&text, "- {name: %s, vmSize: %s}\n", name, size)
	}
	return text.String()
}
