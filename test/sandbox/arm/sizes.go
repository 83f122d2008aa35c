package arm

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Size is a VM size. Every size is offered in zones 1, 2 and 3, unless restricted.
type Size struct {
	Name, Family string
	VCPUs        int
	MemoryGiB    float64
	DataDisks    int
	// The local disks that can hold an ephemeral OS disk.
	TempGiB, CacheGiB, NVMeGiB int
	GPUs                       int

	Arm64, Gen1Only, Gen2Only                  bool
	NVMeOnly, Confidential                     bool
	NoPremium, NoEphemeral, NoEncryptionAtHost bool
	// Restricted and RestrictedZones withhold the size from this subscription.
	Restricted      bool
	RestrictedZones []string
}

// catalogue lists the sizes. The restrictions are made up.
func catalogue() []Size {
	return []Size{
		// Figures from the recorded SKUs in Azure/karpenter-provider-azure, pkg/fake.
		{Name: "Standard_D2s_v3", Family: "standardDSv3Family", VCPUs: 2, MemoryGiB: 8, DataDisks: 4, TempGiB: 16, CacheGiB: 50},
		{Name: "Standard_D4s_v3", Family: "standardDSv3Family", VCPUs: 4, MemoryGiB: 16, DataDisks: 8, TempGiB: 32, CacheGiB: 100},
		{Name: "Standard_DS2_v2", Family: "standardDSv2Family", VCPUs: 2, MemoryGiB: 7, DataDisks: 8, TempGiB: 14, CacheGiB: 86},
		{Name: "Standard_B1s", Family: "standardBSFamily", VCPUs: 1, MemoryGiB: 1, DataDisks: 2, TempGiB: 4, CacheGiB: 30},
		{Name: "Standard_D2_v3", Family: "standardDv3Family", VCPUs: 2, MemoryGiB: 8, DataDisks: 4, TempGiB: 50, Gen1Only: true, NoPremium: true, NoEphemeral: true, NoEncryptionAtHost: true},
		{Name: "Standard_D16plds_v5", Family: "standardDPLDSv5Family", VCPUs: 16, MemoryGiB: 32, DataDisks: 32, TempGiB: 600, CacheGiB: 400, Arm64: true, Gen2Only: true},
		{Name: "Standard_NC6s_v3", Family: "standardNCSv3Family", VCPUs: 6, MemoryGiB: 112, DataDisks: 12, TempGiB: 736, CacheGiB: 320, GPUs: 1},
		{Name: "Standard_NC16as_T4_v3", Family: "Standard NCASv3_T4 Family", VCPUs: 16, MemoryGiB: 110, DataDisks: 32, TempGiB: 352, CacheGiB: 144, GPUs: 1},
		{Name: "Standard_E4d_v5", Family: "standardEDv5Family", VCPUs: 4, MemoryGiB: 32, DataDisks: 8, TempGiB: 150, NoPremium: true, RestrictedZones: []string{"3"}},
		{Name: "Standard_F16s_v2", Family: "standardFSv2Family", VCPUs: 16, MemoryGiB: 32, DataDisks: 32, TempGiB: 128, CacheGiB: 256, Restricted: true},

		// Illustrative: scaled from their relatives above.
		{Name: "Standard_D8s_v3", Family: "standardDSv3Family", VCPUs: 8, MemoryGiB: 32, DataDisks: 16, TempGiB: 64, CacheGiB: 200},
		{Name: "Standard_D2s_v5", Family: "standardDSv5Family", VCPUs: 2, MemoryGiB: 8, DataDisks: 4, NoEphemeral: true},
		{Name: "Standard_D4s_v5", Family: "standardDSv5Family", VCPUs: 4, MemoryGiB: 16, DataDisks: 8, NoEphemeral: true},
		{Name: "Standard_D8s_v5", Family: "standardDSv5Family", VCPUs: 8, MemoryGiB: 32, DataDisks: 16, NoEphemeral: true},
		{Name: "Standard_D16s_v5", Family: "standardDSv5Family", VCPUs: 16, MemoryGiB: 64, DataDisks: 32, NoEphemeral: true},
		{Name: "Standard_D2ds_v5", Family: "standardDDSv5Family", VCPUs: 2, MemoryGiB: 8, DataDisks: 4, TempGiB: 75},
		{Name: "Standard_D4ds_v5", Family: "standardDDSv5Family", VCPUs: 4, MemoryGiB: 16, DataDisks: 8, TempGiB: 150},
		{Name: "Standard_D8ds_v5", Family: "standardDDSv5Family", VCPUs: 8, MemoryGiB: 32, DataDisks: 16, TempGiB: 300},
		{Name: "Standard_D4ds_v6", Family: "StandardDdsv6Family", VCPUs: 4, MemoryGiB: 16, DataDisks: 12, NVMeGiB: 220, Gen2Only: true, NVMeOnly: true},
		{Name: "Standard_D4plds_v5", Family: "standardDPLDSv5Family", VCPUs: 4, MemoryGiB: 8, DataDisks: 8, TempGiB: 150, Arm64: true, Gen2Only: true},
	}
}

func allZones() []string { return []string{"2", "3", "1"} }

// SetSize adds a size to the catalogue, or replaces the one of that name.
func (s *Server) SetSize(size Size) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sizes = append(slices.DeleteFunc(s.sizes, func(other Size) bool { return other.Name == size.Name }), size)
}

func (s *Server) findSize(name string) (Size, error) {
	for _, size := range s.sizes {
		if strings.EqualFold(size.Name, name) {
			return size, nil
		}
	}
	return Size{}, sizeNotAllowed(name)
}

func sizeNotAllowed(name string) error {
	return badRequest("BadRequest", "The VM size of '%s' is not allowed in your subscription in location '%s'.", name, Location)
}

// localDisks has the size of each placement of an ephemeral OS disk.
func (z Size) localDisks() []int { return []int{z.CacheGiB, z.TempGiB, z.NVMeGiB} }

// ephemeralGiB is the largest ephemeral OS disk that fits in any placement.
func (z Size) ephemeralGiB() int { return pick(z.NoEphemeral, 0, slices.Max(z.localDisks())) }

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (z Size) capabilities() []object {
	var capabilities []object
	add := func(name, value string) { capabilities = append(capabilities, object{"name": name, "value": value}) }
	add("MaxResourceVolumeMB", strconv.Itoa(z.TempGiB<<10))
	add("vCPUs", strconv.Itoa(z.VCPUs))
	add("vCPUsAvailable", strconv.Itoa(z.VCPUs))
	add("MemoryGB", strconv.FormatFloat(z.MemoryGiB, 'f', -1, 64))
	add("MaxDataDiskCount", strconv.Itoa(z.DataDisks))
	add("HyperVGenerations", pick(z.Gen1Only, "V1", pick(z.Gen2Only, "V2", "V1,V2")))
	add("CpuArchitectureType", pick(z.Arm64, "Arm64", "x64"))
	add("LowPriorityCapable", "True")
	add("PremiumIO", pick(z.NoPremium, "False", "True"))
	add("EphemeralOSDiskSupported", pick(z.NoEphemeral, "False", "True"))
	add("EncryptionAtHostSupported", pick(z.NoEncryptionAtHost, "False", "True"))
	if !z.NoEphemeral {
		add("SupportedEphemeralOSDiskPlacements", pick(z.NVMeGiB > 0, "NvmeDisk", "ResourceDisk,CacheDisk"))
	}
	if z.CacheGiB > 0 {
		add("CachedDiskBytes", strconv.FormatInt(int64(z.CacheGiB)<<30, 10))
	}
	if z.NVMeGiB > 0 {
		add("NvmeDiskSizeInMiB", strconv.Itoa(z.NVMeGiB<<10))
	}
	if z.NVMeOnly {
		add("DiskControllerTypes", "NVMe")
	}
	if z.Confidential {
		add("ConfidentialComputingType", "SNP")
	}
	if z.GPUs > 0 {
		add("GPUs", strconv.Itoa(z.GPUs))
	}
	return capabilities
}

func (z Size) sku(location string) object {
	restrictions := []object{}
	restrict := func(kind string, info object) {
		info["locations"] = []string{location}
		restrictions = append(restrictions, object{"type": kind, "values": []string{location}, "restrictionInfo": info, "reasonCode": "NotAvailableForSubscription"})
	}
	if z.Restricted {
		restrict("Location", object{})
	}
	if len(z.RestrictedZones) > 0 {
		restrict("Zone", object{"zones": z.RestrictedZones})
	}
	ultra := object{"Name": allZones(), "capabilities": []object{{"name": "UltraSSDAvailable", "value": "True"}}}
	return object{
		"resourceType": "virtualMachines", "name": z.Name, "tier": "Standard", "size": strings.TrimPrefix(z.Name, "Standard_"),
		"family": z.Family, "locations": []string{location}, "capabilities": z.capabilities(), "restrictions": restrictions,
		"locationInfo": []object{{"location": location, "zones": allZones(), "zoneDetails": pick(z.NoPremium, []object{}, []object{ultra})}},
	}
}

var locationFilter = regexp.MustCompile(`(?i)^location eq '([^']+)'$`)

// listSKUs also lists what a careless reader trips over: another region, and things that are not VMs.
func (s *Server) listSKUs(c *call) (reply, error) {
	locations := []string{"westus2", Location}
	if filter := c.Query.Get("$filter"); filter != "" {
		match := locationFilter.FindStringSubmatch(filter)
		if match == nil {
			return reply{}, armError(http.StatusBadRequest, "InvalidParameter", "Only a filter on location is supported.")
		}
		locations = slices.DeleteFunc(locations, func(location string) bool { return !strings.EqualFold(location, match[1]) })
	}
	value := []object{}
	for _, location := range locations {
		value = append(value, object{"resourceType": "disks", "name": "Premium_LRS", "tier": "Premium", "size": "P10", "locations": []string{location}})
		for _, size := range s.sizes {
			size.Restricted = size.Restricted || location != Location
			value = append(value, size.sku(location))
		}
	}
	return replyOK(object{"value": value})
}
