package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// restart moves a Deployment's only pod by a rolling restart, which stops the pod once its replacement is Available.
type restart struct{}

func (restart) hold(p *pass, state *podState) hold {
	if a := p.status.expect.attempts[state.pod.UID]; state.retry && a.failure.kind == refusedByAdmission {
		p.giveUpSurge(state, "its rolling restart was refused: "+a.failure.cause)
		return ownPace
	}
	return checkReturning(state)
}

func (restart) start(p *pass, state *podState) {
	deployment := state.owner.live.Deployment
	p.request(restartRequest(verbRestart, deployment, state.pod, new(string(state.pod.UID))), deployment.ResourceVersion)
}

func (restart) started(s *drainStatus, state *podState) bool {
	a := s.expect.attempts[state.pod.UID]
	return state.owner.live.Restarting(state.pod) || a.inEffect(s.view) && a.verb == verbRestart
}

// follow notices a restart that someone has undone, and withdraws one that cannot finish or is no longer wanted.
func (restart) follow(p *pass, state *podState) {
	s, live, h, pod := p.status, state.owner.live, state.owner.history, state.pod
	a := s.expect.attempts[pod.UID]
	if !live.Restarting(pod) {
		// The patch named a version, so any later one has had the annotation.
		if a.succeeded() && (live.Deployment == nil || live.Deployment.ResourceVersion != a.version) {
			p.giveUpSurge(state, "its rolling restart was undone, by a rollback or a GitOps controller")
		}
		return
	}
	if a == nil || a.verb == verbRestart && a.failure != nil {
		s.expect.attempts[pod.UID] = &attempt{verb: verbRestart, succeededAt: s.view.now}
	}
	// A webhook that cannot be reached may be back soon. A quota or a policy will not change its mind.
	switch refusal := creationFailure(live); {
	case h.surgeFailure != "":
	case refusal != "" && !strings.Contains(refusal, "failed calling webhook"):
		h.surgeFailure = "its rolling restart was withdrawn: " + refusal
	case state.verdict.Method != workload.Restart:
		h.surgeFailure = "its rolling restart was withdrawn" + inParentheses(state.verdict.Reason)
	}
	withdrawing := a.inEffect(s.view) && a.verb == verbWithdraw
	if h.surgeFailure != "" && !withdrawing && canWithdraw(live, pod) && p.mayRequest() {
		p.request(withdrawRequest(live.Deployment, pod), live.Deployment.ResourceVersion)
	}
}

// undo leaves the restarts of an interrupted run to finish by themselves.
func (restart) undo(v *view, nodes NodeSet, interrupted bool) []request {
	var requests []request
	for _, pod := range restartingPods(v) {
		if live := v.index.Of(pod); !interrupted && nodes.has(v.nodeOf(pod)) && canWithdraw(live, pod) {
			requests = append(requests, withdrawRequest(live.Deployment, pod))
		}
	}
	return requests
}

// giveUpSurge sends the pod back to the queue, to be evicted if the guard allows that.
func (p *pass) giveUpSurge(state *podState, reason string) {
	state.owner.history.surgeFailure = reason
	delete(p.status.expect.attempts, state.pod.UID)
	p.status.view.requeue()
}

// UnfinishedRestarts lists the Deployments whose rolling restart [Drainer.Release] would withdraw.
func UnfinishedRestarts(objects *cluster.Objects) []workload.Key {
	v := viewOf(objects)
	var keys []workload.Key
	for _, pod := range restartingPods(v) {
		if live := v.index.Of(pod); canWithdraw(live, pod) {
			keys = append(keys, live.Key)
		}
	}
	return keys
}

func restartingPods(v *view) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, live := range v.index.Workloads() {
		if at := slices.IndexFunc(live.Pods, live.Restarting); at >= 0 && live.Pods[at].DeletionTimestamp == nil {
			pods = append(pods, live.Pods[at])
		}
	}
	return pods
}

// canWithdraw is false once the replacement is Ready, as the restart is then about to finish.
func canWithdraw(live *workload.Workload, pod *corev1.Pod) bool {
	return !slices.ContainsFunc(live.Pods, func(other *corev1.Pod) bool { return other != pod && workload.Serving(other) })
}

// withdrawRequest gives the template the annotation that the pod was created with. That makes
// the pod's ReplicaSet the current one again, so the pod stays and its replacement is removed.
func withdrawRequest(deployment *appsv1.Deployment, pod *corev1.Pod) request {
	if earlier, restartedBefore := pod.Annotations[workload.RestartAnnotation]; restartedBefore {
		return restartRequest(verbWithdraw, deployment, pod, &earlier)
	}
	return restartRequest(verbWithdraw, deployment, pod, nil)
}

// restartRequest sets or removes the restart annotation, on the version of the Deployment that was judged.
func restartRequest(verb verb, deployment *appsv1.Deployment, pod *corev1.Pod, value *string) request {
	return request{verb: verb, object: pod, send: func(ctx context.Context, client kubernetes.Interface) error {
		annotations, err := json.Marshal(map[string]*string{workload.RestartAnnotation: value})
		if err == nil {
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"template":{"metadata":{"annotations":%s}}}}`,
				deployment.ResourceVersion, annotations)
			_, err = client.AppsV1().Deployments(deployment.Namespace).
				Patch(ctx, deployment.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		if err != nil {
			return fmt.Errorf("patch deployment %s: %w", nameOf(deployment), err)
		}
		return nil
	}}
}
