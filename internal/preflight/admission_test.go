package preflight

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func answers(w *world, admission cluster.Admission) map[types.UID]cluster.Admission {
	byPod := map[types.UID]cluster.Admission{}
	for _, pod := range w.Objects.Pods {
		pod.UID = types.UID(pod.Name)
		byPod[pod.UID] = admission
	}
	return byPod
}

func dryRunSays(result cluster.AdmissionResult, reason string) func(*world) {
	return func(w *world) { w.Admissions = answers(w, cluster.Admission{Result: result, Reason: reason}) }
}

func mayNot(verb string) func(*world) {
	return func(w *world) { w.Denied = []cluster.Right{{Verb: verb, Resource: "pods", Use: cluster.Optional}} }
}

func database(w *world) { w.run("old", workloads.StatefulSet(shop, "db", 1)) }

var admissionCases = []checkCase{
	{"a quota demands limits", "block admission shop/db", says("must specify limits.cpu"),
		both(database, dryRunSays(cluster.AdmissionRefused, "must specify limits.cpu")), dryRunSays(cluster.Admitted, "")},
	{"a custom owner", "unknown admission shop", says("shop/db", "only its Database knows"),
		both(database, dryRunSays(cluster.AdmissionUnknown, "only its Database knows")), noPods},
	{"no right to create pods", "unknown admission shop", says("shop/db", "shop/web", "rbac-optional.yaml"),
		both(database, web(1), mayNot("create")), func(w *world) { w.Denied = nil }},
}

func TestEachWorkloadAtRiskGetsOneDryRun(t *testing.T) {
	w := newWorld(t)
	database(w)
	w.web(3)
	w.run("old", workloads.Deployment(shop, "admin", 1), workloads.Job(shop, "report"))
	w.run("sys", workloads.Deployment(shop, "bystander", 1))
	var asked []string
	for _, pod := range w.check().DryRuns.Replace {
		asked = append(asked, pod.Name)
	}
	if want := []string{"admin-5d4f-0", "db-0"}; !slices.Equal(asked, want) {
		t.Errorf("dry runs for %q, want %q", asked, want)
	}
	dryRunSays(cluster.Admitted, "")(w)
	if again := w.check().DryRuns.Replace; len(again) > 0 {
		t.Errorf("%d answered dry runs are asked for again", len(again))
	}
}
