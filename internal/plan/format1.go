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

// WithHiddenSettings returns the plan with the preview settings and the generation of each live pool that it replaces.
// They go to the pools that it creates, and to the record from which a rollback would create one.
func (p *Plan) WithHiddenSettings(pools []pool.Pool) *Plan {
	whole := *p
	whole.Targets, whole.Steps = slices.Clone(p.Targets), slices.Clone(p.Steps)
	for i, target := range p.Targets {
		live, exists := pool.Find(pools, target.Name)
		if target.Action != ActionReplace || !exists {
			continue
		}
		hidden := pool.SettingsHiddenFrom(*target.Before, live)
		carried := slices.DeleteFunc(slices.Clone(hidden), func(e pool.Edit) bool { return p.givesUp(target, e.Path) })
		whole.Targets[i].Before, whole.Targets[i].After = new(target.Before.With(hidden...)), new(target.After.With(carried...))
		for j, step := range p.Steps {
			if step.Creates() && step.Target == target.Name {
				spec := step.Spec.With(carried...)
				spec.Headers = target.After.Clone().Headers
				whole.Steps[j].Spec = &spec
			}
		}
	}
	return &whole
}

// givesUp reports whether the request replaces the block that holds a setting, or the plan drops it, as it does a GPU profile.
func (p *Plan) givesUp(target Target, path string) bool {
	block := pool.SplitPath(path)[0]
	return target.Before.Properties.Get(block) != nil && target.After.Properties.Get(block) == nil ||
		slices.ContainsFunc(p.Request.Pools, func(r pool.Request) bool { return r.Pool == target.Name && r.Names(path) })
}
