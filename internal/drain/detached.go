package drain

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/workload"
)

func runsDetached(pod *corev1.Pod) bool {
	return workload.Detached(pod) && pod.DeletionTimestamp == nil
}

// SettleDetached does for the whole cluster what every stop of a drain does for its own nodes: it evicts each detached
// pod whose replacement is Available, and re-attaches the others. It waits for no pod, and returns how many it found.
func SettleDetached(ctx context.Context, client kubernetes.Interface) (found int, err error) {
	d := &Drainer{client: client, options: Options{}.withDefaults(), timings: defaultTimings(), synced: true}
	// Mostly there are none, and this one list is all that it takes to know.
	err = d.retry(ctx, func() error {
		pods, err := kube.ListDetached(ctx, client)
		found = len(pods)
		return err
	})
	if err != nil || found == 0 {
		return found, err
	}
	return found, d.apply(ctx, func(v *view) []request { return surge{}.undo(v, func(*corev1.Node) bool { return true }, true) })
}

// undo leaves no pod detached, even after Ctrl-C, since it would miss later releases.
func (surge) undo(v *view, nodes NodeSet, _ bool) []request {
	return append(settleRunning(v, nodes), reattachFinished(v, nodes)...)
}

// reattachFinished is for pods that ended while detached, as when a kubelet evicts one. They belong to no workload.
func reattachFinished(v *view, nodes NodeSet) (requests []request) {
	for _, pod := range v.objects.Pods {
		if runsDetached(pod) && v.index.Select(pod) == workload.Finished && nodes.has(v.nodeOf(pod)) {
			requests = append(requests, reattachRequest(pod, nil))
		}
	}
	return requests
}

// settleRunning has no history to go by, so it holds each workload to all its replicas.
func settleRunning(v *view, nodes NodeSet) []request {
	baseline := Baseline{}
	for _, w := range v.index.Workloads() {
		if slices.ContainsFunc(w.Pods, runsDetached) {
			baseline[w.Key] = w.Desired
		}
	}
	if len(baseline) == 0 {
		return nil
	}
	p := newPass(&drainStatus{
		view: v, expect: newExpectations(1), options: new(Options{}.withDefaults()), timings: defaultTimings(), oneOff: true,
		specs: specs{{From: nodes, Only: runsDetached, Baseline: baseline}},
	})
	p.status.compute()
	var requests []request
	for _, w := range p.status.workloads {
		var replaced, back []*corev1.Pod
		for _, state := range w.surging {
			// The guard knows that a PDB expects no pods while all are detached, and so stays shut.
			if v.index.ReplicaSetOf(state.pod) == nil || p.holdDetached(state).held() {
				back = append(back, state.pod)
				continue
			}
			evict{}.start(p, state)
			replaced = append(replaced, state.pod)
		}
		if len(w.surging) > 0 {
			requests = append(requests, settleRequest(v, w.live, replaced, back))
		}
	}
	return requests
}

// settleRequest evicts some pods of a workload and re-attaches others, along with any whose eviction fails.
func settleRequest(v *view, w *workload.Workload, replaced, back []*corev1.Pod) request {
	return request{verb: verbReattach, object: w.Pods[0], send: func(ctx context.Context, client kubernetes.Interface) error {
		var unsure []*corev1.Pod
		for _, pod := range replaced {
			switch err := evictionRequest(pod).send(ctx, client); {
			case err == nil:
			case classify(err) != nil && classify(err).isRefusal():
				back = append(back, pod)
			default:
				// It may be evicted all the same, so its replacement must not be marked.
				unsure = append(unsure, pod)
			}
		}
		return reattach(ctx, client, slices.Concat(back, unsure), surplusOnceReattached(v, w, back))
	}}
}

// surplusOnceReattached lists the pods that their ReplicaSets should delete when these return: the replacements that are furthest from serving.
func surplusOnceReattached(v *view, w *workload.Workload, returning []*corev1.Pod) (surplus []*corev1.Pod) {
	returns := map[string]int{}
	for _, pod := range returning {
		if set := v.index.ReplicaSetOf(pod); set != nil {
			returns[set.Name]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(returns)) {
		attached := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool {
			set := v.index.ReplicaSetOf(pod)
			return set == nil || set.Name != name || workload.Detached(pod) || pod.DeletionTimestamp != nil
		})
		if len(attached) == 0 {
			continue
		}
		// The ReplicaSet's own order, as far as it comes before the deletion cost, and then the newest.
		slices.SortFunc(attached, func(a, b *corev1.Pod) int {
			return cmp.Or(
				trueFirst(a.Status.Phase == corev1.PodPending, b.Status.Phase == corev1.PodPending),
				trueFirst(!workload.Serving(a), !workload.Serving(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
			)
		})
		tooMany := len(attached) + returns[name] - int(ptr.Deref(v.index.ReplicaSetOf(attached[0]).Spec.Replicas, 1))
		surplus = append(surplus, attached[:min(max(tooMany, 0), len(attached))]...)
	}
	return surplus
}

func reattachRequest(pod *corev1.Pod, surplus []*corev1.Pod) request {
	return request{verb: verbReattach, object: pod, send: func(ctx context.Context, client kubernetes.Interface) error {
		return reattach(ctx, client, []*corev1.Pod{pod}, surplus)
	}}
}

// reattach first marks the surplus. A ReplicaSet deletes an unready pod before a Ready one, but
// between a pod that serves and one that has just turned Ready it goes by how crowded their nodes are.
func reattach(ctx context.Context, client kubernetes.Interface, pods, surplus []*corev1.Pod) error {
	for _, pod := range surplus {
		if pod.Status.Phase == corev1.PodPending {
			continue
		}
		// If a policy refuses the annotation, the ReplicaSet's own order still holds.
		if err := kube.DeleteFirst(ctx, client, pod); err != nil && kube.Classify(err) == kube.Transient {
			return err
		}
	}
	var failure error
	for _, pod := range pods {
		if err := kube.Reattach(ctx, client, pod); !apierrors.IsNotFound(err) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}
