package pool

import (
	"maps"
	"slices"
	"strings"
)

// A VirtualMachines pool keeps size, count and bounds in a list of scale profiles
// and blanks the usual fields. With one profile, which is the common case, Parse
// moves them to the usual fields and the request bodies move them back, so that
// the rest of the program knows one shape.
const (
	manualScale = "virtualMachinesProfile.scale.manual"
	autoScale   = "virtualMachinesProfile.scale.autoscale"
	nodesStatus = "virtualMachineNodesStatus"
)

var noFlatScale = []Edit{{Path: VMSize}, {Path: Count}, {Path: AutoScaling}, {Path: MinCount}, {Path: MaxCount}}

// Mixed reports whether this is a VirtualMachines pool with several scale profiles.
func (p Pool) Mixed() bool { return len(scaleProfiles(p.Properties)) > 0 }

// MixedAutoscaled reports whether a Mixed pool has a profile that autoscales.
func (p Pool) MixedAutoscaled() bool { return len(objects(p.Properties, autoScale)) > 0 }

// Sizes gives the number of machines of each size.
func (p Pool) Sizes() map[string]int {
	if !p.Mixed() {
		return map[string]int{p.VMSize(): p.Count()}
	}
	sizes := map[string]int{}
	for _, profile := range scaleProfiles(p.Properties) {
		sizes[profile.Text("size")] += profile.Int("count") + profile.Int(MinCount)
	}
	return sizes
}

func objects(d Document, path string) []Document {
	var found []Document
	items, _ := d.Get(path).([]any)
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			found = append(found, object)
		}
	}
	return found
}

func scaleProfiles(d Document) []Document {
	return append(objects(d, manualScale), objects(d, autoScale)...)
}

// mixedCount is the number of machines that a pool with these profiles starts with.
func mixedCount(d Document) int {
	total := 0
	for _, count := range (Pool{Properties: d}).Sizes() {
		total += count
	}
	return total
}

func flattenScale(d Document) Document {
	if !strings.EqualFold(d.Text(Type), VirtualMachines) {
		return d
	}
	if d.Text(VMSize) == "" {
		d.Set(VMSize, nil)
	}
	profiles := scaleProfiles(d)
	if len(profiles) != 1 {
		return d
	}
	profile, autoscaled := profiles[0], len(objects(d, autoScale)) == 1
	count := profile.Int("count")
	if autoscaled {
		for _, status := range objects(d, nodesStatus) {
			count += status.Int("count")
		}
	}
	d.Set(VMSize, profile["size"])
	d.Set(Count, count)
	d.Set(AutoScaling, autoscaled)
	d.Set(MinCount, profile[MinCount])
	d.Set(MaxCount, profile[MaxCount])
	d.Set(manualScale, nil)
	d.Set(autoScale, nil)
	return d
}

// nestScale undoes flattenScale.
func nestScale(p Pool) Pool {
	if !p.is(Type, VirtualMachines) || p.Mixed() || p.VMSize() == "" {
		return p
	}
	profile := Edit{manualScale, []any{map[string]any{"size": p.VMSize(), "count": p.Count()}}}
	if p.Autoscaled() {
		profile = Edit{autoScale, []any{map[string]any{
			"size": p.VMSize(), MinCount: p.Properties[MinCount], MaxCount: p.Properties[MaxCount],
		}}}
	}
	return p.With(profile).With(noFlatScale...)
}

// WithFlatScale writes a single scale profile as Parse does, or it would always differ from the live pool.
func WithFlatScale(edits []Edit) []Edit {
	profiles := Pool{}.With(edits...).Properties
	if len(scaleProfiles(profiles)) != 1 {
		return edits
	}
	flat := flattenScale(Pool{}.With(
		Edit{Type, VirtualMachines}, Edit{manualScale, profiles.Get(manualScale)}, Edit{autoScale, profiles.Get(autoScale)},
	).Properties)
	edits = slices.DeleteFunc(slices.Clone(edits), func(e Edit) bool { return e.Path == manualScale || e.Path == autoScale || flat[e.Path] != nil })
	for _, path := range slices.Sorted(maps.Keys(flat)) {
		edits = append(edits, Edit{path, flat[path]})
	}
	return edits
}

// withoutConflictingScale removes the scale profiles when a request sets one size, and the
// single size and count when it sets several profiles. A pool cannot have both.
func withoutConflictingScale(p Pool, request Request) Pool {
	switch {
	case p.Mixed() && request.Names(Type) && request.Names(VMSize):
		return p.With(Edit{Path: manualScale}, Edit{Path: autoScale})
	case !p.Mixed() && len(scaleProfiles(Pool{}.With(request.Edits...).Properties)) > 1:
		return p.With(noFlatScale...)
	default:
		return p
	}
}
