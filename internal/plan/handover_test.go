package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func TestRollbackHandsOverWhatTerraformHasBeenTold(t *testing.T) {
	original := []pool.Pool{livePool("sys", pool.System, 1), livePool("apps", pool.User, 2, set(pool.VMSize, "Small"))}
	const edit = `vm_size = "Small"`
	resize := asking("apps", set(pool.VMSize, "Large"))
	rename := resize
	rename.NewName = "next"
	planned := func(r pool.Request) pool.Request {
		r.Terraform = pool.Resource{Address: "azurerm_kubernetes_cluster_node_pool.apps", ClusterID: "/c"}
		return r
	}
	for name, c := range map[string]struct {
		request           pool.Request
		stopped, finished string
	}{
		"flags":           {resize, "", edit},
		"flags, new name": {rename, "", `name = "apps"; ` + edit + "; import"},
		"plan":            {planned(resize), edit, edit},
		"plan, new name":  {planned(rename), `name = "apps"; ` + edit, `name = "apps"; ` + edit + "; import"},
	} {
		forward := build(t, rotation(c.request), original...)
		stops(forward, original, func(from plan.Progress, pools []pool.Pool) {
			var got []string
			for _, handover := range rollBack(t, from, pools).Handovers(cluster.ID{}, pools, nil) {
				got = append(got, handover.HCL...)
				if slices.ContainsFunc(handover.Commands, func(line string) bool { return strings.HasPrefix(line, "terraform import") }) {
					got = append(got, "import")
				}
			}
			want := c.stopped
			if from.Step == len(forward.Steps) {
				want = c.finished
			}
			if strings.Join(got, "; ") != want {
				t.Errorf("%s, from step %d: got %q, want %q", name, from.Step+1, got, want)
			}
		})
	}
}

func TestThePlanWarnsOfAKubeletConfigWithoutCPUCFSQuota(t *testing.T) {
	pids, quota := set("kubeletConfig.podMaxPids", 99), set("kubeletConfig.cpuCfsQuota", true)
	for name, c := range map[string]struct {
		live  []pool.Edit
		asked pool.Request
		want  bool
	}{
		"a first kubelet config":  {nil, asking("apps", pids), true},
		"the quota is removed":    {[]pool.Edit{pids, quota}, asking("apps", pool.Edit{Path: quota.Path}), true},
		"a new pool":              {nil, pool.Request{Pool: "more", Add: true, Edits: []pool.Edit{set(pool.VMSize, "Large"), set(pool.Count, 1), pids}}, true},
		"the quota is given":      {nil, asking("apps", pids, quota), false},
		"the quota is turned off": {nil, asking("apps", pids, set(quota.Path, false)), false},
		"the pool has the quota":  {[]pool.Edit{quota}, asking("apps", pids), false},
		"another change":          {[]pool.Edit{pids}, asking("apps", set(pool.VMSize, "Large")), false},
	} {
		notes := build(t, rotation(c.asked), livePool("sys", pool.System, 1), livePool("apps", pool.User, 2, c.live...)).Notes
		if got := strings.Contains(strings.Join(notes, " "), "--set kubeletConfig.cpuCfsQuota=true"); got != c.want {
			t.Errorf("%s: the notes are %q", name, notes)
		}
	}
}
