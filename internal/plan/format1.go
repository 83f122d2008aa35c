package plan

import (
	"slices"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// The first release read pools at a stable API version and sent no headers. So its plans
// lack a pool's preview settings and its Windows generation, which is nobody's change.

// OutdatedFormat1 is Outdated for a plan that the first release saved.
func (p *Plan) OutdatedFormat1(fresh *Plan) string {
	visible, originals := *fresh, p.Originals()
	visible.Targets = slices.Clone(fresh.Targets)
	for i, target := range visible.Targets {
		if before, known := originals[target.Name]; known && target.Before != nil {
			visible.Targets[i].Before = new(target.Before.WithoutSettingsHiddenFrom(before))
		}
	}
	visible.Changes = slices.DeleteFunc(slices.Clone(fresh.Changes), func(c pool.Change) bool {
		return c.To == nil && pool.HiddenWithoutPreview(c.Property, c.From)
	})
	return p.Outdated(&visible)
}

// SourceOf names the pool whose pods move to the one that the step at index creates.
func (p *Plan) SourceOf(index int) (name string, found bool) {
	for _, step := range p.Steps[index:] {
		if step.To == p.Steps[index].Pool && step.Target == p.Steps[index].Target {
			return step.Pool, true
		}
	}
	return "", false
}

// Format1Spec returns the pool that the step at index creates, with what the first release would have lost of its source.
func (p *Plan) Format1Spec(index int, source pool.Pool) pool.Pool {
	spec := *p.Steps[index].Spec
	target, _ := p.Target(p.Steps[index].Target)
	if target.Before == nil || target.After == nil {
		return spec
	}
	changes := pool.Diff(*target.Before, *target.After)
	for _, path := range source.Needing(pool.PreviewAPI) {
		value, block := source.Properties.Get(path), pool.SplitPath(path)[0]
		dropped := slices.ContainsFunc(changes, func(c pool.Change) bool { return c.To == nil && pool.Within(c.Property, block) })
		asked := slices.ContainsFunc(p.Request.Pools, func(r pool.Request) bool { return r.Pool == target.Name && r.Names(path) })
		if pool.HiddenWithoutPreview(path, value) && !dropped && !asked {
			spec = spec.With(pool.Edit{Path: path, Value: value})
		}
	}
	spec.Headers = target.After.Clone().Headers
	return spec
}
