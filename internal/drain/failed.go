package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// failedWorkload is down, and its replacement has failed for too long.
type failedWorkload struct {
	history *history
	// unschedulable is true when a new node could still fix it.
	unschedulable bool
}

// findFailed times the outages, and returns those that have to be ended by a put-back.
func (s *drainStatus) findFailed() []failedWorkload {
	var failed []failedWorkload
	for _, w := range s.workloads {
		h, now := w.history, s.view.now
		if !s.isDown(w) || slices.ContainsFunc(w.live.Pods, s.isWarmingUp) {
			h.downSince, h.failingSince, h.replacements, h.rejectedAt = time.Time{}, time.Time{}, nil, time.Time{}
			continue
		}
		replacements := slices.DeleteFunc(slices.Clone(w.live.Pods), func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || s.isDrained(pod.Spec.NodeName)
		})
		if h.downSince.IsZero() {
			if len(replacements) == 0 {
				continue // If none can be created, the old nodes are no help.
			}
			h.downSince = now
		}
		// Ready between two crashes neither stops the clock nor is the moment to evict it.
		if slices.ContainsFunc(replacements, s.isBecomingAvailable) {
			continue
		}
		broken := s.keepsBeingRejected(w, replacements) || slices.ContainsFunc(replacements, func(pod *corev1.Pod) bool { return isFailing(pod, now) })
		switch {
		case !broken && !slices.ContainsFunc(replacements, isUnschedulable):
			h.failingSince = time.Time{}
		case h.failingSince.IsZero():
			h.failingSince = now
		}
		timedOut := !s.view.before(h.downSince.Add(s.options.Timeout))
		if timedOut || !h.failingSince.IsZero() && !s.view.before(h.failingSince.Add(s.options.PutBackAfter)) {
			failed = append(failed, failedWorkload{h, !broken && !timedOut})
		}
	}
	return failed
}

// keepsBeingRejected notices replacements that vanish without terminating. A kubelet that rejects a pod, as for
// a forbidden sysctl, fails it at once and the controller creates another, so no pod ever shows the error.
func (s *drainStatus) keepsBeingRejected(w *workloadState, replacements []*corev1.Pod) bool {
	h := w.history
	for _, uid := range h.replacements {
		if s.expect.attempts[uid] == nil && !slices.ContainsFunc(w.live.Pods, func(pod *corev1.Pod) bool { return pod.UID == uid }) {
			h.rejectedAt = s.view.now
		}
	}
	h.replacements = nil
	for _, pod := range replacements {
		h.replacements = append(h.replacements, pod.UID)
	}
	return s.view.before(h.rejectedAt.Add(outOfCrashLoopAfter))
}

// isBecomingAvailable reports whether a pod only has to stay Ready to be Available.
func (s *drainStatus) isBecomingAvailable(pod *corev1.Pod) bool {
	return workload.Serving(pod) && !s.isAvailable(pod) && !s.isEvicting(pod) && !s.view.unreliable[pod.Spec.NodeName]
}

// isWarmingUp is the same for a pod that has never crashed.
func (s *drainStatus) isWarmingUp(pod *corev1.Pod) bool {
	return s.isBecomingAvailable(pod) && !hasRestarted(pod)
}

// hasFailed gives an unschedulable replacement more time while nodes are being added.
func (r *drainRun) hasFailed(ctx context.Context, failed []failedWorkload) bool {
	if len(failed) == 0 {
		return false
	}
	scalingUp := r.drainer.options.ScalingUp
	if scalingUp == nil || slices.ContainsFunc(failed, func(f failedWorkload) bool { return !f.unschedulable }) || !scalingUp(ctx) {
		return true
	}
	for _, f := range failed {
		f.history.failingSince = time.Time{}
	}
	r.drainer.changes.notify()
	return false
}

// putBackCandidates lists the workloads that a stop would leave down, and those that share a disk with them.
func (s *drainStatus) putBackCandidates() []workload.Key {
	down := slices.DeleteFunc(slices.Clone(s.workloads), func(w *workloadState) bool { return w.history.downSince.IsZero() })
	var keys []workload.Key
	for _, w := range s.workloads {
		if slices.ContainsFunc(down, func(other *workloadState) bool { return other == w || s.mayGoDown(w) && s.shareDisk(w, other) }) {
			keys = append(keys, w.key)
		}
	}
	return keys
}
