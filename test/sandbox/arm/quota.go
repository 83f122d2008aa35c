package arm

import (
	"maps"
	"slices"
	"strings"
)

// The quotas that are not a VM family's.
const (
	RegionalCores = "cores"
	SpotCores     = "lowPriorityCores"
)

const defaultQuota = 10_000

// SetQuota limits the vCPUs of RegionalCores, SpotCores or a family such as "standardDSv5Family".
// Each starts at 10,000.
func (s *Server) SetQuota(name string, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quotas[strings.ToLower(name)] = limit
}

// SetCapacity limits the machines that a public IP prefix, a capacity reservation group or a host
// group can serve, over all the pools that name it.
func (s *Server) SetCapacity(resourceID string, machines int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacities[strings.ToLower(resourceID)] = machines
}

func (s *Server) quota(name string) int {
	if limit, set := s.quotas[strings.ToLower(name)]; set {
		return limit
	}
	return defaultQuota
}

// charge adds one machine's vCPUs to the quotas that it draws on.
func (s *Server) charge(cores map[string]int, sizeName string, spot bool) {
	size, _ := s.findSize(sizeName) // No machine or request gets this far with an unknown size.
	if spot {
		cores[SpotCores] += size.VCPUs
	}
	if !spot || s.behaviour.SpotUsesRegularQuota {
		cores[RegionalCores] += size.VCPUs
		cores[size.Family] += size.VCPUs
	}
}

// usage counts every machine that exists, whatever state its pool is in.
func (s *Server) usage() map[string]int {
	cores := map[string]int{}
	for _, p := range s.pools {
		for _, m := range p.machines {
			s.charge(cores, m.Size, p.spec.spot())
		}
	}
	return cores
}

// checkCores refuses machines of the given sizes that would exceed a quota.
func (s *Server) checkCores(code string, sizes []string, spot bool) error {
	asked, used := map[string]int{}, s.usage()
	for _, size := range sizes {
		s.charge(asked, size, spot)
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if limit := s.quota(name); used[name]+asked[name] > limit {
			return badRequest(code, "Insufficient vcpu quota requested %d, remaining %d for family %s for region %s. Current Limit: %d, Current Usage: %d.",
				asked[name], max(limit-used[name], 0), name, Location, limit, used[name])
		}
	}
	return nil
}

func (ch *change) checkQuota() error {
	missing, _ := ch.after.difference()
	restartable := len(ch.after.machines) - len(ch.after.running())
	return ch.server.checkCores("ErrCode_InsufficientVCPUQuota", missing[min(restartable, len(missing)):], ch.after.spec.spot())
}

func (sp spec) sharedResources() []string {
	return []string{strings.ToLower(sp.NodePublicIPPrefixID), strings.ToLower(sp.CapacityReservationGroupID), strings.ToLower(sp.HostGroupID)}
}

// checkCapacity refuses one more machine where a resource that pools share is used up.
func (s *Server) checkCapacity(sp spec) error {
	for _, id := range sp.sharedResources() {
		left, limited := s.capacities[id]
		for _, p := range s.pools {
			if slices.Contains(p.spec.sharedResources(), id) {
				left -= len(p.machines)
			}
		}
		if limited && left < 1 {
			return failure("AllocationFailed", "Allocation failed: '%s' has no capacity left.", id)
		}
	}
	return nil
}

func (s *Server) listUsages(*call) (reply, error) {
	quotas := []string{RegionalCores, SpotCores}
	for _, size := range s.sizes {
		if !slices.Contains(quotas, size.Family) {
			quotas = append(quotas, size.Family)
		}
	}
	used := s.usage()
	value := make([]object, len(quotas))
	for i, name := range quotas {
		// A family's case is irregular, so this one differs from its SKUs'.
		shown := strings.Replace(name, "StandardDdsv6", "standardDDSv6", 1)
		value[i] = object{"limit": s.quota(name), "unit": "Count", "currentValue": used[name], "name": object{"value": shown, "localizedValue": shown + " vCPUs"}}
	}
	return replyOK(object{"value": value})
}
