package drain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// isAvailable reports whether the pod has been Ready for long enough to count, and is not about to be lost.
func (s *drainStatus) isAvailable(pod *corev1.Pod) bool {
	if !workload.Serving(pod) || s.isEvicting(pod) || s.view.unreliable[pod.Spec.NodeName] {
		return false
	}
	after := s.view.index.AvailableAfter(pod)
	return after == 0 || !s.view.before(s.expect.readySince(pod, s.view.now).Add(after))
}

// countMissing holds the workload to the most Ready pods that it has had, in the plan or since, unless it now wants fewer.
func (s *drainStatus) countMissing(w *workloadState) {
	before, known := s.specs.baseline(w.key)
	if known {
		before = max(before, w.promise.Ready)
	}
	if !known || len(w.leaving) > 0 {
		before = max(before, w.history.peak)
	}
	if !w.live.Declared && s.mayYetReplace(w, before) {
		w.desired = before
	}
	w.target = min(before, w.desired)
	// Where a Service tells ReplicaSets apart, more pods in one do not make up for fewer in another.
	missingBySet := 0
	for _, set := range s.view.index.ReplicaSetsApart(w.live) {
		had, _ := s.specs.baseline(replicaSetKey(w.live, set))
		missingBySet += max(0, min(had, set.Desired)-count(set.Pods, s.isAvailable))
	}
	w.missingReady = max(0, max(w.target-w.available, missingBySet)-w.irreplaceable)
}

// mayYetReplace tells the gap before an operator recreates a pod from an owner that wants fewer.
func (s *drainStatus) mayYetReplace(w *workloadState, before int) bool {
	h := w.history
	if w.desired >= before || s.oneOff {
		h.shrunkSince = time.Time{}
		return false
	}
	if h.shrunkSince.IsZero() || w.terminating > 0 {
		h.shrunkSince = s.view.now
	}
	return s.view.before(h.shrunkSince.Add(s.timings.replace))
}

// findHealthy tells pods that were broken when the plan was made from those that are only unready now.
// As many unready pods as the workload is missing are taken to be recovering.
func (s *drainStatus) findHealthy(w *workloadState) {
	// Backwards, because the Ready pods are last in the queue and have the first claim.
	for _, state := range slices.Backward(w.queue) {
		switch {
		case s.isAvailable(state.pod):
			state.healthy = true
		case workload.Serving(state.pod), w.recovering < w.missingReady:
			state.healthy = true
			w.recovering++
		}
	}
}

func (s *drainStatus) explainMissing(w *workloadState) {
	explained := false
	for _, pod := range w.live.Pods {
		if pod.DeletionTimestamp != nil || s.mustLeave(pod) || s.isAvailable(pod) {
			continue
		}
		explained = true
		if len(s.obstacles(pod)) > 0 {
			w.spreadBlocked = append(w.spreadBlocked, pod)
		}
		s.wait(whyNotAvailable(s.view, pod), nameOf(pod))
	}
	switch {
	case w.moving() == 0:
		return
	case explained || w.terminating > 0:
	case len(w.surging) > 0:
		s.wait("workload is starting a replacement first", w.key.String())
	default:
		s.wait("workload lacks a replacement pod", fmt.Sprintf("%s (%d of %d Ready)", w.key, w.available, w.target))
	}
	// While the drain's own replacements are starting, the flag would only be noise.
	lines := &s.result.waysOut
	if w.history.taken == 0 {
		lines = &s.result.waiting
	}
	lines.add(causeBrokenWorkload, s.flagsToGiveUp(w))
}

// flagsToGiveUp names what it takes to move a workload whose replacements do not come up.
func (s *drainStatus) flagsToGiveUp(w *workloadState) string {
	servesOnlyFromDrainedNodes := func(set replicas) bool {
		return slices.ContainsFunc(set.pods, func(pod *corev1.Pod) bool { return s.mustLeave(pod) && workload.Serving(pod) && !s.isEvicting(pod) }) &&
			!slices.ContainsFunc(set.pods, func(pod *corev1.Pod) bool { return !s.mustLeave(pod) && s.isAvailable(pod) })
	}
	flags := allowFlag(workload.FindingBrokenWorkload, w.key)
	if !s.mayGoDown(w) && slices.ContainsFunc(append(s.replicaSetsOf(w), w.replicas()), servesOnlyFromDrainedNodes) {
		flags += " " + allowFlag(workload.FindingDowntime, w.key)
	}
	return flags
}

// allReplaced reports whether every workload has its pods back, but for those that topology spread keeps Pending.
func (s *drainStatus) allReplaced() bool {
	return !slices.ContainsFunc(s.workloads, func(w *workloadState) bool { return w.moving() > 0 })
}

// replicaSetsOf counts the pods of each ReplicaSet that a Service tells apart from the workload's others.
func (s *drainStatus) replicaSetsOf(w *workloadState) []replicas {
	var sets []replicas
	for _, set := range s.view.index.ReplicaSetsApart(w.live) {
		sets = append(sets, replicas{
			pods: set.Pods, desired: set.Desired, available: count(set.Pods, s.isAvailable),
			recovering: count(w.queue, func(state *podState) bool {
				return state.healthy && slices.Contains(set.Pods, state.pod) && !s.isAvailable(state.pod) && !s.isEvicting(state.pod)
			}),
		})
	}
	return sets
}

// isDown reports whether the workload has nothing left that serves while it waits for a replacement.
// It leaves out those that the plan said would stay Pending.
func (s *drainStatus) isDown(w *workloadState) bool {
	if w.promise.Pending || w.moving() <= len(w.surging) || len(w.spreadBlocked) > 0 {
		return false
	}
	return w.replicas().isDown() || s.mayGoDown(w) && slices.ContainsFunc(s.replicaSetsOf(w), replicas.isDown)
}

// mayGoDown reports whether the user has accepted that the workload loses its last pod.
func (s *drainStatus) mayGoDown(w *workloadState) bool {
	// A custom resource that has stopped replacing its pods must not be taken for one that wants a single pod.
	return w.promise.Down && (w.live.Declared || w.history.peak <= 1) || s.allows(workload.FindingDowntime, w.key) ||
		w.history.movesLast && w.desired <= 1 && s.allows(workload.FindingToleratesAll, w.key)
}

// isWaived applies --allow broken-workload. Given with no name, it covers only the workloads that
// already lack pods when the drain begins: otherwise it would turn off the pacing of every workload.
func (s *drainStatus) isWaived(w *workloadState) bool {
	if !s.allows(workload.FindingBrokenWorkload, w.key) {
		return false
	}
	if !s.allows(workload.FindingBrokenWorkload, workload.Key{}) {
		return true
	}
	before, _ := s.specs.baseline(w.key)
	return s.expect.passes == 1 && w.live.Ready < min(max(before, w.promise.Ready), w.desired)
}

// lastMoveOf tells from the pods when one of them last began to move, which an earlier process may have caused.
func lastMoveOf(live *workload.Workload, now time.Time) (at time.Time) {
	for _, pod := range live.Pods {
		if pod.DeletionTimestamp != nil {
			return now
		}
		at = latest(at, pod.CreationTimestamp.Time)
	}
	return at
}
