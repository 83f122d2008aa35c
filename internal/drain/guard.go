package drain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// guard holds the drain to what the plan promised. No pod is moved unless mayGo agrees, and no node is
// deleted unless mayDelete does, whatever the method and whatever --allow says. It sends nothing and reads no clock.
type guard struct {
	status   *drainStatus
	capacity *capacity
}

func newGuard(s *drainStatus) guard { return guard{s, &capacity{status: s}} }

// hold is why a pod may not go now. The zero value lets it go.
type hold struct {
	cause, object string
	// podOnly is true when the workload's other pods might go all the same.
	podOnly bool
	// inTurn is true when the pod only waits for other pods to move.
	inTurn bool
	// permanent is true when waiting will not help.
	permanent bool
	// dryRun is a pod whose replacement has to pass a dry run first.
	dryRun *corev1.Pod
}

func (h hold) held() bool { return h.cause != "" }

// ownPace is not reported: the replacement that the workload waits for has a line of its own.
var ownPace = hold{cause: "its earlier pods are still moving", inTurn: true}

func holdPod(state *podState, cause string) hold {
	return hold{cause: cause, object: nameOf(state.pod), podOnly: true}
}

func holdWorkload(w *workloadState, cause string) hold {
	return hold{cause: cause, object: w.key.String()}
}

func waitForTurn(w *workloadState, cause string) hold {
	return hold{cause: cause, object: w.key.String(), inTurn: true}
}

// mayGo says whether some pods may go now, all at once. That is a single pod, unless they can only move together.
func (g guard) mayGo(pods ...*podState) hold {
	var lastReplicas []*podState
	for _, state := range pods {
		if h := g.checkRollout(state); h.held() {
			return h
		}
		if state.surges() {
			continue
		}
		isLast, h := g.checkAvailability(state, pods)
		if h.held() {
			return h
		}
		if h := g.checkPDB(state, pods); h.held() {
			return h
		}
		if isLast && !state.owner.promise.Pending {
			lastReplicas = append(lastReplicas, state)
		}
	}
	if h := g.checkMaxDown(lastReplicas); h.held() {
		return h
	}
	if h := g.checkPlacement(pods, len(lastReplicas) > 0); h.held() {
		return h
	}
	for _, state := range lastReplicas {
		if h := g.checkAdmission(state); h.held() {
			return h
		}
	}
	return hold{}
}

// checkRollout leaves a workload's slack to its own controller, which may be about to use it.
func (g guard) checkRollout(state *podState) hold {
	w := state.owner
	if !state.counts() || state.surge != nil || g.status.allows(workload.FindingRollout, w.key) {
		return hold{}
	}
	if w.live.RollingOut() {
		return holdWorkload(w, "workload's own rollout or scale-down is under way ("+allowFlag(workload.FindingRollout, w.key)+" moves it anyway)")
	}
	return hold{}
}

// counts reports whether the workload is worse off without the pod, and is meant to get it back.
func (state *podState) counts() bool { return state.healthy && !state.verdict.Lost }

// checkAvailability keeps enough pods Available, with or without a PDB: of the
// workload, and of the pod's ReplicaSet if a Service tells that apart. isLast is true if none would be left.
func (g guard) checkAvailability(state *podState, together []*podState) (isLast bool, h hold) {
	s, w := g.status, state.owner
	switch {
	case w.history.waived:
		return false, g.checkWaived(state, together)
	case !state.counts():
		return false, hold{}
	}
	for _, set := range g.setsOf(state) {
		taken, left := g.afterTaking(set, state, together)
		switch floor := g.floor(state, set, taken); {
		case left >= max(floor, 1):
		case floor <= 0 && s.mayGoDown(w):
			isLast = true
		case w.moving() > 0:
			return false, ownPace
		case floor <= 0 && w.recovering == 0:
			return false, lastPodNotPromised(w, cmp.Or(state.verdict.Reason, "nothing else serves in its place"))
		default:
			return false, g.tooFewAvailable(w, left <= 0 && !s.mayGoDown(w))
		}
	}
	return isLast, hold{}
}

// setsOf returns the sets of replicas that the pod helps to keep up.
func (g guard) setsOf(state *podState) []replicas {
	sets := slices.DeleteFunc(g.status.replicaSetsOf(state.owner), func(set replicas) bool { return !slices.Contains(set.pods, state.pod) })
	return append(sets, state.owner.replicas())
}

// checkWaived keeps the last Ready pod of a workload under --allow broken-workload, which is no consent to downtime.
// With that consent too, the pod stays while a replacement may still come up: the flags last for the whole run,
// and one broken pod does not mean that all would be.
func (g guard) checkWaived(state *podState, together []*podState) hold {
	s, w := g.status, state.owner
	isEmptied := func(set replicas) bool {
		return set.available <= count(together, func(other *podState) bool { return slices.Contains(set.pods, other.pod) && s.isAvailable(other.pod) })
	}
	if !workload.Serving(state.pod) || !slices.ContainsFunc(g.setsOf(state), isEmptied) {
		return hold{}
	}
	if !s.mayGoDown(w) {
		return lastPodNotPromised(w, "no replacement is Available")
	}
	failing := count(w.live.Pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && !s.isEvicting(pod) && isFailing(pod, s.view.now)
	})
	// The wait has to end before --move-timeout does, or the flag would be no way out.
	limit := min(s.options.PutBackAfter, s.options.Timeout/2)
	if w.available+failing < w.desired && s.view.before(w.history.lastMoveAt.Add(limit)) {
		return waitForTurn(w, fmt.Sprintf("workload keeps its last Available pod for up to %s, in case a replacement comes up", limit))
	}
	return hold{}
}

// afterTaking counts the pods that would leave a set, and those that would be left.
func (g guard) afterTaking(set replicas, state *podState, together []*podState) (taken, left int) {
	// An unready pod is paced as if it and the others had recovered. A Ready one can rely only on what is Available.
	asIfRecovered := !workload.Serving(state.pod)
	if left = set.available; asIfRecovered {
		left += set.recovering
	}
	for _, other := range together {
		if other.healthy && (other == state || slices.Contains(set.pods, other.pod)) {
			if taken++; asIfRecovered || g.status.isAvailable(other.pod) {
				left--
			}
		}
	}
	return taken, left
}

func (g guard) floor(state *podState, set replicas, taken int) int {
	w := state.owner
	if state.surge != nil {
		// Its replacement has started first, so that the workload loses nothing.
		return min(w.target, set.desired)
	}
	floor := min(w.floor(set.desired, len(g.status.view.index.PDBsOf(state.pod)) > 0), set.desired-taken)
	// The consent covers the pods that were unready when it was given, and no more.
	if g.status.allows(workload.FindingDegraded, w.key) {
		alreadyUnready := max(0, w.desired-max(w.target, w.available))
		floor = min(floor, set.desired-alreadyUnready-taken)
	}
	return floor
}

func lastPodNotPromised(w *workloadState, reason string) hold {
	h := holdWorkload(w, fmt.Sprintf("workload would lose its last Ready pod, which the plan did not foresee (%s; %s accepts that)",
		reason, allowFlag(workload.FindingDowntime, w.key)))
	h.permanent = w.history.surgeFailure != ""
	return h
}

// tooFewAvailable names every flag that it takes to go on.
func (g guard) tooFewAvailable(w *workloadState, unplannedDowntime bool) hold {
	if w.missingReady > 0 {
		return holdWorkload(w, "workload has fewer Available pods than when the plan was made ("+g.status.flagsToGiveUp(w)+" moves it anyway)")
	}
	flags := allowFlag(workload.FindingDegraded, w.key)
	if unplannedDowntime {
		flags += " " + allowFlag(workload.FindingDowntime, w.key)
	}
	return holdWorkload(w, "workload has too few Ready pods to give one up ("+flags+" moves it anyway)")
}

// checkMaxDown counts workloads that share a disk as one.
func (g guard) checkMaxDown(lastReplicas []*podState) hold {
	if len(lastReplicas) == 0 {
		return hold{}
	}
	s := g.status
	var down []*workloadState
	outages := 0
	for _, w := range s.workloads {
		if !s.isDown(w) {
			continue
		}
		if slices.ContainsFunc(lastReplicas, func(state *podState) bool { return s.shareDisk(state.owner, w) }) {
			return hold{} // The outage has begun, and cannot end until these pods follow.
		}
		if !slices.ContainsFunc(down, func(other *workloadState) bool { return s.shareDisk(other, w) }) {
			outages++
		}
		down = append(down, w)
	}
	if outages >= s.options.MaxDown {
		return waitForTurn(lastReplicas[0].owner, fmt.Sprintf("workload has to go down, and --max-down is %d", s.options.MaxDown))
	}
	return hold{}
}

// checkPlacement keeps a pod where it is while its replacement would preempt a bystander, or while it has
// nowhere to go and that would last: it is a last replica, or its disk ties it to a zone. Other replacements
// may be Pending for a while, which is what makes an autoscaler add a node.
func (g guard) checkPlacement(pods []*podState, hasLastReplica bool) hold {
	s := g.status
	var mustFit []*podState
	for _, state := range pods {
		if state.verdict.Lost || state.surge != nil {
			continue
		}
		victims := g.capacity.victims(state.pod)
		for _, victim := range victims {
			if key := ownerKey(s.view, victim); !s.allows(workload.FindingPreemption, key) {
				return holdPod(state, fmt.Sprintf("its replacement would preempt %s (%s accepts that)", nameOf(victim), allowFlag(workload.FindingPreemption, key)))
			}
		}
		if len(victims) == 0 && !state.surges() && (hasLastReplica || isZonal(s.view, state.pod)) && !s.allows(workload.FindingNoRoom, state.owner.key) {
			mustFit = append(mustFit, state)
		}
	}
	if len(mustFit) == 0 {
		return hold{}
	}
	reason := g.capacity.whyNoFit(mustFit)
	if reason == "" {
		return hold{}
	}
	cause := "no other node has capacity where its disk is"
	if hasLastReplica {
		cause = "the replacement of a last replica would fit no node"
	}
	return holdPod(mustFit[0], fmt.Sprintf("%s (%s; %s moves it anyway)", cause, reason, allowFlag(workload.FindingNoRoom, mustFit[0].owner.key)))
}

// checkAdmission requires a recent dry run in which the API server did not refuse the replacement.
func (g guard) checkAdmission(state *podState) hold {
	s, w := g.status, state.owner
	if s.allows(workload.FindingAdmission, w.key) {
		return hold{}
	}
	waiver := allowFlag(workload.FindingAdmission, w.key) + " moves it anyway)"
	h, a := holdPod(state, "its replacement is being tried in a dry run"), s.expect.dryRuns[state.pod.UID]
	switch {
	case a.succeeded() && a.admission.Result == cluster.AdmissionRefused:
		h.cause = "the API server would refuse its replacement (" + a.admission.Reason + "; " + waiver
		if !s.view.before(a.succeededAt.Add(s.timings.lastRetry)) {
			h.dryRun = state.pod
		}
	case a.succeeded() && s.view.now.Sub(a.succeededAt) < dryRunLasts:
		return hold{}
	case a.succeeded() || !a.inEffect(s.view):
		h.dryRun = state.pod
	}
	if a != nil && a.failure != nil {
		h.cause = "the dry run of its replacement got no answer (" + a.failure.cause + "; " + waiver
	}
	return h
}

// mayDelete says whether the drained nodes can go, and adds the reasons against to the status.
func (g guard) mayDelete() bool {
	s := g.status
	safe := len(s.occupied) == 0 && s.allReplaced()
	for _, node := range s.from {
		if !s.isClosed(node) {
			safe = false
			s.wait("node has not been drained", node.Name)
		}
	}
	for _, w := range s.workloads {
		if g.goesDownWithNodes(w) {
			safe = false
			s.wait("workload would go down with the nodes, which the plan did not foresee ("+allowFlag(workload.FindingDowntime, w.key)+" accepts that)", w.key.String())
		}
	}
	if !safe {
		return false
	}
	// The plan saw only the volumes of its own time.
	for _, data := range s.view.index.LocalDataOn(NodeSet(s.specs.deletes).of(s.from)) {
		if name := data.Volume.Name; data.Volume.Spec.ClaimRef != nil && !s.options.Rules.Accepts(workload.FindingLocalVolume, "", name) {
			safe = false
			s.wait("local volume would be destroyed; delete it, or --allow "+workload.FindingLocalVolume+"="+name, name+" on node "+data.Node)
		}
	}
	return safe
}

func (g guard) goesDownWithNodes(w *workloadState) bool {
	lost := count(w.staying, workload.Serving)
	return lost > 0 && count(w.staying, g.status.isAvailable) == w.available && (!w.noReplacement || w.history.waived) && !g.status.mayGoDown(w)
}
