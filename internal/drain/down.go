package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Down is a workload of the run that had a Ready pod, wants one, and has none.
type Down struct {
	Workload workload.Key
	// Since is zero when neither a pod nor this process can tell.
	Since time.Time
	Cause string
	// Fix is the command to type.
	Fix string
}

// The fixes that are commands of ours.
const (
	FixResume   = "aksrotate resume"
	FixRollback = "aksrotate rollback"
)

// FindDown lists the workloads of a run that are down, in key order. It needs no watch and no lock.
func FindDown(objects *cluster.Objects, promises workload.Promises, baselines ...Baseline) []Down {
	meter := newDowntimeMeter(promises, time.Time{})
	for _, baseline := range baselines {
		meter.watch(baseline)
	}
	return meter.down(viewOf(objects))
}

// Down lists the workloads that were down when the cluster was last seen. It also works after [Drainer.Close].
func (d *Drainer) Down() []Down { return d.downtime.down(d.cachedView()) }

// TakeDowntime returns how long each workload has been without a Ready pod since the last call, outages that still last included.
func (d *Drainer) TakeDowntime() map[workload.Key]time.Duration {
	d.downtime.observe(d.cachedView())
	return d.downtime.take()
}

// isAtZero reports whether the workload, or a ReplicaSet that the plan said would go down, has no Ready pod.
func isAtZero(v *view, live *workload.Workload, promise workload.Promise) bool {
	if live == nil || live.Key.Kind == workload.KindPod || live.Desired == 0 && (live.Declared || len(live.Pods) == 0) ||
		len(live.Pods) > 0 && v.index.RunsToCompletion(live.Pods[0]) {
		return false
	}
	return live.Ready == 0 || promise.Down && slices.ContainsFunc(v.index.ReplicaSetsApart(live), func(set workload.ReplicaSetPods) bool {
		return set.Desired > 0 && !slices.ContainsFunc(set.Pods, workload.Serving)
	})
}

func findOneDown(v *view, key workload.Key, promise workload.Promise) (down Down, isDown bool) {
	live := v.index.Get(key)
	if !isAtZero(v, live, promise) {
		return down, false
	}
	down = Down{Workload: key, Since: unreadySince(live), Cause: "no replacement has been created" + inParentheses(whyNotCreated(v, live)), Fix: FixResume}
	at := slices.IndexFunc(live.Pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !workload.Serving(pod) })
	switch {
	case at < 0:
	case v.nodeOf(live.Pods[at]) != nil && isBeingDrained(v.nodeOf(live.Pods[at])):
		down.Cause = "its pod on an old node is not Ready" + inParentheses(waitingReason(live.Pods[at]))
		down.Fix = fmt.Sprintf("kubectl describe pod -n %s %s", key.Namespace, live.Pods[at].Name)
	case promise.Pending:
		down.Cause = "it stays Pending until a later step, as the plan said"
	default:
		down.Cause, down.Fix = whyNotAvailable(v, live.Pods[at]), fixFor(v, live)
	}
	down.Cause = oneLine(down.Cause)
	return down, true
}

// fixFor is a rollback, unless that would be refused the same eviction as a put-back.
func fixFor(v *view, live *workload.Workload) string {
	unready := slices.DeleteFunc(slices.Clone(live.Pods), workload.Serving)
	if old := oldNodes(v); len(old) > 0 && whyNoPutBack(v, old, unready) != "" {
		return putBackCommand(v, live.Key)
	}
	return FixRollback
}

func oldNodes(v *view) []*corev1.Node {
	return NodeSet(func(node *corev1.Node) bool { return isBeingDrained(node) && canTakePodsBack(node) }).of(v.objects.Nodes)
}

// putBackCommand deletes the pods, which no PDB prevents. That is for the user to decide, so the drain never does it.
func putBackCommand(v *view, key workload.Key) string {
	old, live := oldNodes(v), v.index.Get(key)
	if len(old) == 0 || live == nil {
		return FixRollback
	}
	var pods, pools, commands []string
	for _, pod := range live.Pods {
		if node := v.nodeOf(pod); node != nil && !isBeingDrained(node) && !workload.Serving(pod) && pod.DeletionTimestamp == nil {
			pools = append(pools, cluster.PoolOf(node))
			for _, together := range v.index.MovesWith(pod) {
				pods = append(pods, together.Name)
			}
		}
	}
	slices.Sort(pods)
	failedOn := NodeSet(func(node *corev1.Node) bool {
		return slices.Contains(pools, cluster.PoolOf(node)) && !isBeingDrained(node) && canTakePodsBack(node)
	}).of(v.objects.Nodes)
	add := func(format string, nodes []*corev1.Node) {
		names := make([]string, len(nodes))
		for i, node := range nodes {
			names[i] = node.Name
		}
		if len(names) > 0 {
			commands = append(commands, fmt.Sprintf(format, strings.Join(names, " ")))
		}
	}
	add("kubectl cordon %s", failedOn)
	add("kubectl taint nodes %s "+cluster.DrainTaint+"-", NodeSet(func(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOwnTaint) }).of(old))
	add("kubectl uncordon %s", old)
	if len(pods) > 0 {
		commands = append(commands, "kubectl delete pod -n "+key.Namespace+" "+strings.Join(slices.Compact(pods), " "))
	}
	return strings.Join(commands, " && ")
}

// unreadySince estimates from the pods' timestamps when the workload lost its last Ready pod.
func unreadySince(live *workload.Workload) time.Time {
	var times []time.Time
	for _, pod := range live.Pods {
		switch {
		case workload.Serving(pod):
		case pod.DeletionTimestamp != nil:
			times = append(times, pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second))
		case pod.Status.Phase == corev1.PodPending:
			times = append(times, pod.CreationTimestamp.Time)
		default:
			times = append(times, readyChangedAt(pod))
		}
	}
	switch {
	case len(times) == 0:
		return time.Time{}
	case live.Desired <= 1:
		return slices.MinFunc(times, time.Time.Compare)
	default:
		return slices.MaxFunc(times, time.Time.Compare)
	}
}
