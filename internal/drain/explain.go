package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// failureReasons are the kubelet's reasons for a container that it cannot start or keep running.
// ContainerCreating is not one: a disk can take minutes to attach.
var failureReasons = []string{
	"CrashLoopBackOff", "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// outOfCrashLoopAfter is how long a container that has crashed must run to count as merely slow to start.
const outOfCrashLoopAfter = time.Minute

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// isFailing reports whether the pod has a pull or configuration error, or is at any point of a crash loop.
func isFailing(pod *corev1.Pod, now time.Time) bool {
	return !workload.Serving(pod) && slices.ContainsFunc(containersOf(pod), func(c corev1.ContainerStatus) bool {
		switch state := c.State; {
		case state.Waiting != nil:
			return slices.Contains(failureReasons, state.Waiting.Reason)
		case state.Running != nil:
			return c.RestartCount > 0 && !c.Ready && now.Sub(state.Running.StartedAt.Time) < outOfCrashLoopAfter
		default:
			// A crash loop can exit with 0. An init container that has finished is Ready.
			return state.Terminated != nil && (state.Terminated.ExitCode != 0 || c.RestartCount > 0 && !c.Ready)
		}
	})
}

func hasRestarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containersOf(pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
}

func isUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && schedulerMessage(pod) != ""
}

// whyNotAvailable explains a replacement that is neither Available nor terminating.
func whyNotAvailable(v *view, pod *corev1.Pod) string {
	switch {
	case v.unreliable[pod.Spec.NodeName]:
		return "pod is on node " + pod.Spec.NodeName + ", which is not Ready or is being scaled down"
	case workload.Serving(pod):
		return fmt.Sprintf("replacement must stay Ready for %s, for its minReadySeconds or its load balancer's probe", v.index.AvailableAfter(pod))
	case pod.Spec.NodeName != "":
		return "replacement is not Ready" + inParentheses(waitingReason(pod))
	}
	message := schedulerMessage(pod)
	// Recent schedulers no longer say which taints.
	if strings.Contains(message, "untolerated taint") {
		if taints := untoleratedTaints(v, pod); len(taints) > 0 {
			message += "; it does not tolerate " + strings.Join(taints, ", ")
		}
	}
	return "replacement is Pending" + inParentheses(message)
}

func untoleratedTaints(v *view, pod *corev1.Pod) []string {
	var taints []string
	for _, node := range v.objects.Nodes {
		for _, taint := range node.Spec.Taints {
			if !Marked(node) && taint.Effect != corev1.TaintEffectPreferNoSchedule && !scheduling.Tolerates(&pod.Spec, taint) {
				taints = append(taints, taint.ToString())
			}
		}
	}
	slices.Sort(taints)
	return slices.Compact(taints)
}

func waitingReason(pod *corev1.Pod) string {
	for _, container := range containersOf(pod) {
		if state := container.State.Waiting; state != nil && state.Reason != "" && state.Reason != "PodInitializing" {
			return state.Reason
		}
	}
	return ""
}

// schedulerMessage is why the scheduler could not place the pod, without its notes on preemption, or is empty.
func schedulerMessage(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			message, _, _ := strings.Cut(condition.Message, " preemption: ")
			return cmp.Or(strings.TrimRight(message, ".,"), condition.Reason)
		}
	}
	return ""
}

// whyTerminating explains a pod that has been told to stop and is still there.
func whyTerminating(v *view, pod *corev1.Pod) string {
	cause := "pod is terminating"
	if node := v.nodeOf(pod); !cluster.NodeReady(node) {
		cause += " on node " + node.Name + ", which is not Ready"
	} else if len(pod.Finalizers) > 0 {
		cause += " with finalizer " + strings.Join(pod.Finalizers, ", ")
	}
	if workload.Stuck(pod, v.now) {
		cause += " (overdue; " + allowFlag(workload.FindingStuckTerminating, workload.Key{Namespace: pod.Namespace, Name: pod.Name}) + " skips it)"
	}
	return cause
}

// creationFailure is why a Deployment's pods are being refused, by a quota or a webhook say, or is empty.
func creationFailure(live *workload.Workload) string {
	if live.Deployment != nil {
		for _, condition := range live.Deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
				return condition.Message
			}
		}
	}
	return ""
}

// whyNotCreated is why a workload's controller cannot create a pod that it wants, or is empty.
// A StatefulSet records that only in an event, so for it a full quota is the one cause that can be named.
func whyNotCreated(v *view, live *workload.Workload) string {
	if live.Deployment != nil || len(live.Pods) >= live.Desired {
		return creationFailure(live)
	}
	for _, quota := range v.objects.ResourceQuotas {
		if quota.Namespace != live.Key.Namespace {
			continue
		}
		for _, name := range []corev1.ResourceName{corev1.ResourcePods, "count/pods", corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory} {
			if hard, limited := quota.Status.Hard[name]; limited && hard.Cmp(quota.Status.Used[name]) <= 0 {
				return fmt.Sprintf("ResourceQuota %s has no %s left", quota.Name, name)
			}
		}
	}
	return ""
}

// ownerKey names the workload of any pod, a DaemonSet's included.
func ownerKey(v *view, pod *corev1.Pod) workload.Key {
	if live := v.index.Of(pod); live != nil {
		return live.Key
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return workload.Key{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	}
	return workload.Key{Kind: workload.KindPod, Namespace: pod.Namespace, Name: pod.Name}
}
