package plan

import (
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func TestFormat1PlanAndPreviewSettings(t *testing.T) {
	stable := pool.Pool{Name: "apps", Properties: pool.Document{pool.Count: 2.0, pool.VMSize: "a", pool.KubeletConfig: map[string]any{"podMaxPids": 9.0}}}
	whole := stable.With(pool.Edit{Path: "upgradeStrategy", Value: "BlueGreen"}, pool.Edit{Path: "kubeletConfig.seccompDefault", Value: "RuntimeDefault"})
	build := func(live pool.Pool, edit pool.Edit) *Plan {
		built, err := Build(&cluster.Snapshot{Pools: []pool.Pool{live}}, Request{Command: Rotate, Pools: []pool.Request{{Pool: "apps", Edits: []pool.Edit{edit}}}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return built
	}
	for _, test := range []struct {
		edit    pool.Edit
		carried []string
	}{
		{pool.Edit{Path: pool.VMSize, Value: "b"}, []string{"kubeletConfig.seccompDefault", "upgradeStrategy"}},
		{pool.Edit{Path: pool.KubeletConfig, Value: map[string]any{"podMaxPids": 7.0}}, []string{"upgradeStrategy"}},
	} {
		saved, fresh := build(stable, test.edit), build(whole, test.edit)
		if reason := saved.OutdatedFormat1(fresh); reason != "" || saved.Outdated(fresh) == "" {
			t.Errorf("%s: as format 1 it is outdated by %q, and as format 2 by %q", test.edit.Path, reason, saved.Outdated(fresh))
		}
		if saved.OutdatedFormat1(build(whole.With(pool.Edit{Path: pool.MaxPods, Value: 50}), test.edit)) == "" {
			t.Errorf("%s: a change that the first release could see went unnoticed", test.edit.Path)
		}
		for _, p := range []*Plan{saved, fresh} {
			completed := p.WithHiddenSettings([]pool.Pool{whole})
			if got := completed.Steps[0].Spec.NewerThanSDK(); !slices.Equal(got, test.carried) || len(pool.Diff(*completed.Targets[0].Before, whole)) > 0 {
				t.Errorf("%s: the new pool gets %v, and a rollback %v", test.edit.Path, got, completed.Targets[0].Before)
			}
		}
	}
}
