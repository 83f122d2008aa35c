package drain

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// A put-back waits for --move-timeout, but no less and no more than these.
const (
	shortestPutBackTimeout = time.Minute
	longestPutBackTimeout  = 10 * time.Minute
)

// resumePutBack finishes a put-back that a kill cut short. If its workloads have come up on the new nodes after all, the drain goes on.
func (r *drainRun) resumePutBack(ctx context.Context) error {
	d := r.drainer
	nodes := d.Nodes(r.specs.from)
	at := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Annotations[putBackAnnotation] != "" })
	if at < 0 {
		return nil
	}
	v := d.cachedView()
	var keys []workload.Key
	var stuck []workload.Key
	var result passResult
	for text := range strings.SplitSeq(nodes[at].Annotations[putBackAnnotation], ",") {
		var key workload.Key
		if key.UnmarshalText([]byte(text)) != nil || d.options.Rules.Accepts(workload.FindingBrokenWorkload, key.Namespace, key.Name) {
			continue
		}
		keys = append(keys, key)
		if live := v.index.Get(key); isAtZero(v, live, d.options.Promises[key]) || live != nil && r.specs.holdPodOf(v, live) {
			stuck = append(stuck, key)
			result.waiting.add("an earlier process found that the replacement fails on the new nodes", key.String())
			result.waysOut.add(causeBrokenWorkload, allowFlag(workload.FindingBrokenWorkload, key))
		}
	}
	if len(stuck) > 0 {
		stalled := result.stalled(0)
		stalled.Stuck = stuck
		return r.putBack(ctx, keys, stalled)
	}
	return d.apply(ctx, func(v *view) []request { return restoreMarks(v, r.specs, d.cordonOnly.Load()) })
}

// putBack returns workloads to the drained nodes, and then the error that the drain stops with.
func (r *drainRun) putBack(ctx context.Context, keys []workload.Key, stalled *StalledError) error {
	d := r.drainer
	r.mayHaveLeftovers = true
	b := &putBack{specs: r.specs, keys: keys, evicted: map[types.UID]bool{}, refused: map[workload.Key]string{}}
	failures, retryAt := 0, time.Time{}
	timeout := min(max(d.options.Timeout, shortestPutBackTimeout), longestPutBackTimeout)
	err := d.until(ctx, timeout, func(v *view) (passResult, error) {
		b.cordonOnly = d.cordonOnly.Load() // This may be the first time that this process is denied a taint.
		requests, result := b.next(v)
		if v.before(retryAt) {
			return result, nil
		}
		f, err := b.send(ctx, d, v, requests)
		if f != nil {
			retryAt, failures = v.now.Add(d.timings.backoff(min(failures, 2))), failures+1
			v.before(retryAt)
			result.waiting.add(f.cause, "")
		}
		return result, err
	})
	if unfinished, timedOut := errors.AsType[*StalledError](err); timedOut {
		stalled.Add(unfinished.Waiting...)
	} else if err != nil {
		return err
	}
	stalled.PutBack = b.returned
	v := d.cachedView()
	for _, key := range keys {
		switch cause, live := b.refused[key], v.index.Get(key); {
		case live == nil || slices.Contains(b.returned, key):
		case live.Ready > 0 && !isAtZero(v, live, d.options.Promises[key]):
			stalled.Add(key.String() + " is Ready, though not on the old nodes")
		case cause != "":
			stalled.Add(key.String() + " cannot be put back, because " + cause + "; to do it by hand: " + putBackCommand(v, key))
		}
	}
	return stalled
}

// putBack is the state of one put-back. Each step follows from the cluster, so another process can take over.
type putBack struct {
	specs      specs
	keys       []workload.Key
	cordonOnly bool
	evicted    map[types.UID]bool
	// refused has the reason for each workload that cannot be put back.
	refused map[workload.Key]string
	// returned lists the workloads that have a pod on the drained nodes again.
	returned []workload.Key
}

// next returns the requests of the first step that the cluster does not show yet:
// record the put-back, close the new nodes, open the old ones, evict the replacements, and restore the marks.
func (b *putBack) next(v *view) ([]request, passResult) {
	var result passResult
	old := NodeSet(func(node *corev1.Node) bool { return b.specs.from(node) && canTakePodsBack(node) }).of(v.objects.Nodes)
	var misplaced []*corev1.Pod
	unscheduled := false
	b.returned = nil
	for _, key := range b.keys {
		if live := v.index.Get(key); live != nil {
			b.refuse(v, live, whyNoPutBack(v, old, slices.DeleteFunc(b.misplacedPods(v, live), b.wasEvicted)))
		}
	}
	for _, key := range b.keys {
		live := v.index.Get(key)
		if live == nil || live.Desired == 0 && live.Declared || b.refused[key] != "" {
			continue
		}
		pods := b.misplacedPods(v, live)
		if b.specs.holdPodOf(v, live) {
			b.returned = append(b.returned, key)
		}
		failsThereToo := slices.ContainsFunc(live.Pods, func(pod *corev1.Pod) bool { return b.specs.from(v.nodeOf(pod)) && isFailing(pod, v.now) })
		if len(pods) == 0 && (failsThereToo || !isAtZero(v, live, workload.Promise{Down: true})) {
			continue
		}
		result.outstanding++
		result.waiting.add("workload is being put back on the old nodes", key.String())
		misplaced = append(misplaced, pods...)
		unscheduled = unscheduled || awaitsScheduling(live)
	}
	if len(misplaced) == 0 && !unscheduled {
		requests := restoreMarks(v, b.specs, b.cordonOnly)
		result.done = result.outstanding == 0 && len(requests) == 0
		return requests, result
	}
	result.lingering = 1
	return b.redirect(v, old, misplaced), result
}

// refuse gives up on a workload if there is a cause, and so on those that share a disk with it: they could not start without it.
func (b *putBack) refuse(v *view, live *workload.Workload, cause string) {
	if cause == "" || b.refused[live.Key] != "" {
		return
	}
	b.refused[live.Key] = cause
	for _, key := range b.keys {
		if other := v.index.Get(key); other != nil && overlap(disksOf(v, live.Pods...), disksOf(v, other.Pods...)) {
			b.refuse(v, other, "it shares a disk with "+live.Key.String())
		}
	}
}

// redirect makes the old nodes the only ones that are open to the pods, and then evicts them.
func (b *putBack) redirect(v *view, old []*corev1.Node, misplaced []*corev1.Pod) []request {
	record := func(node *corev1.Node) { node.Annotations[putBackAnnotation] = joinKeys(b.keys, ",") }
	if requests := nodeRequests(old, record); len(requests) > 0 {
		return requests
	}
	failedOn := NodeSet(func(node *corev1.Node) bool {
		return b.specs.notFrom(node) && !isBeingDrained(node) && (b.specs.to(node) || slices.ContainsFunc(misplaced, func(pod *corev1.Pod) bool {
			return cluster.PoolOf(v.nodeOf(pod)) == cluster.PoolOf(node)
		}))
	})
	if requests := nodeRequests(failedOn.of(v.objects.Nodes), closeBriefly(b.cordonOnly)); len(requests) > 0 {
		return requests
	}
	// The cordon's annotation stays, to say which nodes get their cordon back.
	open := func(node *corev1.Node) {
		removeTaints(node)
		node.Spec.Unschedulable = false
	}
	if requests := nodeRequests(b.nodesToOpen(v, old), open); len(requests) > 0 {
		return requests
	}
	var requests []request
	for _, pod := range slices.DeleteFunc(misplaced, b.wasEvicted) {
		requests = append(requests, evictionRequest(pod))
	}
	return requests
}

// nodesToOpen is all the old nodes, unless pods that share a disk have to land on the same one.
func (b *putBack) nodesToOpen(v *view, old []*corev1.Node) []*corev1.Node {
	seen := map[string]bool{}
	for _, pod := range b.pods(v) {
		for _, volume := range v.index.VolumesOf(pod) {
			if pod.DeletionTimestamp != nil || !slices.Contains(disksOf(v, pod), volume.Name) {
				continue
			}
			if at := slices.IndexFunc(old, func(node *corev1.Node) bool { return scheduling.Reaches(node, volume) }); at >= 0 && seen[volume.Name] {
				return old[at : at+1]
			}
			seen[volume.Name] = true
		}
	}
	if opened := slices.DeleteFunc(slices.Clone(old), isClosedToPods); len(opened) > 0 && len(b.evicted) > 0 {
		return opened // The choice was made before the evictions, when all the pods could be seen.
	}
	return old
}

func isClosedToPods(node *corev1.Node) bool {
	return node.Spec.Unschedulable || hasTaint(node, corev1.TaintEffectNoSchedule)
}

func (b *putBack) pods(v *view) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, key := range b.keys {
		if live := v.index.Get(key); live != nil {
			pods = append(pods, live.Pods...)
		}
	}
	return pods
}

func (b *putBack) wasEvicted(pod *corev1.Pod) bool { return b.evicted[pod.UID] }

// misplacedPods lists the workload's pods that have to leave the other nodes.
func (b *putBack) misplacedPods(v *view, live *workload.Workload) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(live.Pods), func(pod *corev1.Pod) bool {
		node := v.nodeOf(pod)
		if pod.DeletionTimestamp != nil || node == nil || b.specs.from(node) {
			return true
		}
		if workload.Serving(pod) {
			// It goes too if it holds a disk that an unready pod needs.
			return !slices.ContainsFunc(b.pods(v), func(other *corev1.Pod) bool {
				return !workload.Serving(other) && other.DeletionTimestamp == nil && overlap(disksOf(v, pod), disksOf(v, other))
			})
		}
		// A replacement that has just landed on a third pool may well come up there.
		return len(b.evicted) > 0 && !b.specs.to(node) && !isClosedBriefly(node) && !isFailing(pod, v.now)
	})
}

// awaitsScheduling reports whether the workload has a pod without a node, or is about to create one.
func awaitsScheduling(live *workload.Workload) bool {
	return count(live.Pods, isScheduled) < max(live.Desired, 1)
}

// isScheduled reports whether the pod has a node and is not terminating.
func isScheduled(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil
}

func canTakePodsBack(node *corev1.Node) bool {
	return cluster.NodeReady(node) && (!node.Spec.Unschedulable || isCordonedByUs(node))
}

// whyNoPutBack is empty if the pods can be evicted and have somewhere to go.
func whyNoPutBack(v *view, old []*corev1.Node, pods []*corev1.Pod) string {
	if len(old) == 0 {
		return "no old node is left"
	}
	for _, pod := range pods {
		if pdb := disruptedPDB(v, pod); pdb != nil && pdb.Status.DisruptionsAllowed <= 0 {
			return "PDB " + nameOf(pdb) + " allows no eviction of pod " + pod.Name
		}
		if workload.ToleratesAll(pod) {
			return "pod " + pod.Name + " tolerates every taint"
		}
	}
	return ""
}

// send returns the last failure that may pass.
func (b *putBack) send(ctx context.Context, d *Drainer, v *view, requests []request) (last *failure, err error) {
	for _, r := range requests {
		pod, isPod := r.object.(*corev1.Pod)
		if isPod && b.refused[v.index.Of(pod).Key] != "" {
			continue
		}
		err := d.send(ctx, r)
		if err == nil {
			if r.verb == verbEvict {
				b.evicted[r.object.GetUID()] = true
			}
			continue
		}
		if last = classify(err); last == nil {
			return nil, err
		}
		if isPod && last.isRefusal() {
			b.refuse(v, v.index.Of(pod), "its "+last.cause)
		}
	}
	return last, nil
}

// restoreMarks returns the patches that end a put-back: the drained nodes are closed again, and the others open.
func restoreMarks(v *view, ss specs, cordonOnly bool) []request {
	requests := nodeRequests(NodeSet(ss.notFrom).of(v.objects.Nodes), reopen)
	for _, node := range NodeSet(ss.from).of(v.objects.Nodes) {
		if node.Annotations[putBackAnnotation] == "" {
			continue
		}
		// An operator would answer the cordon by moving its pod to the new nodes again.
		operated := slices.ContainsFunc(v.objects.Pods, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == node.Name && v.index.Of(pod) != nil && v.index.Of(pod).Operated
		})
		requests = append(requests, nodeRequests([]*corev1.Node{node}, func(edited *corev1.Node) {
			delete(edited.Annotations, putBackAnnotation)
			switch {
			case operated && !edited.Spec.Unschedulable:
				uncordon(edited)
			case isCordonedByUs(edited):
				cordon(edited)
			}
			if !operated || !cordonOnly {
				closeForDrain(cordonOnly)(edited)
			}
		})...)
	}
	return requests
}
