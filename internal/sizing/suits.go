package sizing

import (
	"cmp"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/lifecycle"
	"github.com/aksrotate/aksrotate/internal/preflight"
)

// suits reports whether a size is worth offering for the pool, whatever its pods request.
func (r ranker) suits(size cluster.Size) bool {
	name := strings.ToLower(size.Name)
	switch {
	case !strings.HasPrefix(name, "standard_") || strings.HasSuffix(name, "_promo") || !r.largeEnough(size):
		return false
	case strings.HasPrefix(name, "standard_b") && !r.Burstable:
		return false
	case size.Architecture != cmp.Or(r.today.Architecture, r.demand.architecture, "amd64") && !r.AnyArchitecture:
		return false
	case !r.keepsHardware(size) || !preflight.SizeSuits(r.live, size):
		return false
	}
	_, retiring := lifecycle.SeriesOf(size.Name, r.snapshot.Cluster.Location)
	return !retiring
}

// largeEnough follows learn.microsoft.com/azure/aks/quotas-skus-regions and use-system-pools.
// A System pool should have 4 vCPUs a node, and may keep fewer if it has them today.
func (r ranker) largeEnough(size cluster.Size) bool {
	if r.live.IsSystem() {
		return size.Cores() >= min(max(r.today.Cores(), 2), 4) && size.MemoryGB >= 4
	}
	return size.Cores() >= 2 && size.MemoryGB >= 2
}

// keepsHardware holds on to what today's size has and the pool may rely on, and adds no GPU or confidential computing.
func (r ranker) keepsHardware(size cluster.Size) bool {
	settings := r.live.Properties
	needsGPU := r.today.GPUs > 0 || r.demand.requestsGPUs()
	needsPremium := settings.Bool("enableUltraSSD") || r.demand.premiumDisks && (r.today.PremiumIO || r.today.VCPUs == 0)
	needsLocalDisk := strings.EqualFold(settings.Text("kubeletDiskType"), "Temporary")
	return (size.GPUs > 0) == needsGPU && size.Confidential == r.today.Confidential &&
		(size.PremiumIO || !needsPremium) && (size.EphemeralGB > 0 || !needsLocalDisk)
}
