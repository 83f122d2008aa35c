package scheduling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// nodeFilter is the open nodes that a pod's selector, tolerations and volumes
// allow, whatever else runs there. Pods that agree in those share one.
type nodeFilter struct {
	key   string
	nodes []int
	// refusals counts the other nodes by cause.
	refusals map[string]int
}

func (sim *Simulator) filterFor(pod *corev1.Pod) *nodeFilter {
	volumes := sim.volumes.VolumesOf(pod)
	os := sim.nodeOS[pod.Spec.NodeName]
	key := os + filterKey(pod, volumes)
	if filter := sim.filters[key]; filter != nil {
		return filter
	}
	filter := &nodeFilter{key: key, refusals: map[string]int{}}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for i, node := range sim.nodes[:sim.open] {
		cause := refusalBy(node, pod, affinity, volumes)
		// The scheduler would allow this, but the pod would never start.
		if other := node.Labels[corev1.LabelOSStable]; cause == "" && os != "" && other != "" && other != os {
			cause = "another operating system"
		}
		if cause != "" {
			filter.refusals[cause]++
		} else {
			filter.nodes = append(filter.nodes, i)
		}
	}
	sim.filters[key] = filter
	return filter
}

func filterKey(pod *corev1.Pod, volumes []*corev1.PersistentVolume) string {
	var key strings.Builder
	if len(pod.Spec.NodeSelector) > 0 {
		fmt.Fprint(&key, pod.Spec.NodeSelector)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		key.WriteString(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.String())
	}
	for _, t := range pod.Spec.Tolerations {
		for _, part := range [...]string{t.Key, string(t.Operator), t.Value, string(t.Effect)} {
			key.WriteString(part)
			key.WriteByte(0)
		}
	}
	for _, volume := range volumes {
		key.WriteString(volume.Spec.NodeAffinity.String())
		key.WriteString(volume.Labels[corev1.LabelTopologyZone])
	}
	return key.String()
}

func refusalBy(node *corev1.Node, pod *corev1.Pod, affinity nodeaffinity.RequiredNodeAffinity, volumes []*corev1.PersistentVolume) string {
	if matches, _ := affinity.Match(node); !matches {
		return "no match for its node selector or affinity"
	}
	if taint, found := untolerated(pod, node); found {
		return "the taint " + taint.ToString()
	}
	for _, volume := range volumes {
		if !Reaches(node, volume) {
			return "no access to its volume's zone"
		}
	}
	return ""
}

// Reaches reports whether a node is where a volume can be attached.
func Reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	// Volumes from before CSI name their zones in a label.
	zones, zone := volume.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelTopologyZone]
	if zones != "" && zone != "" && !slices.Contains(strings.Split(zones, "__"), zone) {
		return false
	}
	return volumehelper.CheckNodeAffinity(volume, node.Labels) == nil
}

// untolerated finds a taint, or a cordon, that keeps the pod off the node.
func untolerated(pod *corev1.Pod, node *corev1.Node) (corev1.Taint, bool) {
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations,
		func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, true)
}

// Tolerates reports whether a pod with this spec tolerates the taint.
func Tolerates(spec *corev1.PodSpec, taint corev1.Taint) bool {
	return schedulinghelper.TolerationsTolerateTaint(logr.Discard(), spec.Tolerations, &taint, true)
}
