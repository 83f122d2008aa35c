package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// attachedDisk is a volume that only one node can have attached, and the node that has it.
type attachedDisk struct{ volume, node string }

// MovesWith lists the pods that can only move together with this one, itself first. They share
// ReadWriteOnce disks, and no replacement starts until the last of them has left the old node.
func (x *Index) MovesWith(pod *corev1.Pod) []*corev1.Pod {
	group := []*corev1.Pod{pod}
	for i := 0; i < len(group); i++ {
		for _, disk := range x.attachedDisks(group[i]) {
			for _, other := range x.diskUsers[disk] {
				if !slices.Contains(group, other) {
					group = append(group, other)
				}
			}
		}
	}
	return group
}

// readyMovingWith counts the Ready pods that the pod's own workload loses with it.
func (x *Index) readyMovingWith(pod *corev1.Pod) int {
	return len(slices.DeleteFunc(x.MovesWith(pod), func(other *corev1.Pod) bool { return x.Of(other) != x.Of(pod) || !Serving(other) }))
}

func (x *Index) addDiskUsers() {
	x.diskUsers = map[attachedDisk][]*corev1.Pod{}
	for _, w := range x.sorted {
		for _, pod := range w.Pods {
			for _, disk := range x.attachedDisks(pod) {
				x.diskUsers[disk] = append(x.diskUsers[disk], pod)
			}
		}
	}
}

func (x *Index) attachedDisks(pod *corev1.Pod) []attachedDisk {
	if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return nil
	}
	var disks []attachedDisk
	for i := range pod.Spec.Volumes {
		if inline := pod.Spec.Volumes[i].AzureDisk; inline != nil {
			disks = append(disks, attachedDisk{inline.DataDiskURI, pod.Spec.NodeName})
		}
	}
	for _, volume := range x.VolumesOf(pod) {
		if AttachesToOneNode(volume) {
			disks = append(disks, attachedDisk{volume.Name, pod.Spec.NodeName})
		}
	}
	return disks
}

// AttachesToOneNode reports whether a volume is a disk that only one node at a time can have.
func AttachesToOneNode(volume *corev1.PersistentVolume) bool {
	spec := &volume.Spec
	attachable := spec.AzureDisk != nil || spec.ISCSI != nil || spec.CSI != nil && !slices.Contains(fileShareDrivers, spec.CSI.Driver)
	return attachable && !slices.Contains(spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(spec.AccessModes, corev1.ReadOnlyMany)
}
