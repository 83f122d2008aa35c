package preflight

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func answered(result cluster.AdmissionResult, purpose cluster.WritePurpose, kind, namespace, name string) func(*world) {
	return func(w *world) {
		w.OwnWrites = []cluster.OwnWrite{{
			Purpose: purpose, Kind: kind, Namespace: namespace, Name: name, Admission: cluster.Admission{Result: result, Reason: "the policy says no"},
		}}
	}
}

var safeguards = answered(cluster.AdmissionRefused, cluster.Taint, "Node", "", "aks-old-0")

func admitted(w *world) { w.OwnWrites[0].Result = cluster.Admitted }

func operated(name string, replicas int32) func(*world) {
	return func(w *world) {
		set := workloads.StatefulSet(shop, name, replicas, workloads.Label(workloads.AppLabel, "web"))
		set.OwnerReferences = ownedBy("example.com/v1", "Database", "db")
		w.run("old", set)
	}
}

var policyCases = []checkCase{
	{"Deployment Safeguards", "note taint-refused shop", says("cordons alone", "the policy says no"), safeguards, admitted},
	{"the cordon is refused", "block kubernetes-permission aks-old-0", says("cordon", "the policy says no"),
		answered(cluster.AdmissionRefused, cluster.Cordon, "Node", "", "aks-old-0"), admitted},
	{"the journal is refused", "block kubernetes-permission kube-system/aksrotate", says("journal", "--state-namespace"),
		answered(cluster.AdmissionRefused, cluster.Journal, "ConfigMap", "kube-system", "aksrotate"), admitted},
	{"no answer about the lock", "unknown kubernetes-permission kube-system/aksrotate", says("lock"),
		answered(cluster.AdmissionUnknown, cluster.Lease, "Lease", "kube-system", "aksrotate"), admitted},
	{"no right in the state namespace", "block kubernetes-permission shop", says("--state-namespace"),
		func(w *world) {
			w.Denied = []cluster.Right{{Verb: "create", Resource: "leases", Namespace: "kube-system"}}
		}, func(w *world) { w.Denied = nil }},
	{"cordons alone", "block operator-managed shop/db", says("2 nodes", "--batch-size 1"), both(safeguards, operated("db", 2)), noPods},
	{"cordons alone, and a workload for each node", "block operator-managed shop/b", nil,
		both(safeguards, operated("a", 1), operated("b", 1), pdb(workloads.MaxUnavailable, "1")), noPods},
	{"cordons alone, which it tolerates", "warn tolerates-every-taint shop/web", nil, both(safeguards, web(2, workloads.Tolerate(corev1.TaintNodeUnschedulable))), admitted},
}

func TestCordonsAloneDoNotBlockAnOperatorThatSeesOneAtATime(t *testing.T) {
	for name, arrange := range map[string]func(*world){
		"unrelated singletons": both(operated("a", 1), operated("b", 1)),
		"batches of one":       both(operated("db", 2), func(w *world) { w.request.BatchSize = "1" }),
	} {
		w := newWorld(t)
		both(safeguards, arrange)(w)
		if report := w.check(); report.Blocked() {
			t.Errorf("%s: %q", name, report.headlines())
		}
	}
}
