package scheduling

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

func (sim *Simulator) addDaemons(exists []bool) {
	if !slices.Contains(exists, false) {
		return
	}
	for _, pod := range sim.daemonPods() {
		demands := sim.demandsOf(pod)
		for _, at := range sim.filterFor(pod).nodes {
			tooLarge := func(d demand) bool { return d.amount > d.allocatable.total[at] }
			// A DaemonSet that has no node today and would get none here takes no capacity.
			if !exists[at] && (!sim.unscheduled[pod] || !slices.ContainsFunc(demands, tooLarge)) {
				sim.addPod(pod, at, demands)
			}
		}
	}
}

// daemonPods takes each pod's priority from a live pod of the same PriorityClass, as a template has only the name.
func (s *shared) daemonPods() []*corev1.Pod {
	if len(s.daemons) == len(s.objects.DaemonSets) {
		return s.daemons
	}
	priorities := map[string]*int32{}
	scheduled := map[types.NamespacedName]bool{}
	for _, pod := range s.objects.Pods {
		priorities[pod.Spec.PriorityClassName] = pod.Spec.Priority
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
			name := types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}
			scheduled[name] = scheduled[name] || pod.Spec.NodeName != ""
		}
	}
	s.unscheduled = map[*corev1.Pod]bool{}
	for _, set := range s.objects.DaemonSets {
		pod := daemonPod(set)
		pod.Spec.Priority = priorities[pod.Spec.PriorityClassName]
		hasNode, hasPods := scheduled[types.NamespacedName{Namespace: set.Namespace, Name: set.Name}]
		s.daemons, s.unscheduled[pod] = append(s.daemons, pod), hasPods && !hasNode
	}
	return s.daemons
}

// DaemonShortage returns the DaemonSet pods that ask for a resource of which a
// predicted node has too little for them all, or nil. Each is named as its DaemonSet.
func (sim *Simulator) DaemonShortage(node *corev1.Node) *Shortage {
	var shortage Shortage
	for _, p := range sim.next([]*corev1.Node{node}, nil, nil).infos {
		if i := slices.IndexFunc(p.demands, func(d demand) bool { return d.allocatable.free[0] < 0 }); i >= 0 {
			shortage.Pods, shortage.Reason = append(shortage.Pods, p.pod), p.demands[i].allocatable.shortage
		}
	}
	if len(shortage.Pods) == 0 {
		return nil
	}
	return &shortage
}

// DaemonRunsOn reports whether a DaemonSet's controller would start a pod on the node.
func DaemonRunsOn(set *appsv1.DaemonSet, node *corev1.Node) bool {
	return DaemonRefusal(set, node) == ""
}

// FirstDaemonNode returns one of the nodes on which a DaemonSet's controller would start a pod, or nil.
func FirstDaemonNode(set *appsv1.DaemonSet, nodes []*corev1.Node) *corev1.Node {
	pod := daemonPod(set)
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, node := range nodes {
		if refusalBy(node, pod, affinity, nil) == "" {
			return node
		}
	}
	return nil
}

// DaemonRefusal says why a DaemonSet's controller would start no pod on the node, or is empty.
func DaemonRefusal(set *appsv1.DaemonSet, node *corev1.Node) string {
	pod := daemonPod(set)
	return refusalBy(node, pod, nodeaffinity.GetRequiredNodeAffinity(pod), nil)
}

// daemonPod is a DaemonSet's template with what its controller and the API server add.
func daemonPod(set *appsv1.DaemonSet) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Namespace, pod.Name = set.Namespace, set.Name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	pod.Spec.Containers = withPodDefaults(pod.Spec.Containers, pod.Spec.HostNetwork)
	pod.Spec.InitContainers = withPodDefaults(pod.Spec.InitContainers, pod.Spec.HostNetwork)
	pod.Spec.Tolerations = slices.Clip(pod.Spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return pod
}

// withPodDefaults applies the defaults that pods get and templates do not:
// a limit stands in for a missing request, and on the host's network each port is a host port.
func withPodDefaults(containers []corev1.Container, hostNetwork bool) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		c := &containers[i]
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		c.Resources.Requests = requests
		if hostNetwork {
			c.Ports = slices.Clone(c.Ports)
			for j := range c.Ports {
				c.Ports[j].HostPort = c.Ports[j].ContainerPort
			}
		}
	}
	return containers
}
