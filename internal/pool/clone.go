package pool

// OwnerTag marks a pool that a run created, with that run's id, until the run is done with it.
const OwnerTag = "aksrotate-run"

// legacyPoolLabel is AKS's own, but old pools may carry it as a user's label.
const legacyPoolLabel = "agentpool"

// Owner returns the id of the run that created the pool, or "".
func (p Pool) Owner() string { return p.Properties.Text(Tags + "." + OwnerTag) }

// OwnedBy returns the edit that marks a pool as a run's. An empty id removes the mark.
func OwnedBy(run string) Edit {
	if run == "" {
		return Edit{Path: Tags + "." + OwnerTag}
	}
	return Edit{Tags + "." + OwnerTag, run}
}

// Clone returns the settings for a new pool that matches p.
func (p Pool) Clone() Pool {
	p = p.keepingGeneration()
	if p.Version() == "" {
		return p.Settings()
	}
	// An alias such as 1.33 would pick the newest patch, which would be an upgrade that nobody asked for.
	return p.Settings().With(Edit{Version, p.Version()})
}

// Renamed returns the pool under another name. It drops a user-set agentpool label, which
// would break the new nodes (hashicorp/terraform-provider-azurerm#28636).
func (p Pool) Renamed(name string) Pool {
	renamed := p.With(Edit{Path: Labels + "." + legacyPoolLabel})
	renamed.Name = name
	return renamed
}

// WithoutReservedLabels drops the labels that an old pool may have and Azure refuses on a new one.
func (p Pool) WithoutReservedLabels() Pool {
	for key := range p.Properties.StringMap(Labels) {
		if reservedLabel(key) && key != spotLabel {
			p = p.With(Edit{Path: Labels + "." + key})
		}
	}
	return p
}

// WithVersionOf returns the pool at the exact version that another runs.
func (p Pool) WithVersionOf(other Pool) Pool {
	return p.With(Edit{Version, other.Version()}, Edit{currentVersion, other.Version()})
}

// UserSettings returns the pool without what AKS, its autoscaler or a run put there.
func (p Pool) UserSettings() Pool {
	p = p.Settings().withoutPreviewDefaults().With(OwnedBy(""))
	if p.IsSpot() {
		p = withSpotLabelAndTaint(p, false)
	}
	for key := range p.Properties.StringMap(Labels) {
		if reservedLabel(key) {
			p = p.With(Edit{Path: Labels + "." + key})
		}
	}
	if p.Autoscaled() {
		return p.With(Edit{Path: Count})
	}
	if p.Properties.Get(MinCount) != nil || p.Properties.Get(MaxCount) != nil {
		// Azure may hold bounds without the autoscaler, but no request may ask for that.
		return p.With(Edit{Path: AutoScaling}, Edit{Path: MinCount}, Edit{Path: MaxCount})
	}
	return p
}
