package terraform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

// defaultSurge is what Azure reports for a pool that was given no maxSurge.
const defaultSurge = "10%"

// notInherited are the settings that a new pool does not copy from the old one, so the request must name them.
var notInherited = []string{pool.Snapshot, "gpuProfile.driver", "gpuInstanceProfile"}

// request turns the change of one resource into a request, if it asks anything of the pool.
func (r *reader) request(res resource, add bool) {
	before, after := res.beforeAndAfter()
	if add {
		before = values{}
	}
	if !r.fillUnknown(res, before, after) {
		return
	}
	dropStaleNames(before, after)
	request := pool.Request{
		Pool: cmp.Or(before.poolName(nameName), after.poolName(nameName)), Add: add, TempName: after.poolName(tempNameName),
		Terraform: pool.Resource{Address: res.Address, DefaultPool: res.Type == clusterType, ClusterID: r.idInState()},
	}
	if request.Pool == "" {
		r.problems = append(r.problems, fmt.Errorf("%s has no pool name", res.Address))
		return
	}
	if name := after.poolName(nameName); name != request.Pool {
		request.NewName = name
	}
	from, to := r.converted(res, before.settings(), false), r.converted(res, after.settings(), true)
	if add {
		from = nil
	} else {
		r.ignoreNoise(res, from, to)
		r.noteLeftToTerraform(res, changedBesidesSettings(before, after))
	}
	request.Edits = editsBetween(from, to, before, after)
	if !add && request.NewName == "" && len(request.Edits) == 0 {
		return
	}
	r.result.Pools = append(r.result.Pools, withCreateSettings(request, to))
}

// idInState is the cluster's id as Terraform has it.
func (r *reader) idInState() string {
	for _, res := range slices.Concat(r.clusters, r.pools) {
		if r.id.Is(res.clusterID()) {
			return res.clusterID()
		}
	}
	return r.id.String()
}

// dropStaleNames handles providers that have two names for a setting: the one that the configuration does not use keeps its old value.
func dropStaleNames(before, after values) {
	for _, a := range attributes {
		changed := slices.IndexFunc(a.Names, func(name string) bool { return !isUnset(after[name]) && !equivalent(before[name], after[name]) })
		for _, name := range a.Names[:max(changed, 0)] {
			delete(after, name)
		}
	}
}

// converted gives the settings ARM's types and spelling. A value from before the
// change is Azure's own, so one that this release does not know is no mistake.
func (r *reader) converted(res resource, settings map[string]any, strict bool) map[string]any {
	before, _ := res.beforeAndAfter()
	live := before.settings()
	for _, path := range slices.Sorted(maps.Keys(settings)) {
		edits, err := poolspec.Edits(path, settings[path])
		switch {
		case err == nil && len(edits) == 1:
			settings[path] = edits[0].Value
		case err != nil && strict && !equivalent(live[path], settings[path]):
			r.problems = append(r.problems, fmt.Errorf("%s: %w", res.Address, err))
		}
	}
	return settings
}

// ignoreNoise drops differences that Terraform shows but that are not for a rotation to remove.
func (r *reader) ignoreNoise(res resource, from, to map[string]any) {
	if to[pool.AutoScaling] == true && !pool.Same(pool.Count, from[pool.Count], to[pool.Count]) {
		r.note("The autoscaler sets the node_count of %s, so that is left alone: remove the attribute, or add it to ignore_changes.", res.Address)
		to[pool.Count] = from[pool.Count]
	}
	if from[pool.MaxSurge] == defaultSurge && to[pool.MaxSurge] == nil && to[pool.Priority] != "Spot" {
		r.note("Azure gives %s a max_surge of %s, so Terraform will keep showing that change: put it in upgrade_settings.", res.Address, defaultSurge)
		to[pool.MaxSurge] = defaultSurge
	}
	if size := text(from[pool.VMSize]); size != text(to[pool.VMSize]) && strings.EqualFold(size, text(to[pool.VMSize])) {
		r.note("The vm_size of %s differs from Azure's only in letter case, for which Terraform would rotate the pool: write %s.", res.Address, size)
	}
}

func changedBesidesSettings(before, after values) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool {
		_, known := settingOf(name)
		return known || isBlock(name) || name == nameName || name == clusterIDName || equivalent(before[name], after[name])
	})
}

func editsBetween(from, to map[string]any, before, after values) []pool.Edit {
	wanted := map[string]any{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to))) {
		if !pool.Same(path, from[path], to[path]) {
			wanted[path] = to[path]
		}
	}
	// The provider sends 0 to end the soak, since ARM may read a missing value as "keep".
	if value, changed := wanted[soakDuration]; changed && value == nil {
		wanted[soakDuration] = 0.0
	}
	for _, block := range slices.Backward(slices.Sorted(maps.Keys(objectBlocks))) {
		if path := objectBlocks[block]; before[block] == true && after[block] != true {
			maps.DeleteFunc(wanted, func(member string, _ any) bool { return pool.Within(member, path) })
			wanted[path] = nil
		}
	}
	var edits []pool.Edit
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		edits = append(edits, pool.Edit{Path: path, Value: wanted[path]})
	}
	return edits
}

// withCreateSettings adds what the configuration states and a new pool would otherwise lack.
func withCreateSettings(request pool.Request, to map[string]any) pool.Request {
	for _, path := range notInherited {
		if to[path] != nil && !request.Names(path) {
			request.Edits = append(request.Edits, pool.Edit{Path: path, Value: to[path]})
		}
	}
	if request.Add && to[pool.AutoScaling] == true {
		request.Edits = slices.DeleteFunc(request.Edits, func(e pool.Edit) bool { return e.Path == pool.Count })
		request.Initial = []pool.Edit{{Path: pool.Count, Value: cmp.Or(to[pool.Count], to[pool.MinCount])}}
	}
	return request
}
