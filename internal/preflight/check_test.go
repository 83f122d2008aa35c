package preflight

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func stockWorld(tb testing.TB, nodes int) *world {
	w := emptyWorld(tb)
	w.addPool("default", set{pool.Mode: pool.System, pool.Count: nodes})
	w.rotate("default", set{pool.VMSize: d8})
	return w
}

func wantHeadlines(t *testing.T, report Report, want ...string) {
	t.Helper()
	if got := report.headlines(); !slices.Equal(got, want) {
		t.Errorf("findings are %q, want %q\n%+v", got, want, report.Findings)
	}
}

func TestOrdinaryClustersHaveNoBlockerAndLittleNoise(t *testing.T) {
	const gap, resize, capacity = "warn terraform-name-gap default", "note in-place-resize default", "note quota-is-not-capacity shop"
	w := stockWorld(t, workloads.ShopNodes)
	w.run("default", workloads.Shop()...)
	wantHeadlines(t, w.check(), "warn empty-dir default", gap, "note extra-copies shop", resize, capacity)

	w = stockWorld(t, workloads.WideNodes)
	w.run("default", workloads.Wide(1)...)
	wantHeadlines(t, w.check(), gap, resize, capacity)

	w.rotate("default", labelled("team", "a"))
	wantHeadlines(t, w.check())
}

func TestATaintThatAnAgentLiftsIsNoObstacle(t *testing.T) {
	w := newWorld(t)
	w.addPool("old", taints("node.cilium.io/agent-not-ready=true:NoExecute"))
	for _, node := range w.nodes("old") {
		node.Spec.Taints = nil
	}
	w.web(2)
	wantHeadlines(t, w.check(), "note in-place-resize old", "note quota-is-not-capacity shop")
	w.rotate("old", labelled("team", "a"))
	wantHeadlines(t, w.check())
}

func TestNothingToDoHasNoFindings(t *testing.T) {
	w := newWorld(t)
	w.Cluster.Stopped, w.Denied = true, []cluster.Right{{Verb: "patch", Resource: "nodes", Use: cluster.ToDrain}}
	w.rotate("old", set{pool.VMSize: d4})
	if text, _ := json.Marshal(w.check()); string(text) != `{"findings":[],"forecasts":[]}` {
		t.Errorf("the report is %s", text)
	}
}

func TestBlockersComeFirstAndAllowedOnesDoNotBlock(t *testing.T) {
	w := newWorld(t)
	w.run("old", workloads.Pod(shop, "a"), workloads.Pod(shop, "b"))
	w.allow = []string{"unmanaged-pod=shop/a"}
	report := w.check()
	wantHeadlines(t, report, "block unmanaged-pod shop/b", "block unmanaged-pod shop/a",
		"warn downtime shop", "note in-place-resize old", "note quota-is-not-capacity shop")
	if !report.Blocked() {
		t.Error("one allowed pod unblocked the other")
	}
	if w.allow = []string{"unmanaged-pod"}; w.check().Blocked() {
		t.Error("blocked although the id is allowed")
	}
}

func TestForecastSaysHowAndHowOftenEachWorkloadMoves(t *testing.T) {
	w := newWorld(t)
	w.run("old",
		workloads.Deployment(shop, "web", 3), workloads.Deployment(shop, "admin", 1), workloads.StatefulSet(shop, "db", 1),
		workloads.Job(shop, "report"), workloads.DaemonSet(shop, "agent"),
		workloads.Deployment(shop, "pinned", 2, workloads.NodeSelector("agentpool", "old")))
	w.run("sys", workloads.Deployment(shop, "elsewhere", 2))
	w.allow = []string{"pinned-to-pool=shop/pinned"}
	summary := func() (lines []string) {
		for _, f := range w.check().Forecasts {
			lines = append(lines, fmt.Sprintf("%s %s: %s %d×%d down=%v", f.Kind, f.Workload, f.Method, f.Pods, f.Moves, f.Down))
		}
		return lines
	}
	want := []string{
		"StatefulSet shop/db: evict 1×2 down=true", "Deployment shop/pinned: evict 2×1 down=true",
		"Deployment shop/admin: restart 1×2 down=false", "Job shop/report: wait 1×1 down=false", "Deployment shop/web: evict 3×2 down=false",
	}
	if got := summary(); !slices.Equal(got, want) || w.check().Blocked() {
		t.Errorf("forecasts are %q, want %q, with findings %q", got, want, w.check().headlines())
	}
	renamed(w)
	if got := summary(); !slices.Contains(got, "Deployment shop/web: evict 3×1 down=false") {
		t.Errorf("after a rename the forecasts are %q", got)
	}
}

func TestStrandedPodsNeedCapacityOnTheFinalPool(t *testing.T) {
	w := newWorld(t)
	w.web(2, cpu("3"), workloads.NodeSelector("agentpool", "old"))
	w.rotate("old", set{pool.VMSize: d2})
	w.allow = []string{"pinned-to-pool"}
	if report := w.check(); len(report.withID(noCapacity)) != 1 {
		t.Errorf("findings are %q", report.headlines())
	}
}

func TestStrandedPicksOnlyAllowedPodsThatHaveNoOtherNode(t *testing.T) {
	w := newWorld(t)
	w.addPool("oldtmp", nil)
	w.addPool("rest", nil)
	pin := workloads.NodeSelector("agentpool", "old")
	eitherPool := func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "agentpool", Operator: corev1.NodeSelectorOpIn, Values: []string{"old", "rest"}},
			}}},
		}}}
	}
	pods := w.run("old", workloads.Deployment(shop, "my-web", 1, pin), workloads.StatefulSet(shop, "db", 1, pin),
		workloads.Deployment(shop, "unasked", 1, pin), workloads.Deployment(shop, "free", 1), workloads.Deployment(shop, "either", 1, eitherPool))
	allow := settings.Allow{"pinned-to-pool=shop/my-web", "pinned-to-pool=shop/db", "pinned-to-pool=shop/free", "pinned-to-pool=shop/either"}
	stranded := scheduling.Stranded("old", w.Objects.Nodes, func(namespace, name string) bool {
		return allow.Accepts(workload.FindingPinnedToPool, namespace, name)
	})
	for i, want := range []bool{true, true, false, false, false} {
		if got := stranded(pods[i]); got != want {
			t.Errorf("pod %s: stranded is %v", pods[i].Name, got)
		}
	}
}

func TestRollbackIsNotBlockedByWhatTheRunLeft(t *testing.T) {
	w := stockWorld(t, 2)
	w.asked().NewName = "new"
	forward := w.plan()
	w.addPool("new", set{pool.Mode: pool.System, pool.VMSize: d8, "provisioningState": pool.Failed, pool.Tags + "." + pool.OwnerTag: "run"})
	w.Cluster.State = pool.Failed
	for _, node := range w.nodes("default") {
		node.Annotations = map[string]string{"aksrotate.io/cordoned": "true"}
		node.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{
			{Key: "aksrotate.io/draining", Effect: corev1.TaintEffectNoSchedule}, {Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
		}}
	}
	unready(w.run("new", workloads.Deployment(shop, "web", 2))[0])
	back, err := plan.BuildRollback(&w.Snapshot, plan.Progress{Plan: forward, Run: "run", Step: 1})
	if err != nil {
		t.Fatal(err)
	}
	wantHeadlines(t, w.checkPlan(back), "warn cluster-failed shop", "warn degraded-workload shop/web")
}

func TestUnreadClaimsOrPDBsGiveNoForecast(t *testing.T) {
	for _, source := range []cluster.Source{"persistentvolumeclaims", "persistentvolumes", "poddisruptionbudgets"} {
		w := newWorld(t)
		w.web(1)
		w.Unread[source] = "forbidden"
		if forecasts := w.check().Forecasts; len(forecasts) > 0 {
			t.Errorf("without %s: %+v", source, forecasts)
		}
	}
}

func TestWhatRightlyGoesWithItsPoolDoesNotBlock(t *testing.T) {
	w := newWorld(t)
	w.run("old", workloads.DaemonSet(shop, "agent", workloads.NodeSelector("agentpool", "old")))
	volume, claim := workloads.LocalVolume(shop, "scratch", "aks-old-1")
	claim.OwnerReferences = ownedBy("v1", "Pod", "worker")
	w.Objects.Volumes, w.Objects.Claims = append(w.Objects.Volumes, volume), append(w.Objects.Claims, claim)
	w.request = plan.Request{Command: plan.Retire, Pool: "old"}
	if report := w.check(); report.Blocked() {
		t.Errorf("got %v", report.headlines())
	}
}

func TestUnreadOwnersSilenceTheChecksThatWouldGuess(t *testing.T) {
	w := newWorld(t)
	w.run("old", workloads.DaemonSet(shop, "agent"))
	w.Objects.DaemonSets, w.Unread["daemonsets"] = nil, "forbidden"
	wantHeadlines(t, w.check(), "unknown kubernetes-unread shop", "note in-place-resize old", "note quota-is-not-capacity shop")
}

func TestChecksRepeatAndLeaveTheSnapshotAlone(t *testing.T) {
	for _, c := range allCases() {
		w := newWorld(t)
		c.cause(w)
		first := w.check()
		before, _ := json.Marshal(w.Snapshot)
		second := w.check()
		if after, _ := json.Marshal(w.Snapshot); !reflect.DeepEqual(first, second) || string(before) != string(after) {
			t.Errorf("%s, %s: a second check differs or changed the snapshot", c.id(), c.name)
		}
	}
}

func TestLabelsInAFixAreQuotedForTheShell(t *testing.T) {
	if got, want := words.ForShell(`a=$(b) 'c'`), `'a=$(b) '\''c'\'''`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheckAllowable(t *testing.T) {
	for _, id := range []string{"quota", "spill", "unmanaged-pod"} {
		if err := CheckAllowable(id); err != nil {
			t.Errorf("%q: %v", id, err)
		}
	}
	for id, want := range map[string]string{
		"unmanged-pod": "did you mean unmanaged-pod?", "all": "no finding has the id", "*": "no finding has the id", "": "no finding has the id",
		"last-system-pool": "cannot be allowed",
	} {
		if err := CheckAllowable(id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: the error is %v, want %q", id, err, want)
		}
	}
}

// BenchmarkCheck is the arithmetic of a plan, without the reads that test/planbench includes.
func BenchmarkCheck(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		for name, size := range map[string]string{"fits": d8, "short": d1} {
			b.Run(fmt.Sprint(name, "/", nodes), func(b *testing.B) {
				w := stockWorld(b, nodes)
				w.run("default", workloads.Wide(nodes*3/40)...)
				w.run("default", workloads.DaemonSet(shop, "agent"))
				for i, pod := range w.Objects.Pods {
					pod.Spec.Priority = new(int32(len(w.Objects.Pods)-i) / 1000)
				}
				w.rotate("default", set{pool.VMSize: size})
				w.syncPDBs()
				p := w.plan()
				for b.Loop() {
					Check(&w.Snapshot, p, w.rules)
				}
			})
		}
	}
}
