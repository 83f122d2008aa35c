package workloads

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Node counts that the scenarios are meant for.
const (
	ShopNodes = 3
	// WideNodes is for Wide(1), and scales with it.
	WideNodes      = 20
	StatelessNodes = 6
)

// Shop returns a small cluster's workloads. A plain drain takes two of them
// down: api, whose replicas share a node, and admin, which has only one.
func Shop() []runtime.Object {
	const system, shop = metav1.NamespaceSystem, "shop"
	addOn := []Tweak{EmptyDir(), Tolerate("CriticalAddonsOnly")}
	return []runtime.Object{
		Deployment(system, "coredns", 2, addOn...), MinAvailable(system, "coredns", "1"),
		Deployment(system, "metrics-server", 2, addOn...), MinAvailable(system, "metrics-server", "1"),
		DaemonSet(system, "kube-proxy"),
		Deployment(shop, "web", 6), MaxUnavailable(shop, "web", "1"),
		StatefulSet(shop, "db", 3), MaxUnavailable(shop, "db", "1"),
		Deployment(shop, "api", 2, Together()),
		Deployment(shop, "admin", 1),
	}
}

// Wide returns scale times 40 workloads of 10 replicas: 27 Deployments and 3
// StatefulSets with maxUnavailable 1, and 10 Deployments with no PDB. Each
// forty have a namespace of their own.
func Wide(scale int) []runtime.Object {
	const replicas = 10
	var objects []runtime.Object
	for n := range scale {
		namespace := fmt.Sprintf("wide-%d", n)
		for i := range 3 {
			name := fmt.Sprintf("store-%02d", i)
			objects = append(objects, StatefulSet(namespace, name, replicas), MaxUnavailable(namespace, name, "1"))
		}
		for i := range 27 {
			name := fmt.Sprintf("service-%02d", i)
			objects = append(objects, Deployment(namespace, name, replicas), MaxUnavailable(namespace, name, "1"))
		}
		for i := range 10 {
			objects = append(objects, Deployment(namespace, fmt.Sprintf("worker-%02d", i), replicas))
		}
	}
	return objects
}

// StatelessReplicas is the size of each Deployment of [Stateless].
const StatelessReplicas = 12

// Stateless returns 10 Deployments with the default strategy and a PDB of maxUnavailable 1.
func Stateless() []runtime.Object {
	const namespace = "stateless"
	var objects []runtime.Object
	for i := range 10 {
		name := fmt.Sprintf("service-%02d", i)
		objects = append(objects, Deployment(namespace, name, StatelessReplicas), MaxUnavailable(namespace, name, "1"))
	}
	return objects
}
