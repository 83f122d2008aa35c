package drain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// drainStatus is where a drain stands in one view. Drain and Confirm both work from it, so they agree on what is finished.
type drainStatus struct {
	view       *view
	expect     *expectations
	specs      specs
	options    *Options
	timings    timings
	cordonOnly bool
	// oneOff is set by Confirm, which has seen no earlier pass: it takes the plan's exemptions as they are and grants no time.
	oneOff bool

	from []*corev1.Node
	// specOf has the index of the spec for each node in from.
	specOf    map[string]int
	workloads []*workloadState
	// occupied holds the drained nodes that still have a pod or a volume to lose.
	occupied map[string]bool
	// attached holds the drained node that each volume has yet to leave.
	attached map[string]string
	// domains caches [drainStatus.drainedDomains].
	domains map[string]map[string][]*corev1.Node
	result  passResult
}

func (d *Drainer) newStatus(v *view, expect *expectations, specs specs) *drainStatus {
	return &drainStatus{view: v, expect: expect, specs: specs, options: &d.options, timings: d.timings, cordonOnly: d.cordonOnly.Load()}
}

// compute fills in the status.
func (s *drainStatus) compute() {
	s.expect.passes++
	s.from, s.specOf, s.occupied = NodeSet(s.specs.from).of(s.view.objects.Nodes), map[string]int{}, map[string]bool{}
	for _, node := range s.from {
		s.specOf[node.Name] = s.specs.indexOf(node)
	}
	for _, w := range s.view.index.Workloads() {
		switch {
		case s.expect.histories[w.Key] != nil:
		case slices.ContainsFunc(w.Pods, s.mustLeave):
			s.expect.track(w.Key)
		case s.wasMovedEarlier(w):
			s.expect.histories[w.Key] = &history{peak: s.options.Promises[w.Key].Ready}
		}
	}
	for _, spec := range s.specs {
		for key := range spec.Baseline {
			s.expect.track(key)
		}
	}
	for key, h := range s.expect.histories {
		s.workloads = append(s.workloads, s.stateOf(key, h))
	}
	slices.SortFunc(s.workloads, func(a, b *workloadState) int { return a.key.Compare(b.key) })
	s.findAttachedVolumes()
}

func (s *drainStatus) isDrained(node string) bool {
	_, drained := s.specOf[node]
	return drained
}

func (s *drainStatus) mustLeave(pod *corev1.Pod) bool {
	at, drained := s.specOf[pod.Spec.NodeName]
	return drained && (s.specs[at].Only == nil || s.specs[at].Only(pod))
}

// wasMovedEarlier reports whether an earlier batch has moved the workload to the new nodes.
// It has to stay up there, as these may be the last nodes that it could be put back on.
func (s *drainStatus) wasMovedEarlier(live *workload.Workload) bool {
	hasPodOn := func(nodes NodeSet) bool {
		return slices.ContainsFunc(live.Pods, func(pod *corev1.Pod) bool { return nodes.has(s.view.nodeOf(pod)) })
	}
	promise := s.options.Promises[live.Key]
	return promise.Ready > 0 && !promise.Pending && live.Declared && hasPodOn(s.specs.to) && !hasPodOn(s.specs.later) && !hasPodOn(s.specs.from)
}

// find returns nil for a workload that is no part of the drain.
func (s *drainStatus) find(key workload.Key) *workloadState {
	at, found := slices.BinarySearchFunc(s.workloads, key, func(w *workloadState, key workload.Key) int { return w.key.Compare(key) })
	if !found {
		return nil
	}
	return s.workloads[at]
}

func (s *drainStatus) allows(finding string, key workload.Key) bool {
	return s.options.Rules.Accepts(finding, key.Namespace, key.Name)
}

func (s *drainStatus) wait(cause, name string) { s.result.waiting.add(cause, name) }

func (s *drainStatus) stateOf(key workload.Key, h *history) *workloadState {
	live := s.view.index.Get(key)
	if live == nil {
		live = &workload.Workload{Key: key, Declared: isWatchedKind(key.Kind)}
	}
	w := &workloadState{key: key, live: live, desired: live.Desired, promise: s.options.Promises[key], history: h}
	if !h.waived && s.isWaived(w) {
		h.waived, h.lastMoveAt = true, lastMoveOf(live, s.view.now)
	}
	w.noReplacement = h.waived
	for _, pod := range live.Pods {
		s.addPod(w, pod)
	}
	slices.SortFunc(w.queue, func(a, b *podState) int {
		// Every workload empties the nodes in the same order, so hard spread always has an emptied one to give up.
		return cmp.Or(
			trueFirst(a.retry, b.retry), trueFirst(!workload.Serving(a.pod), !workload.Serving(b.pod)),
			strings.Compare(a.pod.Spec.NodeName, b.pod.Spec.NodeName), strings.Compare(a.pod.Name, b.pod.Name),
		)
	})
	if !w.noReplacement {
		s.countMissing(w)
	}
	s.findHealthy(w)
	if w.missingReady+len(w.surging) > 0 {
		s.explainMissing(w)
	}
	if len(w.leaving) > 0 || w.moving() > 0 {
		if cause := whyNotCreated(s.view, live); cause != "" {
			s.wait("workload cannot create a pod ("+cause+")", key.String())
		}
	}
	h.mostQueued = max(h.mostQueued, len(w.queue))
	s.result.outstanding += len(w.queue) + len(w.surging) + w.missingReady
	s.result.lingering += w.terminating
	return w
}

// isWatchedKind reports whether the absence of an owner of this kind means that it was deleted.
func isWatchedKind(kind string) bool {
	return kind == workload.KindDeployment || kind == workload.KindStatefulSet || kind == workload.KindReplicaSet
}

func (s *drainStatus) addPod(w *workloadState, pod *corev1.Pod) {
	w.noReplacement = w.noReplacement || s.specs.strands(pod) || pod.Spec.NodeName == "" && s.lostItsVolume(pod)
	if s.isAvailable(pod) {
		w.available++
	}
	switch {
	case !s.mustLeave(pod):
		return
	case pod.DeletionTimestamp != nil:
		if !s.addTerminating(w, pod) {
			return
		}
	case !s.addRunning(w, pod):
		return
	}
	w.leaving = append(w.leaving, pod)
	s.occupied[pod.Spec.NodeName] = true
}

// isEvicting reports whether the pod may be on its way out although the watch does not show it.
func (s *drainStatus) isEvicting(pod *corev1.Pod) bool {
	a := s.expect.attempts[pod.UID]
	return a.inEffect(s.view) && a.verb == verbEvict
}

// addTerminating reports whether the pod has to be waited for.
func (s *drainStatus) addTerminating(w *workloadState, pod *corev1.Pod) bool {
	stuck := workload.Stuck(pod, s.view.now)
	if stuck && s.options.Rules.Accepts(workload.FindingStuckTerminating, pod.Namespace, pod.Name) {
		s.expect.warn("pod was left terminating on its node", nameOf(pod))
		if !w.live.Stateless {
			w.irreplaceable++ // Its successor needs its name.
		}
		return false
	}
	if stuck {
		s.result.lingering++ // It no longer counts against --max-in-flight.
	} else {
		w.terminating++
	}
	s.wait(whyTerminating(s.view, pod), nameOf(pod))
	return true
}

// addRunning reports whether the pod has to leave.
func (s *drainStatus) addRunning(w *workloadState, pod *corev1.Pod) bool {
	a := s.expect.attempts[pod.UID]
	state := &podState{pod: pod, owner: w, verdict: s.decide(w, pod, assumeFits), retry: a != nil && a.failure != nil}
	w.noReplacement = w.noReplacement || state.verdict.Lost
	w.history.operated = w.history.operated || state.verdict.Method == workload.Operator
	w.history.movesLast = w.history.movesLast || state.verdict.Last
	if state.retry {
		w.refused = w.refused || a.failure.isRefusal()
		s.wait(a.failure.cause, nameOf(pod))
	}
	if s.isEvicting(pod) {
		w.terminating++
		return true
	}
	if state.surge = startedSurge(s, state); state.surge != nil {
		w.surging = append(w.surging, state)
		return true
	}
	if state.verdict.Method == workload.WithNode && a == nil && (s.oneOff || w.keepsReturning()) {
		s.expect.warn("pod kept returning to the drained nodes and goes down with them", w.key.String())
		if w.staying = append(w.staying, pod); !s.isAvailable(pod) {
			w.irreplaceable++
		}
		return false
	}
	w.queue = append(w.queue, state)
	return true
}

// decide is the verdict that the plan uses too, amended for what only the drain knows.
func (s *drainStatus) decide(w *workloadState, pod *corev1.Pod, fits func(*corev1.Pod) bool) workload.Verdict {
	rules, stranded, h := s.options.Rules, s.specs.strands(pod), w.history
	if stranded || h.waived || h.surgeFailure != "" {
		rules = rules.OnlyEvict()
	}
	if h.detachRefused != "" {
		rules.DetachRefused = func(workload.Key) string { return h.detachRefused }
	}
	verdict := s.view.index.Decide(pod, rules, fits)
	// An operator that lifts its PDB means that the pod may go, not that it has become a job.
	if h.operated && s.view.index.RunsToCompletion(pod) {
		verdict = workload.Verdict{Method: workload.Operator, Down: w.desired <= 1}
	}
	if h.surgeFailure != "" && verdict.Method == workload.Evict {
		verdict.Reason = h.surgeFailure
	}
	if stranded {
		verdict.Down, verdict.Last = true, true
	}
	verdict.Lost = verdict.Lost || stranded || h.waived
	return verdict
}
