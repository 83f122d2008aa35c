package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

const (
	gpu = corev1.ResourceName("nvidia.com/gpu")

	mebibyte = 1 << 20
	gibibyte = 1 << 30
	// usableMemory is the share of a VM's memory that its OS reports, where no live node tells.
	usableMemory = 0.97
)

// nodeOfSameSize finds a live node with the same allocatable, whose figures beat any formula.
func (t NodeTemplate) nodeOfSameSize(sizeName string) *corev1.Node {
	for _, p := range slices.Concat([]pool.Pool{t.examplePool}, t.snapshot.Pools) {
		if strings.EqualFold(p.VMSize(), sizeName) && t.snapshot.Cluster.Network.MaxPods(p) == t.snapshot.Cluster.Network.MaxPods(t.Pool) && p.IsWindows() == t.Pool.IsWindows() {
			if nodes := cluster.InPool(t.snapshot.Objects.Nodes, p.Name); len(nodes) > 0 {
				return nodes[0]
			}
		}
	}
	return nil
}

// Sized reports whether the nodes' CPU and memory are known.
func (t NodeTemplate) Sized() bool {
	for name := range t.Pool.Sizes() {
		if _, known := t.snapshot.Size(name); !known && t.nodeOfSameSize(name) == nil {
			return false
		}
	}
	return true
}

func (t NodeTemplate) allocatable(sizeName string) corev1.ResourceList {
	list := corev1.ResourceList{}
	set := func(name corev1.ResourceName, value int64) {
		list[name] = *resource.NewQuantity(value, resource.BinarySI)
	}
	// Device plugins run on the new nodes as they did on the old.
	if t.related {
		maps.Copy(list, t.example.Status.Allocatable)
	}
	oldSize, _ := t.snapshot.Size(t.examplePool.VMSize())
	size, known := t.snapshot.Size(sizeName)
	if nodeOfSameSize := t.nodeOfSameSize(sizeName); nodeOfSameSize != nil {
		list[corev1.ResourceCPU], list[corev1.ResourceMemory] = *nodeOfSameSize.Status.Allocatable.Cpu(), *nodeOfSameSize.Status.Allocatable.Memory()
	} else if known {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(allocatableCPU(size.VCPUs), resource.DecimalSI)
		set(corev1.ResourceMemory, t.allocatableMemory(size, oldSize))
	}
	set(corev1.ResourcePods, int64(t.snapshot.Cluster.Network.MaxPods(t.Pool)))
	if size.MaxDataDisks > 0 {
		set(DiskSlots, int64(size.MaxDataDisks))
	}
	// Time slicing advertises each GPU several times.
	if advertised := list[gpu]; known && oldSize.GPUs > 0 && !advertised.IsZero() {
		set(gpu, advertised.Value()*int64(size.GPUs)/int64(oldSize.GPUs))
	} else if known {
		set(gpu, int64(size.GPUs))
	}
	oldDisk, newDisk := int64(t.examplePool.Properties.Int(pool.OSDiskSize)), int64(t.Pool.Properties.Int(pool.OSDiskSize))
	if storage, listed := list[corev1.ResourceEphemeralStorage]; !listed {
		set(corev1.ResourceEphemeralStorage, cmp.Or(newDisk, 128)*gibibyte*85/100)
	} else if oldDisk > 0 && newDisk > 0 {
		set(corev1.ResourceEphemeralStorage, storage.Value()*newDisk/oldDisk)
	}
	return list
}

// allocatableCPU is in millicores. It and allocatableMemory follow learn.microsoft.com/azure/aks/node-resource-reservations.
func allocatableCPU(vCPUs int) int64 {
	reserved := 100 + 10*vCPUs
	if vCPUs < 4 {
		reserved = min(20+40*vCPUs, 120)
	}
	return int64(1000*vCPUs - reserved)
}

func (t NodeTemplate) allocatableMemory(size, oldSize cluster.Size) int64 {
	usable := usableMemory
	if capacity := t.example.Status.Capacity.Memory().Value(); capacity > 0 && oldSize.MemoryGB > 0 {
		usable = min(max(float64(capacity)/(oldSize.MemoryGB*gibibyte), 0.9), 1)
	}
	total := size.MemoryGB * gibibyte * usable
	reserved := min(float64(20*t.snapshot.Cluster.Network.MaxPods(t.Pool)+50)*mebibyte, total/4) + 100*mebibyte
	if minor := cluster.MinorVersion(t.Pool.Version()); minor > 0 && minor < 29 {
		reserved = 750 * mebibyte
		from := 0.0
		for _, tier := range []struct{ upTo, share float64 }{{4, 0.25}, {8, 0.2}, {16, 0.1}, {128, 0.06}, {size.MemoryGB, 0.02}} {
			reserved += max(min(size.MemoryGB, tier.upTo)-from, 0) * gibibyte * tier.share
			from = tier.upTo
		}
	}
	if t.Pool.IsWindows() {
		reserved += 2 * gibibyte
	}
	return int64(max(total-reserved, 0))
}
