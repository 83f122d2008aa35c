package scheduling_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func TestSizerCountsTheNodesOfFourCPUs(t *testing.T) {
	for _, c := range []struct {
		name          string
		tweaks        []workloads.Tweak
		least         int
		bound, needed int
	}{
		{"by the sum", []workloads.Tweak{cpus("1")}, 1, 2, 2},
		{"never under the least", []workloads.Tweak{cpus("1")}, 3, 2, 3},
		{"the DaemonSet leaves space for one", []workloads.Tweak{cpus("1800m")}, 1, 4, 6},
		{"anti-affinity", []workloads.Tweak{cpus("1m"), workloads.HardAntiAffinity(corev1.LabelHostname)}, 1, 1, 6},
		{"too large", []workloads.Tweak{cpus("4")}, 1, 0, 0},
	} {
		s := newSite()
		s.DaemonSets = []*appsv1.DaemonSet{workloads.DaemonSet("shop", "agent", cpus("500m"))}
		for range 6 {
			s.bind("old", "web", c.tweaks...)
		}
		snapshot := &cluster.Snapshot{Objects: s.Objects, Sizes: map[string]cluster.Size{"four": {Name: "four", VCPUs: 4, MemoryGB: 16}}}
		template := scheduling.NewNodeTemplate(snapshot, pool.Pool{Name: "next"}.With(pool.Edit{Path: pool.VMSize, Value: "four"}), "")
		sizer := scheduling.NewSizer(s.simulator(), s.Pods)
		bound, _ := sizer.LowerBound(template)
		needed, shortage := sizer.NodesNeeded(template, c.least, 20)
		if bound != c.bound || needed != c.needed || (shortage == nil) != (c.needed > 0) {
			t.Errorf("%s: the bound is %d, %d are needed, and the shortage is %+v", c.name, bound, needed, shortage)
		}
	}
}
