package render

import (
	"strings"
	"testing"
	"time"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/inventory"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func TestGoldenInventory(t *testing.T) {
	const jammy = "AKSUbuntu-2204gen2containerd-"
	system := pool.Pool{Name: "system", Properties: pool.Document{
		pool.Mode: pool.System, pool.VMSize: "Standard_D4s_v3", pool.Count: 3.0, pool.Zones: []any{"2", "1", "3"},
		pool.Version: "1.34.3", pool.NodeImage: jammy + "202607.09.0", "provisioningState": pool.Succeeded,
	}}
	apps := system.Renamed("apps").With(
		pool.Edit{Path: pool.Mode, Value: pool.User}, pool.Edit{Path: pool.VMSize, Value: "Standard_D8s_v5"}, pool.Edit{Path: pool.Zones},
		pool.Edit{Path: pool.AutoScaling, Value: true}, pool.Edit{Path: pool.MinCount, Value: 1}, pool.Edit{Path: pool.MaxCount, Value: 9},
		pool.Edit{Path: pool.NodeImage, Value: "AKSUbuntu-2404gen2containerd-202612.08.0"},
	)
	odd := apps.With(pool.Edit{Path: pool.VMSize, Value: "a|b\t<i>\x1b[2J"})
	at := func(name string) cluster.Cluster {
		return cluster.Cluster{ID: cluster.ID{Subscription: "s", ResourceGroup: "shop-rg", Name: name}, Location: "eastus", Version: "1.34.3"}
	}
	clusters := inventory.Build([]*cluster.Listing{
		{Cluster: at("test"), Pools: []pool.Pool{odd}, Unread: "this identity may not read the latest node image"},
		{Cluster: at("shop"), Pools: []pool.Pool{apps, system}, LatestImages: map[string]string{"system": jammy + "202612.08.0", "apps": apps.Image()}},
	}, func(cluster.ID) []string { return nil }, time.Date(2026, time.December, 25, 0, 0, 0, 0, time.UTC))

	var transcript strings.Builder
	for _, format := range []Format{Text, Markdown, Table} {
		document := NewDocument("list", Done)
		document.AddInventory("resource group shop-rg", clusters, nil)
		p := newPiped(t, Options{Format: format})
		p.Result(document)
		transcript.WriteString("=== as " + string(format) + "\n" + p.stdout.String() + p.stderr.String())
	}
	golden(t, "inventory", transcript.String())
}

func TestAnUnfinishedRunIsListedBeforeWhatItHoldsUp(t *testing.T) {
	document := NewDocument("list", Planned)
	document.Inventory = []InventoryEntry{
		{Pool: "apps", Due: []Due{{Kind: inventory.Image, Command: "aksrotate rotate"}}},
		{Pool: "appstmp", Due: []Due{{Kind: inventory.Leftovers, Command: "aksrotate resume"}}},
	}
	p := newPiped(t, Options{})
	p.Result(document)
	_, after, _ := strings.Cut(p.stdout.String(), "aksrotate resume")
	same(t, true, strings.Contains(after, "aksrotate rotate"))
}
