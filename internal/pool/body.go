package pool

import (
	"encoding/json"
	"fmt"
)

// Write is the body of a PUT.
type Write struct {
	Body []byte
	// API is the oldest that would neither drop nor refuse a part of the body.
	API API
}

// CreateBody returns the request that creates the pool.
func (p Pool) CreateBody() (Write, error) {
	return withSpotLabelAndTaint(p, false).Settings().withoutPreviewDefaults().body(SDKAPI)
}

// UpdateBody returns the request that gives a live pool these settings.
func (p Pool) UpdateBody(live Pool) (Write, error) {
	spec := p.Settings()
	// An empty set clears it, whether ARM reads a missing one as "clear" or as "keep".
	for path, empty := range map[string]any{Labels: map[string]any{}, Tags: map[string]any{}, Taints: []any{}} {
		if spec.Properties.Get(path) == nil {
			spec = spec.With(Edit{path, empty})
		}
	}
	// Leaving this out might start the machines.
	if p.Stopped() {
		spec = spec.With(Edit{powerCode, p.Properties.Get(powerCode)})
	}
	// An older API might keep, or drop, a setting that it cannot see.
	return spec.body(live.api())
}

func (p Pool) body(atLeast API) (Write, error) {
	spec, api := p, max(atLeast, p.api())
	if api < PreviewAPI {
		spec = spec.withoutPreviewDefaults()
	}
	if spec.IsSpot() {
		spec = spec.With(Edit{Path: MaxSurge}, Edit{Path: MaxUnavailable})
	}
	// GET shows "0" where a PUT may not send it: on System pools, and without a surge.
	if spec.Properties.Text(MaxUnavailable) == "0" && (spec.IsSystem() || spec.Properties.Text(MaxSurge) == "") {
		spec = spec.With(Edit{Path: MaxUnavailable})
	}
	body, err := json.Marshal(map[string]Document{"properties": nestScale(spec).Properties})
	if err != nil {
		return Write{}, fmt.Errorf("encode pool %s: %w", p.Name, err)
	}
	return Write{Body: body, API: api}, nil
}
