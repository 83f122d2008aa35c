package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// RollingOut reports whether the workload's controller is replacing or removing pods of its own accord.
// An eviction meanwhile could take the very pod that it means to keep.
func (w *Workload) RollingOut() bool {
	scalingDown := w.Ready-w.Detached > w.Desired
	switch deployment := w.Deployment; {
	case deployment != nil:
		stalled := slices.ContainsFunc(deployment.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse
		})
		return !deployment.Spec.Paused && !stalled && (scalingDown || rollingOut(deployment))
	case w.statefulSet != nil:
		return scalingDown || w.statefulSetRollingOut()
	default:
		return w.Declared && scalingDown
	}
}

func rollingOut(deployment *appsv1.Deployment) bool {
	return deployment.Status.ObservedGeneration < deployment.Generation ||
		deployment.Status.UpdatedReplicas < deployment.Status.Replicas
}

// statefulSetRollingOut goes by the pods: after a rollout is undone, the status has a single revision while they still have two.
func (w *Workload) statefulSetRollingOut() bool {
	set := w.statefulSet
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return false
	}
	partition := 0
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil {
		partition = int(ptr.Deref(update.Partition, 0))
	}
	outdated := 0
	for _, pod := range w.Pods {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
			outdated++
		}
	}
	return set.Status.ObservedGeneration < set.Generation || outdated > partition
}
