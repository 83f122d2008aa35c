package terraform

import (
	"os"
	"testing"

	"github.com/aksrotate/aksrotate/internal/pool"
)

func FuzzReadPlan(f *testing.F) {
	recording, err := os.ReadFile("testdata/replace-unknown.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(recording)
	for _, change := range []string{
		edit{actions: replace, after: `"max_pods":9`, replacePaths: `["default_node_pool",0,"max_pods"]`}.inCluster(),
		edit{after: `"kubelet_config":[{"pod_max_pid":9}],"node_network_profile":[{"allowed_host_ports":[{"port_start":80}]}]`, unknown: `"name":true`}.inPool(),
		az(edit{actions: replace, replacePaths: `["body"]`, before: profiles(`"name":"a"`), after: profiles(`"name":"a","vnetSubnetID":"/b"`)}).cluster(),
		az(edit{after: large}).pool() + "," + az(edit{after: `"tags":{"a":"b"}`}).poolUpdate(),
		action(armPool, shop.String()+"/agentPools/work", "POST", ""),
	} {
		f.Add([]byte(planOf(change)))
	}
	f.Fuzz(func(t *testing.T, plan []byte) {
		_, clustersErr := Clusters(plan)
		result, err := ReadPlan(plan, shop)
		if clustersErr != nil && err == nil {
			t.Errorf("only Clusters refuses the plan: %v", clustersErr)
		}
		if len(result.Pools) > 0 && len(result.Refusals) > 0 {
			t.Errorf("a plan that destroys the cluster also changes pools: %+v", result)
		}
		for _, request := range result.Pools {
			before := pool.Pool{Name: request.Pool}
			after := before.With(request.Edits...)
			Handovers(shop, nil, []Outcome{{Before: &before, After: &after, Asked: request}, {Before: &after, After: &before, Asked: request, Rollback: true}})
		}
	})
}
