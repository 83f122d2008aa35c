package plan_test

import (
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func targetNames(p *plan.Plan) []string {
	var names []string
	for _, target := range p.Targets {
		names = append(names, target.Name)
	}
	return names
}

func TestWhichPoolsArePatchedAndInWhatOrder(t *testing.T) {
	follow := set(pool.Version, "Control-Plane")
	pools := []pool.Pool{
		livePool("web", pool.User, 1), livePool("batch", pool.User, 1), livePool("sys", pool.System, 1),
		livePool("current", pool.User, 1, set("currentOrchestratorVersion", "1.34.3")),
		livePool("hosted", "ManagedSystem", 1), livePool("off", pool.User, 1, set("powerState.code", "Stopped")),
	}
	listed := rotation(asking("web", follow), asking("sys", follow), asking("batch", follow))
	listed.InOrder = true
	all := plan.Request{Command: plan.Rotate, AllPools: new(asking("", follow))}
	for name, c := range map[string]struct {
		request plan.Request
		want    []string
	}{"--pools": {listed, []string{"sys", "web", "batch"}}, "--all-pools": {all, []string{"sys", "batch", "web"}}} {
		built := build(t, c.request, pools...)
		if got := targetNames(built); !slices.Equal(got, c.want) || built.Targets[0].After.Version() != "1.34.3" {
			t.Errorf("%s: got %v at %s, want %v at 1.34.3", name, got, built.Targets[0].After.Version(), c.want)
		}
		if !built.Request.Equal(c.request) || built.Request.Equal(rotation(asking("sys", follow))) {
			t.Errorf("%s: the stored request must match the same command, and no other", name)
		}
	}
}

func TestTheSameCommandFollowsTheControlPlaneAgain(t *testing.T) {
	request := rotation(asking("sys", set(pool.Version, plan.ControlPlane)))
	first := build(t, request, livePool("sys", pool.System, 1))
	left := *first.Targets[0].After
	now := snapshotOf(left)
	for version, pending := range map[string]bool{"1.34.3": false, "1.35.0": true} {
		now.Cluster.Version = version
		again, err := plan.Build(now, request, &plan.Past{Finished: first, Left: map[string]pool.Pool{"sys": left}})
		if err != nil || again.Empty() == pending {
			t.Errorf("with the control plane at %s: %v, and the steps are %q", version, err, outline(again))
		}
	}
}

const oldImage, newImage, newestImage = "AKSUbuntu-2204gen2containerd-202607.09.0", "AKSUbuntu-2204gen2containerd-202612.08.0", "AKSUbuntu-2204gen2containerd-202701.05.0"

func withImage(current, latest string) *cluster.Snapshot {
	s := snapshotOf(livePool("sys", pool.System, 1, set(pool.NodeImage, current)))
	s.LatestImages = map[string]string{"sys": latest}
	return s
}

func TestWhatAReplacementDoesToTheNodeImage(t *testing.T) {
	imageOnly := rotation(asking("sys"))
	imageOnly.NodeImageOnly = true
	first, _ := plan.Build(withImage(oldImage, newImage), imageOnly, nil)
	leaving := func(image string) *plan.Past {
		return &plan.Past{Finished: first, Left: map[string]pool.Pool{"sys": withImage(image, "").Pools[0]}}
	}
	for name, c := range map[string]struct {
		snapshot *cluster.Snapshot
		request  plan.Request
		past     *plan.Past
		replaces bool
		to       any
	}{
		"a newer image":            {withImage(oldImage, newImage), imageOnly, nil, true, newImage},
		"the latest already":       {withImage(newImage, newImage), imageOnly, nil, false, nil},
		"a withdrawn release":      {withImage(newImage, oldImage), imageOnly, nil, false, nil},
		"the latest is not known":  {withImage(oldImage, ""), imageOnly, nil, false, nil},
		"the next release":         {withImage(newImage, newestImage), imageOnly, leaving(newImage), true, newestImage},
		"Azure gave the old one":   {withImage(oldImage, newImage), imageOnly, leaving(oldImage), false, nil},
		"a resize":                 {withImage(oldImage, newImage), rotation(asking("sys", set(pool.VMSize, "Large"))), nil, true, newImage},
		"another operating system": {withImage(newImage, newImage), rotation(asking("sys", set(pool.OSSKU, "AzureLinux"))), nil, true, plan.LatestImage},
	} {
		built, err := plan.Build(c.snapshot, c.request, c.past)
		if err != nil {
			t.Fatal(name, err)
		}
		var to any
		if i := slices.IndexFunc(built.Changes, func(c pool.Change) bool { return c.Property == pool.NodeImage }); i >= 0 {
			to = built.Changes[i].To
		}
		if built.Empty() == c.replaces || to != c.to {
			t.Errorf("%s: the image becomes %v by %q", name, to, outline(built))
		}
	}

	later, _ := plan.Build(withImage(oldImage, newestImage), imageOnly, nil)
	if why := first.Outdated(later); why != "" {
		t.Errorf("a release since the plan was saved makes it stale: %s", why)
	}
	back, err := plan.BuildRollback(withImage(newImage, newImage), plan.Progress{Plan: first, Step: len(first.Steps)})
	if err != nil || !back.Empty() || len(back.Notes) != 1 {
		t.Errorf("a rollback cannot restore the image and should only say so: %v, %q, %q", err, outline(back), back.Notes)
	}
}
