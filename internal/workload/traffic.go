package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// The health probe of an Azure load balancer, and the Service annotations that change it:
// https://kubernetes-sigs.github.io/cloud-provider-azure/topics/loadbalancer
const (
	defaultProbeSeconds = 5
	defaultProbeCount   = 2

	probeSecondsAnnotation = "service.beta.kubernetes.io/azure-load-balancer-health-probe-interval"
	probeCountAnnotation   = "service.beta.kubernetes.io/azure-load-balancer-health-probe-num-of-probe"
	// These end the annotations for one port, as in service.beta.kubernetes.io/port_443_health-probe_interval.
	portProbeSecondsSuffix = "_health-probe_interval"
	portProbeCountSuffix   = "_health-probe_num-of-probe"
)

// serviceIndex has each namespace's Services that select pods.
type serviceIndex struct {
	all map[string][]*corev1.Service
	// nodeLocal has those whose load balancer sends traffic only to nodes that pass its probe for them.
	nodeLocal map[string][]*corev1.Service
	// scaledUp has each owner's ReplicaSets that want pods.
	scaledUp map[Key][]*appsv1.ReplicaSet
}

func newServiceIndex(objects *cluster.Objects) serviceIndex {
	x := serviceIndex{map[string][]*corev1.Service{}, map[string][]*corev1.Service{}, map[Key][]*appsv1.ReplicaSet{}}
	for _, set := range objects.ReplicaSets {
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil && set.DeletionTimestamp == nil && ptr.Deref(set.Spec.Replicas, 1) > 0 {
			key := Key{Kind: owner.Kind, Namespace: set.Namespace, Name: owner.Name}
			x.scaledUp[key] = append(x.scaledUp[key], set)
		}
	}
	for _, service := range objects.Services {
		if len(service.Spec.Selector) == 0 {
			continue
		}
		x.all[service.Namespace] = append(x.all[service.Namespace], service)
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
			x.nodeLocal[service.Namespace] = append(x.nodeLocal[service.Namespace], service)
		}
	}
	return x
}

// AvailableAfter is how long a pod has to be Ready before it can stand in for another:
// its owner's minReadySeconds or, if that is longer, the time until its load balancers send it traffic.
func (x *Index) AvailableAfter(pod *corev1.Pod) time.Duration {
	var seconds int32
	switch w := x.Of(pod); {
	case w == nil:
	case w.Deployment != nil:
		seconds = w.Deployment.Spec.MinReadySeconds
	case w.statefulSet != nil:
		seconds = w.statefulSet.Spec.MinReadySeconds
	default:
		if set := x.ReplicaSetOf(pod); set != nil {
			seconds = set.Spec.MinReadySeconds
		}
	}
	after := time.Duration(seconds) * time.Second
	for _, service := range x.services.nodeLocal[pod.Namespace] {
		if hasLabels(pod, service.Spec.Selector) {
			after = max(after, probeTime(service))
		}
	}
	return after
}

// probeTime allows one probe more than are needed, as a pod can turn Ready just after one.
// Where the ports' annotations differ, the longest counts.
func probeTime(service *corev1.Service) time.Duration {
	setting := func(annotation, portSuffix string, byDefault int) int {
		value := cmp.Or(probeSetting(service.Annotations[annotation]), byDefault)
		for key, text := range service.Annotations {
			if strings.HasSuffix(key, portSuffix) {
				value = max(value, probeSetting(text))
			}
		}
		return value
	}
	seconds := setting(probeSecondsAnnotation, portProbeSecondsSuffix, defaultProbeSeconds)
	return time.Duration(seconds*(setting(probeCountAnnotation, portProbeCountSuffix, defaultProbeCount)+1)) * time.Second
}

// probeSetting is zero for a value that is no use, as the cloud provider limits a round of probes to two minutes.
func probeSetting(text string) int {
	const limit = 120
	if value, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && value > 0 && value <= limit {
		return value
	}
	return 0
}

// ReplicaSetPods is the part of a workload that one ReplicaSet has.
type ReplicaSetPods struct {
	Name    string
	Desired int
	Pods    []*corev1.Pod
}

// ReplicaSetsApart splits a workload by ReplicaSet if a Service tells them apart, as those of a blue-green
// rollout do. Each then has to stay up by itself. It is nil for a workload whose pods can all stand in for each other.
func (x *Index) ReplicaSetsApart(w *Workload) []ReplicaSetPods {
	if !w.Stateless || len(w.Pods) == 0 {
		return nil
	}
	first, scaledUp := x.ReplicaSetOf(w.Pods[0]), x.services.scaledUp[w.Key]
	if len(scaledUp) < 2 && !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return x.ReplicaSetOf(pod) != first }) {
		return nil
	}
	// One that has no pod at all, as when a quota refuses the replacement, is down and must not be overlooked.
	byReplicaSet := map[*appsv1.ReplicaSet][]*corev1.Pod{}
	for _, set := range scaledUp {
		byReplicaSet[set] = nil
	}
	for _, pod := range w.Pods {
		if set := x.ReplicaSetOf(pod); set != nil {
			byReplicaSet[set] = append(byReplicaSet[set], pod)
		}
	}
	tellsApart := func(service *corev1.Service) bool {
		selected := 0
		for set, pods := range byReplicaSet {
			// Controllers give a ReplicaSet the labels of its pod template.
			if len(pods) == 0 && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(set.Labels)) ||
				slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return hasLabels(pod, service.Spec.Selector) }) {
				selected++
			}
		}
		return selected > 0 && selected < len(byReplicaSet)
	}
	if !slices.ContainsFunc(x.services.all[w.Key.Namespace], tellsApart) {
		return nil
	}
	var sets []ReplicaSetPods
	for set, pods := range byReplicaSet {
		sets = append(sets, ReplicaSetPods{set.Name, int(ptr.Deref(set.Spec.Replicas, 1)), pods})
	}
	slices.SortFunc(sets, func(a, b ReplicaSetPods) int { return strings.Compare(a.Name, b.Name) })
	return sets
}

// addReplicaSetRisk forecasts downtime when the only Ready pod of a ReplicaSet that has its own Service is evicted.
func (x *Index) addReplicaSetRisk(f *Forecast) {
	if f.Down || f.Method != Evict && f.Method != Operator {
		return
	}
	for _, set := range x.ReplicaSetsApart(f.Workload) {
		ready := slices.DeleteFunc(slices.Clone(set.Pods), func(pod *corev1.Pod) bool { return !Serving(pod) })
		if set.Desired > 0 && len(ready) == 1 && slices.Contains(f.Pods, ready[0]) {
			f.Down, f.Reason = true, "a Service selects its ReplicaSet "+set.Name+" alone, which has one Ready pod"
			return
		}
	}
}
