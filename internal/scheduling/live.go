package scheduling

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// LiveNodes returns the snapshot's nodes with the disk slots of their sizes, which Kubernetes keeps in CSINode objects.
func LiveNodes(snapshot *cluster.Snapshot) []*corev1.Node {
	nodes := slices.Clone(snapshot.Objects.Nodes)
	if !slices.ContainsFunc(snapshot.Objects.Volumes, AzureDisk) {
		return nodes
	}
	for i, node := range nodes {
		if size, _ := snapshot.Size(node.Labels[corev1.LabelInstanceTypeStable]); size.MaxDataDisks > 0 {
			nodes[i] = new(*node)
			nodes[i].Status.Allocatable = corev1.ResourceList{DiskSlots: *resource.NewQuantity(int64(size.MaxDataDisks), resource.DecimalSI)}
			maps.Copy(nodes[i].Status.Allocatable, node.Status.Allocatable)
		}
	}
	return nodes
}

// Uncordoned returns the nodes as they are once a run's own taints and cordons are gone.
func Uncordoned(nodes []*corev1.Node) []*corev1.Node {
	changed := make([]*corev1.Node, len(nodes))
	for i, node := range nodes {
		_, ours := node.Annotations[cluster.CordonAnnotation]
		changed[i] = new(*node)
		changed[i].Spec.Unschedulable = node.Spec.Unschedulable && !ours
		changed[i].Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
			return strings.HasPrefix(t.Key, cluster.OwnPrefix) || ours && t.Key == corev1.TaintNodeUnschedulable
		})
	}
	return changed
}
