package workload

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HashLabel is the label by which a Deployment's ReplicaSet selects its pods.
const HashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// DetachedAnnotation holds the [HashLabel] of a pod that was detached from its ReplicaSet.
// A label in its place would change the pod's Cilium identity.
const DetachedAnnotation = "aksrotate.io/pod-template-hash"

// Detached reports whether a pod was detached from its ReplicaSet, so that a replacement starts while it serves.
func Detached(pod *corev1.Pod) bool {
	_, saved := pod.Annotations[DetachedAnnotation]
	return saved && metav1.GetControllerOfNoCopy(pod) == nil
}

// ControllerOf is a pod's controller or, for a detached pod, the ReplicaSet that was. Callers must not modify it.
func ControllerOf(pod *corev1.Pod) *metav1.OwnerReference {
	if !Detached(pod) {
		return metav1.GetControllerOfNoCopy(pod)
	}
	at := slices.IndexFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == KindReplicaSet })
	if at < 0 {
		return nil
	}
	return &pod.OwnerReferences[at]
}

// ReplicaSetOf is the ReplicaSet that a pod belongs to or was detached from, or nil.
func (x *Index) ReplicaSetOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	owner := ControllerOf(pod)
	if owner == nil || owner.Kind != KindReplicaSet {
		return nil
	}
	if set := x.surge.replicaSets[objectName{pod.Namespace, owner.Name}]; set != nil && set.UID == owner.UID {
		return set
	}
	return nil
}

// LabelsOnceDetached are the labels that detaching leaves on a pod.
func LabelsOnceDetached(pod *corev1.Pod) map[string]string {
	left := maps.Clone(pod.Labels)
	delete(left, HashLabel)
	return left
}
