package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// VolumeIndex finds a pod's claims and persistent volumes.
type VolumeIndex struct {
	claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
}

// NewVolumeIndex indexes the claims and volumes of objects.
func NewVolumeIndex(objects *Objects) VolumeIndex {
	x := VolumeIndex{
		claims:  make(map[types.NamespacedName]*corev1.PersistentVolumeClaim, len(objects.Claims)),
		volumes: make(map[string]*corev1.PersistentVolume, len(objects.Volumes)),
	}
	for _, claim := range objects.Claims {
		x.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for _, volume := range objects.Volumes {
		x.volumes[volume.Name] = volume
	}
	return x
}

// Claim finds a claim, or returns nil.
func (x VolumeIndex) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return x.claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// ClaimsOf lists the claims that a pod names. It leaves out generic ephemeral volumes: each replacement gets a new one.
func (x VolumeIndex) ClaimsOf(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			if claim := x.Claim(pod.Namespace, source.ClaimName); claim != nil {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// VolumesOf lists the persistent volumes that are bound to a pod's claims.
func (x VolumeIndex) VolumesOf(pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, claim := range x.ClaimsOf(pod) {
		if volume := x.volumes[claim.Spec.VolumeName]; volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}
