package workload

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// Webhook is a fail-closed admission webhook, served from inside the cluster,
// without which pods cannot be created or evicted.
type Webhook struct {
	Name string
	// Backends are the workloads whose pods its Service selects.
	Backends []*Workload

	namespaceSelector, objectSelector labels.Selector
}

// Ready counts the Ready pods of the webhook's backends.
func (h *Webhook) Ready() int {
	ready := 0
	for _, backend := range h.Backends {
		ready += backend.Ready
	}
	return ready
}

// Webhooks lists the fail-closed pod webhooks that have backend pods.
func (x *Index) Webhooks() []*Webhook { return x.webhooks }

// Intercepts reports whether a replacement for the pod must be admitted by the webhook.
// Match conditions are taken to hold, which at worst makes a pod wait.
func (x *Index) Intercepts(hook *Webhook, pod *corev1.Pod) bool {
	return hook.namespaceSelector.Matches(x.namespaceLabels(pod)) && hook.objectSelector.Matches(labels.Set(pod.Labels))
}

// deadlockedWebhook finds a webhook that would refuse the pod's replacement because the pod is its only backend.
func (x *Index) deadlockedWebhook(pod *corev1.Pod) *Webhook {
	w := x.Of(pod)
	for _, hook := range x.webhooks {
		if w.Desired <= 1 && len(hook.Backends) == 1 && hook.Backends[0] == w && x.Intercepts(hook, pod) {
			return hook
		}
	}
	return nil
}

func (x *Index) addWebhooks(objects *cluster.Objects) {
	services := byObjectName(objects.Services)
	for _, configuration := range objects.ValidatingWebhooks {
		for _, hook := range configuration.Webhooks {
			x.addWebhook(hook, services)
		}
	}
	for _, configuration := range objects.MutatingWebhooks {
		for _, hook := range configuration.Webhooks {
			x.addWebhook(admissionv1.ValidatingWebhook{
				Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
				NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
			}, services)
		}
	}
}

func (x *Index) addWebhook(spec admissionv1.ValidatingWebhook, services map[objectName]*corev1.Service) {
	reference := spec.ClientConfig.Service
	if reference == nil || ptr.Deref(spec.FailurePolicy, admissionv1.Fail) != admissionv1.Fail ||
		!slices.ContainsFunc(spec.Rules, interceptsPods) {
		return
	}
	service := services[objectName{reference.Namespace, reference.Name}]
	if service == nil || len(service.Spec.Selector) == 0 {
		return
	}
	hook := &Webhook{
		Name:              spec.Name,
		namespaceSelector: webhookSelector(spec.NamespaceSelector), objectSelector: webhookSelector(spec.ObjectSelector),
	}
	selected := func(pod *corev1.Pod) bool { return hasLabels(pod, service.Spec.Selector) }
	for _, w := range x.sorted {
		if w.Key.Namespace == service.Namespace && slices.ContainsFunc(w.Pods, selected) {
			hook.Backends = append(hook.Backends, w)
		}
	}
	if len(hook.Backends) > 0 {
		x.webhooks = append(x.webhooks, hook)
	}
}

func interceptsPods(rule admissionv1.RuleWithOperations) bool {
	return namesAny(rule.Operations, admissionv1.OperationAll, admissionv1.Create) &&
		namesAny(rule.APIGroups, "*", "") &&
		namesAny(rule.Resources, "*", "*/*", "pods", "pods/*", "pods/binding", "pods/eviction")
}

func namesAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

// webhookSelector treats a missing selector as the API server does: it matches everything.
func webhookSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if selector == nil || err != nil {
		return labels.Everything()
	}
	return parsed
}
