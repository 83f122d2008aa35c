package azure

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

// skuWith builds a SKU from capabilities written as NAME=VALUE.
func skuWith(t *testing.T, capabilities string) resourceSKU {
	t.Helper()
	var items []string
	for capability := range strings.FieldsSeq(capabilities) {
		name, value, _ := strings.Cut(capability, "=")
		items = append(items, fmt.Sprintf(`{"name": %q, "value": %q}`, name, value))
	}
	var sku resourceSKU
	must(t, json.Unmarshal([]byte(`{"capabilities": [`+strings.Join(items, ",")+`]}`), &sku))
	return sku
}

// The figures are Azure's for southcentralus, as Azure/karpenter-provider-azure records them in pkg/fake.
func TestEphemeralDiskGoesOnTheLargestLocalDisk(t *testing.T) {
	const (
		unlisted    = "EphemeralOSDiskSupported=True "
		cacheOrTemp = unlisted + "SupportedEphemeralOSDiskPlacements=ResourceDisk,CacheDisk "
	)
	for name, test := range map[string]struct {
		capabilities string
		want         int
	}{
		"D16plds_v5, temp over cache": {cacheOrTemp + "MaxResourceVolumeMB=614400 CachedDiskBytes=429496729600", 600},
		"B20ms":                       {cacheOrTemp + "MaxResourceVolumeMB=163840 CachedDiskBytes=32212254720", 160},
		"NC16as_T4_v3":                {cacheOrTemp + "MaxResourceVolumeMB=360448 CachedDiskBytes=154618822656", 352},
		"NC6s_v3":                     {cacheOrTemp + "MaxResourceVolumeMB=753664 CachedDiskBytes=343597383680", 736},
		"DS2_v2, cache over temp":     {cacheOrTemp + "MaxResourceVolumeMB=14336 CachedDiskBytes=92341796864", 86},
		"D64s_v3":                     {cacheOrTemp + "MaxResourceVolumeMB=524288 CachedDiskBytes=1717986918400", 1600},
		"E4d_v5, no cache":            {cacheOrTemp + "MaxResourceVolumeMB=153600", 150},
		"NC24ads_A100_v4, whose NVMe disk cannot hold one": {
			cacheOrTemp + "MaxResourceVolumeMB=65536 CachedDiskBytes=274877906944 NvmeDiskSizeInMiB=915527", 256,
		},
		"D128ds_v6":                {unlisted + "SupportedEphemeralOSDiskPlacements=NvmeDisk MaxResourceVolumeMB=0 NvmeDiskSizeInMiB=7208960", 7040},
		"D2_v2, with a temp disk":  {"EphemeralOSDiskSupported=False MaxResourceVolumeMB=102400", 0},
		"D4s_v3 in an older reply": {unlisted + "MaxResourceVolumeMB=32768 CachedDiskBytes=107374182400", 100},
	} {
		t.Run(name, func(t *testing.T) { same(t, skuWith(t, test.capabilities).asSize().EphemeralGB, test.want) })
	}
}

func TestCapabilitiesAreUnderstood(t *testing.T) {
	for capabilities, want := range map[string]cluster.Size{
		"vCPUs=8 vCPUsAvailable=2 MemoryGB=218.75 TrustedLaunchDisabled=True":   {VCPUs: 8, ConstrainedVCPUs: 2, MemoryGB: 218.75, NoTrustedLaunch: true},
		"vCPUs=2 vCPUsAvailable=2 HyperVGenerations=V1":                         {VCPUs: 2},
		"HyperVGenerations=V1,V2 DiskControllerTypes=SCSI,NVMe":                 {Gen2: true},
		"HyperVGenerations=V2 DiskControllerTypes=NVMe":                         {Gen2: true, Gen2Only: true, NVMeOnly: true},
		"ConfidentialComputingType=SNP GPUs=1 MaxDataDiskCount=8":               {Confidential: true, GPUs: 1, MaxDataDisks: 8},
		"PremiumIO=True EncryptionAtHostSupported=True LowPriorityCapable=True": {PremiumIO: true, EncryptionAtHost: true, CanSpot: true},
	} {
		want.Architecture = "amd64"
		same(t, skuWith(t, capabilities).asSize(), want)
	}
	same(t, skuWith(t, "CpuArchitectureType=Arm64").asSize().Architecture, "arm64")
}

func TestRestrictionsAndQuotaOfASize(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	s.SetQuota("standardDSv3Family", 50)
	snapshot := supplied(t, c)
	inTwoZones, _ := snapshot.Size("standard_e4d_v5")
	withheld, _ := snapshot.Size("Standard_F16s_v2")
	same(t, [][]string{inTwoZones.Zones, withheld.Zones}, [][]string{{"1", "2"}, nil})
	same(t, []string{inTwoZones.Restricted, withheld.Restricted}, []string{"", "NotAvailableForSubscription"})

	inUse, _ := snapshot.Size(smallSize)
	free, known := snapshot.FreeVCPUs(inUse, false)
	same(t, []any{free, known}, []any{30, true})
	_, known = snapshot.FreeVCPUs(cluster.Size{Family: "unlisted"}, false)
	same(t, known, false)
}
