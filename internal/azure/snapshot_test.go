package azure

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func supplied(t *testing.T, c *Client, subnetIDs ...string) *cluster.Snapshot {
	t.Helper()
	found, pools, err := c.Cluster(t.Context())
	must(t, err)
	snapshot := &cluster.Snapshot{Cluster: found, Pools: pools}
	c.Supply(t.Context(), snapshot, subnetIDs)
	return snapshot
}

func lockNames(locks []cluster.Lock) []string {
	var names []string
	for _, lock := range locks {
		names = append(names, lock.Name+" "+lock.Level)
	}
	return slices.Sorted(slices.Values(names))
}

func TestSupplyFillsEverySource(t *testing.T) {
	subnet := arm.Subnet{ID: arm.SubnetID("Net", "Nodes"), Prefix: "10.1.0.0/24", OtherAddresses: 7}
	s, c := simulate(t, arm.Options{Subnets: []arm.Subnet{subnet}})
	s.SetQuota("standardDSv3Family", 50)
	s.SetVersions("1.34.3")
	s.Deny("*/delete")
	s.SetLocks(
		arm.Lock{Name: "subscription", Scope: arm.SubscriptionScope, Level: arm.CanNotDelete},
		arm.Lock{Name: "group", Scope: arm.ResourceGroupID, Level: arm.CanNotDelete},
		arm.Lock{Name: "cluster", Scope: arm.ClusterID, Level: arm.ReadOnly},
		arm.Lock{Name: "disk", Scope: arm.NodeResourceGroupID + "/providers/Microsoft.Compute/disks/data", Level: arm.CanNotDelete},
		arm.Lock{Name: "neighbour", Scope: arm.ClusterID + "2", Level: arm.ReadOnly},
		arm.Lock{Name: "elsewhere", Scope: arm.ResourceGroupID + "2", Level: arm.ReadOnly},
	)
	snapshot := supplied(t, c, subnet.ID, "", strings.ToUpper(subnet.ID))
	same(t, snapshot.Unread, nil)
	same(t, snapshot.Quotas["standarddsv3family"], cluster.Quota{Used: 20, Limit: 50})
	same(t, snapshot.Versions, []string{"1.34.3"})
	same(t, snapshot.Permissions, []cluster.Permission{{Actions: []string{"*"}, NotActions: []string{"*/delete"}}})
	same(t, lockNames(snapshot.Locks), []string{"cluster ReadOnly", "disk CanNotDelete", "group CanNotDelete", "subscription CanNotDelete"})
	same(t, snapshot.Subnets, map[string]cluster.Subnet{
		strings.ToLower(subnet.ID): {Ranges: []netip.Prefix{netip.MustParsePrefix(subnet.Prefix)}, Used: 7},
	})
}

func TestWhatCannotBeReadIsNamedAndTheRestSupplied(t *testing.T) {
	subnet := arm.Subnet{ID: arm.SubnetID("net", "nodes"), Prefix: "10.1.0.0/24"}
	s, c := simulate(t, arm.Options{Subnets: []arm.Subnet{subnet}})
	s.Deny("Microsoft.Compute/locations/usages/read")
	s.Inject(arm.Fault{Kind: arm.Throttled, PathContains: "/skus", Times: arm.Always})
	s.Inject(arm.Fault{Kind: arm.ErrorReply, PathContains: "/availableAgentPoolVersions", Times: arm.Always})
	snapshot := supplied(t, c, arm.ClusterID, subnet.ID)
	same(t, slices.Sorted(maps.Keys(snapshot.Unread)), []cluster.Source{cluster.SourceSizes, cluster.SourceVersions, cluster.SourceQuotas, cluster.SourceSubnets})
	same(t, snapshot.Unread[cluster.SourceQuotas], "this identity may not list the quotas of eastus")
	same(t, []int{len(snapshot.Subnets), len(snapshot.Permissions)}, []int{1, 1})
}

func TestLocksAreReadByGroupWithoutARightOnTheSubscription(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	s.SetLocks(arm.Lock{Name: "group", Scope: arm.ResourceGroupID, Level: arm.ReadOnly}, arm.Lock{Name: "nodes", Scope: arm.NodeResourceGroupID, Level: arm.ReadOnly})
	s.Inject(arm.Fault{Kind: arm.ErrorReply, PathContains: arm.SubscriptionScope + locksPath, Status: http.StatusForbidden, Code: "AuthorizationFailed"})
	snapshot := supplied(t, c)
	same(t, lockNames(snapshot.Locks), []string{"group ReadOnly", "nodes ReadOnly"})
	same(t, snapshot.Unread, nil)
}

func TestEmptyListIsNotTakenForAFact(t *testing.T) {
	c := script(t, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, `{"value": []}`) })
	snapshot := cluster.Snapshot{Cluster: cluster.Cluster{Location: "eastus"}}
	c.Supply(t.Context(), &snapshot, nil)
	same(t, slices.Sorted(maps.Keys(snapshot.Unread)), []cluster.Source{cluster.SourceSizes, cluster.SourcePermissions, cluster.SourceVersions, cluster.SourceQuotas})
}
