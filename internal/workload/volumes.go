package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// hasExclusiveVolume reports whether a second pod on another node could not mount all that this one does.
func (x *Index) hasExclusiveVolume(pod *corev1.Pod) bool {
	inlineDisk := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.AzureDisk != nil })
	return inlineDisk || slices.ContainsFunc(x.ClaimsOf(pod), func(claim *corev1.PersistentVolumeClaim) bool {
		return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOnce) ||
			slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
	})
}
