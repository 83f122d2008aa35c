package preflight

import (
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func sizeIs(name string, change func(*cluster.Size)) func(*world) {
	return func(w *world) { w.size(name, change) }
}

var sizeCases = []checkCase{
	{"unless a pool runs with that disk", "block ephemeral-disk old", says("can hold 100"),
		both(oldIs(set{pool.OSDiskType: "Ephemeral", pool.OSDiskSize: 120}), asks(set{pool.OSDiskSize: 121})), asks(set{pool.MaxPods: 50})},
	{"trusted launch", "block size-feature old", says("secure boot"),
		both(oldIs(set{"securityProfile.enableVTPM": true}), sizeIs(d8, func(s *cluster.Size) { s.NoTrustedLaunch = true })), oldIs(nil)},
	{"years ahead", "note size-retiring old", says("Dsv3", "2029-11-15", "sizes --pool old"), asks(set{pool.VMSize: d2}), asks(set{pool.MaxPods: 50})},
	{"within a year", "warn size-retiring old", says("2028-05-01"),
		both(asks(set{pool.VMSize: d1}), func(w *world) { w.Objects.ReadAt = w.Objects.ReadAt.AddDate(2, 0, 0) }), asks(set{pool.VMSize: d8})},
}

func TestInPlaceResizeIsNamedOnlyWhereAKSAllowsIt(t *testing.T) {
	gen1 := func(s *cluster.Size) { s.Gen2 = false }
	nvme := func(s *cluster.Size) { s.Gen2Only, s.NVMeOnly = true, true }
	disks := func(placements cluster.Placements) func(*cluster.Size) {
		return func(s *cluster.Size) { s.Placements = placements }
	}
	ephemeral := both(oldIs(set{pool.OSDiskType: "Ephemeral", pool.OSDiskSize: 100}), sizeIs(d4, disks(cluster.Placements{100, 32, 0})))
	windows := oldIs(set{pool.OSType: "Windows", pool.OSSKU: "Windows2022", pool.NodeImage: "AKSWindows-2022-containerd-20348.1.1"})
	for name, test := range map[string]struct {
		setUp   func(*world)
		allowed bool
	}{
		"no surge":                  {oldIs(set{pool.MaxSurge: "0", pool.MaxUnavailable: "1"}), false},
		"with another count":        {asks(set{pool.VMSize: d8, pool.Count: 3}), false},
		"to confidential computing": {sizeIs(d8, func(s *cluster.Size) { s.Confidential = true }), false},
		"the disk stays in place":   {both(ephemeral, sizeIs(d8, disks(cluster.Placements{200, 64, 0}))), true},
		"the disk has to move":      {both(ephemeral, sizeIs(d8, disks(cluster.Placements{0, 300, 0}))), false},
		"SCSI to NVMe":              {sizeIs(d8, nvme), true},
		"SCSI to NVMe with FIPS":    {both(sizeIs(d8, nvme), oldIs(set{"enableFIPS": true})), false},
		"NVMe to SCSI":              {sizeIs(d4, nvme), false},
		"generation 1 to 2":         {sizeIs(d4, gen1), true},
		"generation 2 to 1":         {sizeIs(d8, gen1), false},
		"generation 1 to NVMe":      {both(sizeIs(d4, gen1), sizeIs(d8, nvme)), false},
		"Windows":                   {windows, true},
		"Windows to NVMe":           {both(windows, sizeIs(d8, nvme)), false},
	} {
		w := newWorld(t)
		test.setUp(w)
		if named := len(w.check().withID(inPlaceResize)) > 0; named != test.allowed {
			t.Errorf("%s: the resize in place is named = %v", name, named)
		}
	}
}
