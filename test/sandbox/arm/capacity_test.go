package arm_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

const (
	noQuota = "ErrCode_InsufficientVCPUQuota"
	noRange = "InsufficientSubnetSize"
	compute = arm.SubscriptionScope + "/providers/Microsoft.Compute"
)

func (a *azure) usage(name string) int {
	for _, item := range a.call(http.MethodGet, compute+"/locations/eastus/usages?api-version=2024-07-01", "").list() {
		if item.Text("name.value") == name {
			return item.Int("currentValue")
		}
	}
	return -1
}

func TestQuota(t *testing.T) {
	for _, quota := range []string{arm.RegionalCores, "standardDSv3Family"} {
		a := start(t)
		a.SetQuota(quota, 15)
		refused(t, a.put("blue", twoNodes), noQuota, "requested 8, remaining 7")
		a.SetQuota(quota, 16)
		a.Inject(arm.Fault{Kind: arm.AllocationFailure, Survivors: 1})
		refused(t, a.put("blue", twoNodes), "AllocationFailed", "")
		equal(t, "usage with a Failed pool", a.usage(quota), 12)
		must(t, a.put("blue", twoNodes))
		refused(t, a.update("blue", `{"enableFIPS":true}`), "QuotaExceeded", "") // No quota to surge.
	}
}

func TestSpotQuota(t *testing.T) {
	bothWays(t, func(t *testing.T, both bool) {
		a := start(t, arm.UserPool("spot", d4, 1).Spot())
		a.Configure(func(b *arm.Behaviour) { b.SpotUsesRegularQuota = both })
		equal(t, "usage", []int{a.usage(arm.SpotCores), a.usage(arm.RegionalCores)}, []int{4, either(both, 12, 8)})
		a.SetQuota(arm.SpotCores, 4)
		refused(t, a.update("spot", `{"count":2}`), noQuota, arm.SpotCores)
		must(t, a.update("spot", `{"enableFIPS":true}`)) // A spot pool rolls without surge.
	})
}

func TestPoolsShareAPublicIPPrefix(t *testing.T) {
	a := start(t, arm.UserPool("blue", d4, 3).With(`{"nodePublicIPPrefixID":"/prefix"}`))
	a.SetCapacity("/prefix", 4)
	refused(t, a.put("green", toJSON(t, a.Settings("blue"))), "AllocationFailed", "/prefix")
	equal(t, "machines", len(a.Machines("green")), 1)
}

// The default pool has 2 nodes and may grow to 3. Each case gives the most that a new pool may plan for.
func TestAddressesCountMaximaAndSurge(t *testing.T) {
	nodes, pods := arm.SubnetID("vnet", "nodes"), arm.SubnetID("vnet", "pods")
	const flat = `{"networkProfile":{"networkPluginMode":null,"podCidr":null}}`
	onPodSubnet := fmt.Sprintf(`"vnetSubnetID":%q,"podSubnetID":%q,"maxPods":16`, nodes, pods)
	for name, tc := range map[string]struct {
		cluster, properties, code string
		most                      int
	}{
		"node subnet":   {flat, fmt.Sprintf(`"vnetSubnetID":%q,"maxPods":30`, nodes), noRange, 4},
		"overlay":       {`{"networkProfile":{"podCidr":"10.244.0.0/20"}}`, `"maxPods":30`, noRange, 12},
		"overlay nodes": {`{"networkProfile":{"podCidr":"10.0.0.0/8"}}`, fmt.Sprintf(`"vnetSubnetID":%q`, nodes), noRange, 245},
		"kubenet":       {`{"networkProfile":{"networkPlugin":"kubenet","podCidr":"10.0.0.0/8"}}`, `"maxPods":30`, badParameter, 397},
		"dynamic pods":  {flat, onPodSubnet, noRange, 11},
		"static block":  {flat, onPodSubnet + `,"podIPAllocationMode":"StaticBlock"`, noRange, 3},
		"ports":         {`{"networkProfile":{"loadBalancerProfile":{"allocatedOutboundPorts":8000}}}`, `"maxPods":30`, "InvalidLoadBalancerProfileAllocatedOutboundPorts", 5},
	} {
		t.Run(name, func(t *testing.T) {
			a := startWith(t, arm.Options{
				Cluster: tc.cluster,
				Subnets: []arm.Subnet{{ID: nodes, Prefix: "10.1.0.0/24", OtherAddresses: 2}, {ID: pods, Prefix: "10.2.0.0/24"}},
				Pools:   []arm.Pool{arm.SystemPool("default", d4, 2).Autoscale(1, 3).With("{" + tc.properties + "}")},
			})
			put := func(maxCount int) error {
				return a.put("blue", fmt.Sprintf(`{"vmSize":%q,"count":0,"enableAutoScaling":true,"minCount":0,"maxCount":%d,%s}`, d4, maxCount, tc.properties))
			}
			refused(t, put(tc.most+1), tc.code, "")
			must(t, put(tc.most))
		})
	}
}

func TestSubnets(t *testing.T) {
	id, elsewhere := arm.SubnetID("vnet", "nodes"), arm.SubnetID("other", "nodes")
	a := startWith(t, arm.Options{
		Subnets: []arm.Subnet{{ID: elsewhere, Prefix: "10.9.0.0/24"}},
		Pools:   []arm.Pool{arm.SystemPool("default", d4, 2).With(fmt.Sprintf(`{"vnetSubnetID":%q}`, id))},
	})
	a.SetSubnet(arm.Subnet{ID: id, Prefix: "10.1.0.0/29", OtherAddresses: 1})
	subnet := a.call(http.MethodGet, id+"?api-version=2024-05-01", "").body.Object("properties")
	taken, _ := subnet.Get("ipConfigurations").([]any)
	equal(t, "subnet", []any{subnet.Text("addressPrefix"), len(taken)}, []any{"10.1.0.0/29", 3})
	refused(t, a.update("default", `{"enableFIPS":true}`), "SubnetIsFull", "")
	refused(t, a.put("blue", fmt.Sprintf(`{"vmSize":%q,"count":1,"vnetSubnetID":%q}`, d4, elsewhere)), badParameter, "virtual network")
}

func TestSKUs(t *testing.T) {
	a := start(t)
	a.SetSize(arm.Size{Name: d8, Family: "standardDSv5Family", VCPUs: 8, RestrictedZones: []string{"1"}})
	restrictions := func(query string) (got []string) {
		for _, sku := range a.call(http.MethodGet, compute+"/skus?api-version=2021-07-01"+query, "").list() {
			if sku.Text("name") == d8 {
				got = append(got, toJSON(t, sku.Get("restrictions")))
			}
		}
		return got
	}
	equal(t, "regions without a filter", len(restrictions("")), 2)
	equal(t, "with one", restrictions("&$filter="+url.QueryEscape("location eq 'eastus'")), []string{
		`[{"reasonCode":"NotAvailableForSubscription","restrictionInfo":{"locations":["eastus"],"zones":["1"]},"type":"Zone","values":["eastus"]}]`,
	})
}

func TestAvailableVersions(t *testing.T) {
	a := start(t)
	a.SetVersions("1.35.1", "1.34.3", "1.31.10", "1.31.9", "1.30.1")
	got, err := a.pools.GetAvailableAgentPoolVersions(t.Context(), arm.ResourceGroup, arm.ClusterName, nil)
	must(t, err)
	var versions []string
	for _, item := range got.Properties.AgentPoolVersions {
		versions = append(versions, *item.KubernetesVersion)
	}
	equal(t, "versions", versions, []string{"1.31.9", "1.31.10", "1.34.3"})
}
