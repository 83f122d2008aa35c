package azure

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func staticAccess(admin bool) arm.Access {
	if admin {
		return arm.Access{Server: "https://127.0.0.1:6443", Token: "admin-secret"}
	}
	return arm.Access{Server: "https://127.0.0.1:6443", Token: "user-secret"}
}

func availabilitySet() []arm.Pool {
	return []arm.Pool{arm.SystemPool("default", smallSize, 3).AvailabilitySet()}
}

func TestClusterComesWithEveryPoolInOrder(t *testing.T) {
	_, c := simulate(t, arm.Options{Pools: []arm.Pool{
		arm.UserPool("zebra", smallSize, 1), arm.SystemPool("main", smallSize, 2), arm.UserPool("batch", smallSize, 0), arm.UserPool("web", smallSize, 1),
	}})
	found, pools, err := c.Cluster(t.Context())
	must(t, err)
	same(t, []string{found.Location, found.NodeResourceGroup, found.Version}, []string{arm.Location, arm.NodeResourceGroup, arm.DefaultKubernetesVersion})
	var names []string
	for _, p := range pools {
		names = append(names, p.Name)
	}
	same(t, names, []string{"batch", "main", "web", "zebra"})
}

func TestClusterDocumentIsUnderstood(t *testing.T) {
	var document managedCluster
	must(t, json.Unmarshal([]byte(`{"location": "uksouth", "sku": {"name": "Automatic"}, "identity": {"type": "UserAssigned"}, "properties": {
		"provisioningState": "Stopping", "powerState": {"code": "Stopped"}, "kubernetesVersion": "1.33", "currentKubernetesVersion": "1.33.5",
		"nodeResourceGroup": "nodes", "maxAgentPools": 100, "privateFQDN": "inner.example", "azurePortalFQDN": "portal.example",
		"apiServerAccessProfile": {"enablePrivateCluster": true, "authorizedIPRanges": ["203.0.113.0/24"]},
		"windowsProfile": {"adminUsername": "ops"}, "nodeProvisioningProfile": {"mode": "Auto"},
		"securityProfile": {"azureKeyVaultKms": {"enabled": true, "keyVaultNetworkAccess": "Private"}},
		"networkProfile": {"networkPlugin": "Azure", "networkPluginMode": "Overlay", "loadBalancerSku": "Standard", "outboundType": "loadBalancer",
			"podCidr": "10.244.0.0/16", "podCidrs": ["10.244.0.0/16", "fd00::/64"],
			"loadBalancerProfile": {"allocatedOutboundPorts": 4000, "effectiveOutboundIPs": [{"id": "/one"}]}}}}`), &document))
	same(t, document.asCluster(shopID), cluster.Cluster{
		ID: shopID, Location: "uksouth", NodeResourceGroup: "nodes", State: "Stopping", Stopped: true, Version: "1.33.5", MaxPools: 100,
		Private: true, HasWindowsProfile: true, UserAssignedIdentity: true, AutoProvisioning: true, Automatic: true, PrivateKMS: true,
		FQDNs: []string{"inner.example", "portal.example"}, AuthorizedRanges: []string{"203.0.113.0/24"},
		Network: cluster.Network{
			Plugin: "azure", PluginMode: "overlay", PodRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
			LoadBalancerSKU: "standard", OutboundType: "loadbalancer", OutboundIPs: []string{"/one"}, OutboundPorts: 4000,
		},
	})
}

func TestAvailabilitySetIsScaledAndMigrated(t *testing.T) {
	for name, getWorks := range map[string]bool{"pool API refuses": false, "pool API answers": true} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{
				Pools: availabilitySet(), Behaviour: arm.Behaviour{AvailabilitySetPoolGetWorks: getWorks},
				Cluster: `{"servicePrincipalProfile": {"clientId": "app"}, "futureProfile": {"on": true}}`,
			})
			ctx, done, eTag := t.Context(), finish(t.Context()), s.Cluster().Text("eTag")
			same(t, livePool(t, c, "default").IsAvailabilitySet(), true)

			must(t, done(c.ScaleAvailabilitySet(ctx, 4)))
			same(t, livePool(t, c, "default").Count(), 4)
			same(t, lastWrite(s).Header.Get("If-Match"), eTag)
			same(t, lastWrite(s).Document().Get("properties.servicePrincipalProfile"), nil)

			midway := make(chan []pool.Pool, 1)
			s.On(arm.Migrating, func(arm.Event) {
				_, pools, _ := c.Cluster(ctx)
				midway <- pools
			})
			must(t, done(c.Migrate(ctx)))
			same(t, len(<-midway), 1)
			same(t, lastWrite(s).Document().Get("properties.futureProfile.on"), true)
			migrated, pools, err := c.Cluster(ctx)
			must(t, err)
			same(t, pools[0].Properties.Text(pool.Type), pool.VirtualMachines)
			same(t, pools[0].Count(), 4)
			same(t, migrated.Network.LoadBalancerSKU, "standard")
			addresses, err := c.EgressAddresses(ctx, migrated)
			if err != nil || len(addresses) != 1 || !netip.MustParseAddr(addresses[0]).Is4() {
				t.Errorf("egress addresses %q: %v", addresses, err)
			}

			hasClass(t, done(c.Migrate(ctx)), Stale)
			hasClass(t, done(c.ScaleAvailabilitySet(ctx, 5)), Stale)
			same(t, len(s.Writes()), 2)
		})
	}
}

func TestMigratingClusterIsReadWhateverThePoolAPISays(t *testing.T) {
	for body, status := range map[string]int{
		`{"code": "BadRequest"}`: http.StatusBadRequest,
		`{"value": []}`:          http.StatusOK,
		`{"value": [{"name": "default", "properties": {"type": "AvailabilitySet"}}]}`: http.StatusOK,
	} {
		c := script(t, func(w http.ResponseWriter, req *http.Request) {
			if strings.HasSuffix(req.URL.Path, "/agentPools") {
				reply(w, status, body)
				return
			}
			reply(w, http.StatusOK, `{"location": "eastus", "properties": {"provisioningState": "Updating",
				"agentPoolProfiles": [{"name": "default", "type": "VirtualMachines"}]}}`)
		})
		_, pools, err := c.Cluster(t.Context())
		if err != nil || len(pools) != 1 || pools[0].IsAvailabilitySet() {
			t.Errorf("after %s: %v, %v", body, pools, err)
		}
	}
}

func TestReplyWithoutPoolsDoesNotMakeAPoolMissing(t *testing.T) {
	for clusterBody, words := range map[string]string{
		`{}`: "does not describe a cluster",
		`{"location": "eastus", "properties": {"agentPoolProfiles": [{"name": "work"}]}}`: "came back empty",
	} {
		c := script(t, func(w http.ResponseWriter, req *http.Request) {
			if strings.HasSuffix(req.URL.Path, "/work") {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write([]byte(clusterBody))
		})
		_, _, err := c.Pool(t.Context(), "work")
		hasClass(t, err, Uncertain, words)
	}
}

func TestKubeconfig(t *testing.T) {
	s, c := simulate(t, arm.Options{Access: staticAccess})
	for _, admin := range []bool{false, true} {
		text, err := c.Kubeconfig(t.Context(), admin)
		must(t, err)
		same(t, strings.Contains(string(text), staticAccess(admin).Token), true)
	}
	must(t, s.PatchCluster(`{"disableLocalAccounts": true, "aadProfile": {"managed": true}}`))
	_, err := c.Kubeconfig(t.Context(), true)
	hasClass(t, err, Refused, "leave out --admin")
}
