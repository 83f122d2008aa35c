package plan_test

import (
	"slices"
	"testing"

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
