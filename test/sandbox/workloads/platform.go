package workloads

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PlatformNodes is the node count that Platform is meant for.
const PlatformNodes = 3

// Platform returns 60 workloads in the shape that common add-ons and a demo shop have with default
// settings. Most have one replica. Seven of those cannot run twice, and so are down during any drain:
// three Deployments with the Recreate strategy, and four StatefulSets. Eleven keep data in an emptyDir.
func Platform() []runtime.Object {
	const system = metav1.NamespaceSystem
	addOn := []Tweak{Tolerate("CriticalAddonsOnly"), Label("kubernetes.azure.com/managedby", "aks")}
	objects := []runtime.Object{
		Deployment(system, "coredns", 2, addOn...), MinAvailable(system, "coredns", "1"),
		Deployment(system, "metrics-server", 2, addOn...), MinAvailable(system, "metrics-server", "1"),
		Deployment(system, "konnectivity-agent", 2, addOn...), MinAvailable(system, "konnectivity-agent", "1"),
		DaemonSet(system, "kube-proxy"),
		DaemonSet("monitoring", "node-exporter"),

		Deployment("ingress-nginx", "controller", 2), MinAvailable("ingress-nginx", "controller", "1"),
		Deployment("gatekeeper", "controller-manager", 3), MinAvailable("gatekeeper", "controller-manager", "1"),
		Deployment("shop", "frontend", 3), MaxUnavailable("shop", "frontend", "1"),
		Deployment("shop", "checkout", 2),
		StatefulSet("messaging", "nats", 3), MaxUnavailable("messaging", "nats", "1"),

		recreate(Deployment("external-dns", "external-dns", 1)),
		recreate(Deployment("flux-system", "source-controller", 1, EmptyDir())),
		recreate(Deployment("velero", "velero", 1, EmptyDir())),
		StatefulSet("argocd", "application-controller", 1, EmptyDir()),
		StatefulSet("monitoring", "alertmanager", 1, EmptyDir()),
		StatefulSet("monitoring", "prometheus", 1, EmptyDir()),
	}
	objects = append(objects, WithDisks(StatefulSet("shop", "postgres", 1))...)
	singletons := func(namespace, names string, tweaks ...Tweak) {
		for name := range strings.FieldsSeq(names) {
			objects = append(objects, Deployment(namespace, name, 1, tweaks...))
		}
	}
	singletons("argocd", "repo-server server dex-server", EmptyDir())
	singletons("argocd", "applicationset-controller notifications-controller redis")
	singletons("cert-manager", "cert-manager cainjector webhook")
	singletons("external-secrets", "external-secrets cert-controller webhook")
	singletons("flux-system", "helm-controller kustomize-controller notification-controller")
	singletons("gatekeeper", "audit")
	singletons("istio-system", "istiod ingressgateway egressgateway kiali")
	singletons("keda", "operator metrics-apiserver admission-webhooks")
	singletons("kyverno", "admission-controller background-controller cleanup-controller reports-controller")
	singletons("monitoring", "grafana jaeger", EmptyDir())
	singletons("monitoring", "kube-state-metrics prometheus-operator otel-collector")
	singletons("reloader", "reloader")
	singletons("shop", "redis-cart", EmptyDir())
	singletons("shop", "ads cart catalog currency email payment recommendations search shipping ratings reviews")
	return objects
}

func recreate(deployment *appsv1.Deployment) *appsv1.Deployment {
	deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	return deployment
}
