package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// Spec describes the drain of one batch of one pool.
type Spec struct {
	// From is the nodes to empty.
	From NodeSet
	// Later is the nodes that will be emptied afterwards. New pods avoid them if they can. It may be nil.
	Later NodeSet
	// To is the new nodes, which the canary tests. It is nil when there are none.
	To NodeSet
	// Only, if set, limits the drain to some pods. The nodes then stay, and their other pods are left alone.
	Only func(*corev1.Pod) bool
	// Baseline is from [Drainer.Baseline], taken before the first attempt at this drain.
	Baseline Baseline
	// Stranded, if set, selects the pods that cannot run until a later step, and their replacements.
	// They are evicted last and not waited for.
	Stranded func(*corev1.Pod) bool
	// RemoveEmptied, if set, deletes emptied nodes. It is called only when they are what keeps
	// replacements Pending, and with nothing else moving. It may wrap [ErrCannotRemove].
	RemoveEmptied func(ctx context.Context, nodes []string) error
}

// specs are drained together, so that a workload with pods in several pools is paced once.
type specs []Spec

// indexOf finds the spec that empties the node, or returns -1.
func (ss specs) indexOf(node *corev1.Node) int {
	for i := range ss {
		if ss[i].From.has(node) {
			return i
		}
	}
	return -1
}

func (ss specs) from(node *corev1.Node) bool { return ss.indexOf(node) >= 0 }

func (ss specs) notFrom(node *corev1.Node) bool { return !ss.from(node) }

func (ss specs) to(node *corev1.Node) bool {
	return slices.ContainsFunc(ss, func(s Spec) bool { return s.To.has(node) })
}

func (ss specs) later(node *corev1.Node) bool {
	return !ss.to(node) && slices.ContainsFunc(ss, func(s Spec) bool { return s.Later.has(node) })
}

// deletes reports whether the node is drained in order to be deleted.
func (ss specs) deletes(node *corev1.Node) bool {
	at := ss.indexOf(node)
	return at >= 0 && ss[at].Only == nil
}

// holdPodOf reports whether the workload has a pod on the drained nodes that is not terminating.
func (ss specs) holdPodOf(v *view, live *workload.Workload) bool {
	return slices.ContainsFunc(live.Pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && ss.from(v.nodeOf(pod)) })
}

func (ss specs) strands(pod *corev1.Pod) bool {
	return slices.ContainsFunc(ss, func(s Spec) bool { return s.Stranded != nil && s.Stranded(pod) })
}

func (ss specs) baseline(key workload.Key) (ready int, known bool) {
	for i := range ss {
		if count, listed := ss[i].Baseline[key]; listed {
			ready, known = max(ready, count), true
		}
	}
	return ready, known
}

// Baseline is how many Ready pods each workload had before a drain, and each of its ReplicaSets
// if a Service tells them apart. It marshals as a JSON object.
type Baseline map[workload.Key]int

func replicaSetKey(live *workload.Workload, set workload.ReplicaSetPods) workload.Key {
	return workload.Key{Kind: workload.KindReplicaSet, Namespace: live.Key.Namespace, Name: set.Name}
}

// Baseline records the workloads that have pods on the nodes, but for those whose pods are not meant to come back.
func (d *Drainer) Baseline(from NodeSet) Baseline {
	return takeBaseline(d.cachedView(), from, &d.options)
}

// PodsToMove counts the pods that a drain of the spec would move, and that would come back elsewhere.
func (d *Drainer) PodsToMove(spec Spec) int {
	v := d.cachedView()
	return count(v.objects.Pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && spec.From.has(v.nodeOf(pod)) && (spec.Only == nil || spec.Only(pod)) &&
			v.index.Of(pod) != nil && comesBack(v, pod, d.options.Rules)
	})
}

func takeBaseline(v *view, from NodeSet, options *Options) Baseline {
	baseline := Baseline{}
	for _, w := range v.index.Workloads() {
		if !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return from.has(v.nodeOf(pod)) && comesBack(v, pod, options.Rules) }) {
			continue
		}
		baseline[w.Key] = w.Ready
		for _, set := range v.index.ReplicaSetsApart(w) {
			baseline[replicaSetKey(w, set)] = count(set.Pods, workload.Serving)
		}
		if options.FromFormat1 {
			baseline[w.Key] += count(w.Pods, func(pod *corev1.Pod) bool { return turnedUnreadyDuringRun(pod, options) })
		}
	}
	return baseline
}

func turnedUnreadyDuringRun(pod *corev1.Pod, options *Options) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && !workload.Serving(pod) &&
		pod.CreationTimestamp.Time.Before(options.StartedAt) && readyChangedAt(pod).After(options.StartedAt)
}

// comesBack reports whether a Ready replacement for the pod is to be expected.
func comesBack(v *view, pod *corev1.Pod, rules workload.Rules) bool {
	w := v.index.Of(pod)
	if w.Key.Kind == workload.KindPod || v.index.RunsToCompletion(pod) {
		return false
	}
	verdict := v.index.Decide(pod, rules, assumeFits)
	return !verdict.Lost && (verdict.Method != workload.Wait || w.Declared)
}

// assumeFits puts off the costly question of whether an extra pod fits until one is about to be started.
func assumeFits(*corev1.Pod) bool { return true }

func count[T any](items []T, matches func(T) bool) int {
	total := 0
	for _, item := range items {
		if matches(item) {
			total++
		}
	}
	return total
}

// trueFirst is a comparison for sorting.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
