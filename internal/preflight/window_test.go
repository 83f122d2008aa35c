package preflight

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

var windowCases = []checkCase{{
	"a hard topology spread may delete machines", "block azure-permission shop", says("deleteMachines/action"),
	both(web(2, workloads.HardSpread(corev1.LabelHostname)), func(w *world) { w.Permissions = []cluster.Permission{{Actions: []string{"*/write", "*/delete"}}} }), noPods,
}}

func TestAShortageNamesTheNumberOfPoolsThatFits(t *testing.T) {
	// Each of the three pools has 8 vCPUs, and needs 8 more while it is replaced.
	for free, want := range map[int]string{24: "", 16: "Use --parallel-pools 2,", 8: "Use --parallel-pools 1,", 4: "Leave out --parallel-pools. Use --batch-size 1,"} {
		w := newWorld(t)
		w.request.Pools = nil
		for _, name := range []string{"old", "web", "batch"} {
			w.addPool(name, nil)
			w.request.Pools = append(w.request.Pools, pool.Request{Pool: name, Recreate: true})
		}
		w.Quotas["cores"] = cluster.Quota{Used: 32, Limit: 32 + free}
		serial, err := plan.Build(&w.Snapshot, w.request, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, f := range Check(&w.Snapshot, serial.InParallel(3, w.Pools), w.rules).withID(quota) {
			got += f.Fix
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("with %d vCPUs free: got %q, want %q", free, got, want)
		}
	}
}

func TestPoolsKeepTheirOrderWhenOneFreesTheQuotaThatTheNextNeeds(t *testing.T) {
	for free, want := range map[int]bool{0: false, 8: true} {
		w := newWorld(t)
		w.addPool("batch", set{pool.Count: 4})
		w.request.Pools = []pool.Request{{Pool: "batch", Edits: set{pool.Count: 2}.edits()}, {Pool: "old", Recreate: true}}
		w.Quotas["cores"] = cluster.Quota{Used: 32, Limit: 32 + free}
		built, err := plan.Build(&w.Snapshot, w.request, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := FitsInAnyOrder(&w.Snapshot, built, w.rules); got != want {
			t.Errorf("with %d vCPUs free: got %t", free, got)
		}
	}
}

func TestAMissedDeadlineBlocks(t *testing.T) {
	for available, want := range map[time.Duration]string{time.Minute: "is in 1 min,", -time.Hour: "has passed,"} {
		var report Report
		report.MissDeadline(cluster.ID{Name: shop}, available, 25*time.Minute)
		if reason := report.Findings[0].Reason; !report.Blocked() || !strings.Contains(reason, want) || !strings.Contains(reason, "25 min") {
			t.Errorf("got %+v", report)
		}
	}
}
