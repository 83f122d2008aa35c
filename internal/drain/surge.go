package drain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// surge detaches a pod from its ReplicaSet, which starts a replacement, and evicts the pod once that is Available.
type surge struct{}

// errDetachRefused marks a refusal that will last, so the pod has to move another way.
var errDetachRefused = errors.New("the patch was refused")

func (surge) hold(p *pass, state *podState) hold {
	s, w, pod := p.status, state.owner, state.pod
	if a := s.expect.attempts[pod.UID]; state.retry && a.verb == verbDetach && a.failure.kind == refusedByAdmission {
		w.history.detachRefused = "its pod could not be detached: " + a.failure.cause
		s.expect.warn("workload's pods could not be detached, and move another way: "+a.failure.cause, w.key.String())
		delete(s.expect.attempts, pod.UID)
		s.view.requeue()
		return ownPace
	}
	switch pdb := disruptedPDB(s.view, pod); {
	case count(w.live.Pods, s.takesSurgeSlot) >= w.live.MaxSurge():
		return ownPace
	case !s.isAvailable(pod) && !s.view.unreliable[pod.Spec.NodeName]:
		// A pod on a node that is about to be lost never counts as Available, and needs its replacement all the more.
		return holdPod(state, "pod has not been Ready for long enough to be detached")
	case pdb != nil && pdb.Status.CurrentHealthy < pdb.Status.DesiredHealthy:
		// One more healthy pod would not open it, so the pod would stay detached.
		return hold{cause: "PDB allows no eviction", object: describePDB(pdb, state)}
	case !s.hasQuotaForAnother(pod):
		return waitForTurn(w, "the ResourceQuota admits no more extra pods at once")
	}
	// The fit is costly to work out, so it comes last.
	if h := p.checkOrder(state); h.held() {
		return h
	}
	if !p.guard.capacity.fitsBeside(pod) {
		return p.withoutCapacityForSurge(state)
	}
	return checkReturning(state)
}

// withoutCapacityForSurge evicts the pod instead, where the plan's promise and the PDB allow that.
func (p *pass) withoutCapacityForSurge(state *podState) hold {
	s, w := p.status, state.owner
	verdict := s.decide(w, state.pod, func(*corev1.Pod) bool { return false })
	switch {
	case verdict.Method == workload.Evict && (!verdict.Down || s.mayGoDown(w)):
		state.verdict = verdict
		return evict{}.hold(p, state)
	case s.allows(workload.FindingNoRoom, w.key):
		return checkReturning(state)
	default:
		return holdPod(state, "its extra pod would fit no node"+inParentheses(p.guard.capacity.whyNoFit([]*podState{state}))+
			"; "+allowFlag(workload.FindingNoRoom, w.key)+" starts it anyway")
	}
}

// isDetaching reports whether the pod may be detached although the watch does not show it.
func (s *drainStatus) isDetaching(pod *corev1.Pod) bool {
	a := s.expect.attempts[pod.UID]
	return a.inEffect(s.view) && a.verb == verbDetach && !workload.Detached(pod)
}

// takesSurgeSlot reports whether the pod counts against maxSurge, which it does until its eviction is accepted.
func (s *drainStatus) takesSurgeSlot(pod *corev1.Pod) bool {
	a := s.expect.attempts[pod.UID]
	return s.isDetaching(pod) || runsDetached(pod) && (!a.succeeded() || a.verb != verbEvict)
}

// extraPods counts the pods that a Deployment's surges have added to its namespace, and those that they are about to add.
func (s *drainStatus) extraPods(w *workloadState) (created, toCome int) {
	detached := count(w.live.Pods, func(pod *corev1.Pod) bool { return workload.Detached(pod) || s.isDetaching(pod) })
	attached := count(w.live.Pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && !workload.Detached(pod) && !s.isDetaching(pod)
	})
	toCome = min(detached, max(0, w.desired-attached))
	return detached - toCome, toCome
}

// extraPodsIn sums [drainStatus.extraPods] over a namespace.
func (s *drainStatus) extraPodsIn(namespace string) (created, toCome int) {
	for _, w := range s.workloads {
		if w.key.Namespace == namespace {
			c, t := s.extraPods(w)
			created, toCome = created+c, toCome+t
		}
	}
	return created, toCome
}

func (s *drainStatus) hasQuotaForAnother(pod *corev1.Pod) bool {
	headroom := s.view.index.QuotaHeadroom(pod)
	if headroom == math.MaxInt32 {
		return true
	}
	_, toCome := s.extraPodsIn(pod.Namespace)
	return headroom > toCome
}

func (surge) start(p *pass, state *podState) {
	pod := state.pod
	p.request(request{verb: verbDetach, object: pod, send: func(ctx context.Context, client kubernetes.Interface) error {
		err := kube.Detach(ctx, client, pod)
		if kube.DetachRefused(err) {
			return fmt.Errorf("%w (%w)", errDetachRefused, errors.Unwrap(err))
		}
		return err
	}}, pod.ResourceVersion)
}

func (surge) started(s *drainStatus, state *podState) bool {
	return workload.Detached(state.pod) || s.isDetaching(state.pod)
}

// follow evicts the pod once the guard agrees, or re-attaches it if waiting for that is of no use.
func (surge) follow(p *pass, state *podState) {
	s, w, pod := p.status, state.owner, state.pod
	switch a := s.expect.attempts[pod.UID]; {
	case !workload.Detached(pod):
		// The patch named a version, so any later one has been detached.
		if a.succeeded() && pod.ResourceVersion != a.version {
			p.giveUpSurge(state, "someone else re-attached its pod")
		}
		return
	case a.inEffect(s.view) && a.verb == verbReattach:
		return
	}
	h := p.holdDetached(state)
	switch {
	case s.view.index.MustReattach(pod, s.options.Rules),
		!s.isReplaced(state) && s.view.index.MustNotRunTwice(pod, s.options.Rules),
		h.held() && (p.replacementIsRefused(state) || s.isLeftBehind(state)):
		p.reattach(state)
	case h.held():
		p.report(state, h)
		if !s.isReplaced(state) {
			s.result.notReplaced = append(s.result.notReplaced, w.key)
		}
	case disruptedPDB(s.view, pod) != nil && s.isPDBBusy(w):
		s.wait("Kubernetes is still updating PDBs", "")
	case p.mayRequest():
		evict{}.start(p, state)
	}
}

// isPDBBusy reports whether the eviction of a detached pod is better sent a moment later.
func (s *drainStatus) isPDBBusy(w *workloadState) bool {
	// Evictions that update one PDB at once conflict, and the API server then sleeps for half a second before it tries again.
	if slices.ContainsFunc(w.leaving, func(pod *corev1.Pod) bool {
		a := s.expect.attempts[pod.UID]
		return s.isEvicting(pod) && !a.succeeded() && a.failure == nil
	}) {
		return true
	}
	// Only pods that return under their old name suffer when the disruption controller falls behind.
	return len(s.expect.pendingDisruptions) >= maxPendingDisruptions &&
		slices.ContainsFunc(s.workloads, func(other *workloadState) bool { return !other.live.Stateless && len(other.leaving) > 0 })
}

// isReplaced reports whether the workload has its target of Available pods without this one.
func (s *drainStatus) isReplaced(state *podState) bool {
	others := state.owner.available
	if s.isAvailable(state.pod) {
		others--
	}
	return others >= state.owner.target
}

// holdDetached keeps even an unready pod until it is replaced, since it may recover.
func (p *pass) holdDetached(state *podState) hold {
	if !p.status.isReplaced(state) {
		return ownPace
	}
	state.healthy = p.status.isAvailable(state.pod)
	return p.guard.mayGo(state)
}

// isLeftBehind reports whether a release or a scale-down would have deleted the pod by now, had it been attached.
func (s *drainStatus) isLeftBehind(state *podState) bool {
	set := s.view.index.ReplicaSetOf(state.pod)
	return set != nil && set.Spec.Replicas != nil && *set.Spec.Replicas == 0 && s.isReplaced(state)
}

// replacementIsRefused reports whether a quota or a policy keeps the ReplicaSet from creating the replacement for good.
func (p *pass) replacementIsRefused(state *podState) bool {
	s, h := p.status, state.owner.history
	refusal := creationFailure(state.owner.live)
	// A webhook that cannot be reached may be back soon.
	mayPass := refusal == "" || strings.Contains(refusal, "failed calling webhook")
	if strings.Contains(refusal, "exceeded quota") {
		// Another surge is about to give quota back, or has done so and the ReplicaSet will try again.
		created, _ := s.extraPodsIn(state.pod.Namespace)
		headroom := s.view.index.QuotaHeadroom(state.pod)
		mayPass = created > 0 || headroom > 0 && headroom < math.MaxInt32
	}
	switch {
	case mayPass:
		h.refusedSince = time.Time{}
		return false
	case h.refusedSince.IsZero():
		h.refusedSince = s.view.now
	}
	if s.view.before(h.refusedSince.Add(s.timings.settle)) {
		return false
	}
	h.surgeFailure = "its extra pod was refused: " + refusal
	return true
}

func (p *pass) reattach(state *podState) {
	if !p.mayRequest() {
		return
	}
	s, w := p.status, state.owner
	// The pods that are already on their way back have the first claim on the surplus.
	returning := slices.DeleteFunc(slices.Clone(w.live.Pods), func(pod *corev1.Pod) bool {
		a := s.expect.attempts[pod.UID]
		return pod != state.pod && (!runsDetached(pod) || !a.inEffect(s.view) || a.verb != verbReattach)
	})
	p.request(reattachRequest(state.pod, surplusOnceReattached(s.view, w.live, returning)), state.pod.ResourceVersion)
}
