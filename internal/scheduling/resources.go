package scheduling

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// DiskSlots is the allocatable resource that limits a node's attached Azure disks. A node without it has no limit.
const DiskSlots corev1.ResourceName = "attachable-volumes-azure-disk"

// hostPortPrefix starts the name of a made-up resource of which each node has one.
const hostPortPrefix = "host port "

// allocatable is one resource on each open node.
type allocatable struct {
	// shortage is the reason given when a node has too little of it.
	shortage    string
	free, total []int64
}

// demand is a request, bound to the resource that it is taken from.
type demand struct {
	allocatable *allocatable
	amount      int64
}

func (a *allocatable) freeShare(at int) float64 {
	return float64(a.free[at]) / float64(max(a.total[at], 1))
}

func (sim *Simulator) allocatableOf(name corev1.ResourceName) *allocatable {
	if a := sim.allocatable[name]; a != nil {
		return a
	}
	a := &allocatable{shortage: "too little " + string(name), total: make([]int64, sim.open)}
	var unlisted int64
	switch {
	case name == corev1.ResourcePods:
		a.shortage = "the pod limit"
	case name == DiskSlots:
		a.shortage, unlisted = "no free disk slot", math.MaxInt32
	case strings.HasPrefix(string(name), hostPortPrefix):
		a.shortage, unlisted = string(name)+" in use", 1
	}
	for i, node := range sim.nodes[:sim.open] {
		a.total[i] = unlisted
		if quantity, listed := node.Status.Allocatable[name]; listed {
			a.total[i] = amountOf(name, quantity)
		}
	}
	a.free = slices.Clone(a.total)
	sim.allocatable[name] = a
	return a
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

func (sim *Simulator) cachedRequests(pod *corev1.Pod) []request {
	requests, known := sim.requests[pod]
	if !known {
		requests = sim.requestsOf(pod)
		sim.requests[pod] = requests
	}
	return requests
}

func (sim *Simulator) demandsOf(pod *corev1.Pod) []demand {
	requests := sim.cachedRequests(pod)
	demands := make([]demand, len(requests))
	for i, request := range requests {
		demands[i] = demand{sim.allocatableOf(request.name), request.amount}
	}
	return demands
}

// request is what a pod asks of one resource. Unlike a demand, it can be shared between simulators.
type request struct {
	name   corev1.ResourceName
	amount int64
}

func (sim *Simulator) requestsOf(pod *corev1.Pod) []request {
	resources := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests := append(make([]request, 0, len(resources)+1), request{corev1.ResourcePods, 1})
	for name, quantity := range resources {
		if amount := amountOf(name, quantity); amount > 0 {
			requests = append(requests, request{name, amount})
		}
	}
	if disks := sim.disksOf(pod); disks > 0 {
		requests = append(requests, request{DiskSlots, disks})
	}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort > 0 {
					name := fmt.Sprintf("%s%d/%s", hostPortPrefix, port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP))
					requests = append(requests, request{corev1.ResourceName(name), 1})
				}
			}
		}
	}
	// Resources come from a map, and a reason names the first shortage.
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.name, b.name) })
	return slices.Compact(requests)
}

func (sim *Simulator) disksOf(pod *corev1.Pod) (disks int64) {
	for i := range pod.Spec.Volumes {
		if pod.Spec.Volumes[i].AzureDisk != nil {
			disks++
		}
	}
	for _, volume := range sim.volumes.VolumesOf(pod) {
		if AzureDisk(volume) {
			disks++
		}
	}
	return disks
}

// AzureDisk reports whether a volume is a managed disk, which takes one of its node's disk slots.
func AzureDisk(volume *corev1.PersistentVolume) bool {
	return volume.Spec.AzureDisk != nil || volume.Spec.CSI != nil && volume.Spec.CSI.Driver == "disk.csi.azure.com"
}
