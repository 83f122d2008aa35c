package workload

import (
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

type indexedQuota struct {
	*corev1.ResourceQuota
	// lasting is the usage once the detached and terminating pods are gone, and their replacements exist.
	// The quota's status will not do for that, as it goes up and down during a drain.
	lasting func() corev1.ResourceList
}

func (x *Index) addQuotas(objects *cluster.Objects) {
	x.quotas = map[string][]indexedQuota{}
	byNamespace := sync.OnceValue(func() map[string][]*corev1.Pod {
		pods := map[string][]*corev1.Pod{}
		for _, pod := range objects.Pods {
			pods[pod.Namespace] = append(pods[pod.Namespace], pod)
		}
		return pods
	})
	for _, quota := range objects.ResourceQuotas {
		lasting := sync.OnceValue(func() corev1.ResourceList { return x.lastingUsage(quota, byNamespace()[quota.Namespace]) })
		x.quotas[quota.Namespace] = append(x.quotas[quota.Namespace], indexedQuota{quota, lasting})
	}
}

func (x *Index) lastingUsage(quota *corev1.ResourceQuota, pods []*corev1.Pod) corev1.ResourceList {
	used := corev1.ResourceList{}
	add := func(pod *corev1.Pod) {
		if !quotaCovers(quota, pod) {
			return
		}
		for name, amount := range QuotaUsage(pod) {
			if total := used[name]; x.Select(pod) != Finished || name == podCount {
				total.Add(amount)
				used[name] = total
			}
		}
	}
	staying := map[*Workload]int{}
	for _, pod := range pods {
		w := x.Of(pod)
		count := staying[w]
		if pod.DeletionTimestamp == nil && !Detached(pod) {
			add(pod)
			count++
		}
		staying[w] = count
	}
	for w, count := range staying {
		for ; w != nil && count < w.Desired; count++ {
			add(w.Pods[0])
		}
	}
	return used
}

// podCount differs from pods in that it counts finished ones too.
const podCount corev1.ResourceName = "count/pods"

// QuotaUsage is what a pod takes from a ResourceQuota, under each name that a quota can give it.
func QuotaUsage(pod *corev1.Pod) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{corev1.ResourcePods: one, podCount: one}
	for name, quantity := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = quantity, quantity
	}
	for name, quantity := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		usage["limits."+name] = quantity
	}
	return usage
}

// QuotaHeadroom is how many more copies of a pod its namespace's ResourceQuotas admit now.
// With no quota in the way, or none that may be read, it is [math.MaxInt32].
func (x *Index) QuotaHeadroom(pod *corev1.Pod) int {
	copies := math.MaxInt32
	for _, quota := range x.quotas[pod.Namespace] {
		copies = min(copies, headroom(quota.ResourceQuota, quota.Status.Used, pod))
	}
	return copies
}

// fullQuota names a ResourceQuota that admits no copy of the pod even once the detached pods are gone, or is empty.
func (x *Index) fullQuota(pod *corev1.Pod) (name string) {
	for _, quota := range x.quotas[pod.Namespace] {
		if headroom(quota.ResourceQuota, quota.lasting(), pod) == 0 && (name == "" || quota.Name < name) {
			name = quota.Name
		}
	}
	return name
}

// OverQuota reports whether a quota is so far exceeded that it would refuse a copy of the pod even once the pod is gone.
func OverQuota(quota *corev1.ResourceQuota, pod *corev1.Pod) bool {
	for name, each := range QuotaUsage(pod) {
		if hard, limited := quota.Status.Hard[name]; limited && each.Sign() > 0 && hard.Cmp(quota.Status.Used[name]) < 0 {
			return quotaCovers(quota, pod)
		}
	}
	return false
}

func headroom(quota *corev1.ResourceQuota, used corev1.ResourceList, pod *corev1.Pod) int {
	copies := float64(math.MaxInt32)
	if !quotaCovers(quota, pod) {
		return int(copies)
	}
	for name, each := range QuotaUsage(pod) {
		free, limited := quota.Spec.Hard[name]
		if !limited || each.Sign() <= 0 {
			continue
		}
		free = free.DeepCopy()
		free.Sub(used[name])
		// Thousandths would overflow for large amounts of memory or storage.
		const rounding = 1e-9
		copies = min(copies, free.AsApproximateFloat64()/each.AsApproximateFloat64()+rounding)
	}
	return int(max(copies, 0))
}

func quotaCovers(quota *corev1.ResourceQuota, pod *corev1.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if selector := quota.Spec.ScopeSelector; selector != nil {
		scopes = append(scopes, selector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(scope, pod) })
}

// inScope is false for the rare scopes that it does not know. The ReplicaSet then reports the refusal.
func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		usage := QuotaUsage(pod)
		return (usage.Cpu().IsZero() && usage.Memory().IsZero()) == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		if scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpNotIn {
			return slices.Contains(scope.Values, class) == (scope.Operator == corev1.ScopeSelectorOpIn)
		}
		return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
	default:
		return false
	}
}
