package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// VolumesOf lists the persistent volumes bound to the claims that a pod names.
func (x *Index) VolumesOf(pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, claim := range x.claimsOf(pod) {
		if volume := x.volumes[objectName{name: claim.Spec.VolumeName}]; volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// claimsOf leaves out generic ephemeral volumes: each replacement gets a new one.
func (x *Index) claimsOf(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		source := pod.Spec.Volumes[i].PersistentVolumeClaim
		if source == nil {
			continue
		}
		if claim := x.claims[objectName{pod.Namespace, source.ClaimName}]; claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// hasExclusiveVolume reports whether a second pod on another node could not mount all that this one does.
func (x *Index) hasExclusiveVolume(pod *corev1.Pod) bool {
	inlineDisk := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.AzureDisk != nil })
	return inlineDisk || slices.ContainsFunc(x.claimsOf(pod), func(claim *corev1.PersistentVolumeClaim) bool {
		return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOnce) ||
			slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
	})
}
