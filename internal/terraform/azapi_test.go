package terraform

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

const group = "/subscriptions/11111111-1111-1111-1111-111111111111/resourceGroups/shop-rg"

// These plans are written from the azapi provider's schema: before and after are the members
// of body.properties, and attributes and unknownAttributes those of the resource after the change.
type azapiEdit struct {
	edit
	attributes, unknownAttributes string
}

func (e azapiEdit) as(resourceType, armType, identity string) string {
	side := func(properties, attributes string) string {
		return object(fmt.Sprintf(`"type":"%s@2026-01-02-preview",%s,"body":{"properties":%s}`, armType, identity, object(properties)), attributes)
	}
	unknown := object(`"output":true,"body":{"properties":`+object(e.unknown)+`}`, e.unknownAttributes)
	return e.json(resourceType, side(e.before, ""), side(e.after, e.attributes), unknown)
}

func (e azapiEdit) poolIdentity() string {
	return fmt.Sprintf(`"name":%q,"parent_id":%q`, cmp.Or(e.label, "work"), cmp.Or(e.id, shop))
}

func (e azapiEdit) pool() string { return e.as(azapiType, armPool, e.poolIdentity()) }

func (e azapiEdit) poolUpdate() string {
	return e.as(azapiUpdateType, strings.ToLower(armPool), e.poolIdentity())
}

func (e azapiEdit) cluster() string {
	e.before = strings.TrimSuffix(`"servicePrincipalProfile":{"secret":"`+secret+`"},`+e.before, ",")
	return e.as(azapiType, armCluster, fmt.Sprintf(`"id":%q,"name":"shop","parent_id":%q,
		"replace_triggers_refs":["properties.nodeResourceGroup","properties.agentPoolProfiles[0].vnetSubnetID"]`, cmp.Or(e.id, shop), group))
}

func (e azapiEdit) clusterUpdate() string {
	e.label = "update"
	return e.as(azapiUpdateType, armCluster, fmt.Sprintf(`"name":"shop","parent_id":%q`, group))
}

func az(e edit) azapiEdit { return azapiEdit{edit: e} }

func profiles(members ...string) string {
	return `"agentPoolProfiles":[{` + strings.Join(members, "},{") + `}]`
}

const (
	replace = "delete,create"
	small   = `"vmSize":"Standard_D4s_v3"`
	large   = `"vmSize":"Standard_D8s_v3"`
)

func TestReadAzapiPlan(t *testing.T) {
	unknownParent := func(e edit) azapiEdit {
		return azapiEdit{edit: e, attributes: `"parent_id":null`, unknownAttributes: `"parent_id":true`}
	}
	generatedName := func(e edit) azapiEdit {
		return azapiEdit{edit: e, attributes: `"name":null`, unknownAttributes: `"name":true`}
	}
	const system = `"name":"default",`
	newSubnet := az(edit{actions: replace, replacePaths: `["body"]`, before: profiles(system + `"vnetSubnetID":"/a"`), after: profiles(system + `"vnetSubnetID":"/b"`)}).cluster()
	requireReadings(t, map[string]struct{ plan, want, note string }{
		"a size replaces a pool": {plan: planOf(az(edit{actions: replace, replacePaths: `["body"]`, before: small, after: large}).pool()), want: `work vmSize="Standard_D8s_v3"`},
		"nulls, order and letter case are noise": {
			plan: planOf(az(edit{before: small + `,"availabilityZones":["1","2"],"enableFIPS":false`, after: `"VMSIZE":"standard_d4s_v3","availabilityZones":[2,1],"maxPods":null,"kubeletConfig":{"podMaxPids":null}`}).pool()),
		},
		"members of an object, and a whole map": {
			plan: planOf(az(edit{before: `"nodeLabels":{"a":"1"}`, after: `"nodeLabels":{"b.io/c":"2"},"kubeletConfig":{"podMaxPids":"99"}`}).pool()),
			want: `work kubeletConfig.podMaxPids=99 nodeLabels={"b.io/c":"2"}`,
		},
		"an empty list clears":           {plan: planOf(az(edit{before: `"nodeTaints":["a:NoSchedule"]`, after: `"nodeTaints":[]`}).pool()), want: `work nodeTaints=[]`},
		"a property no longer set stays": {plan: planOf(az(edit{before: `"maxPods":50,"provisioningState":"Succeeded"`, after: `"maxPods":null`}).pool()), note: "no longer sets maxPods. The pool keeps"},
		"the autoscaler's count":         {plan: planOf(az(edit{before: `"enableAutoScaling":true,"count":5`, after: `"enableAutoScaling":true,"count":1`}).pool()), note: "ignore_changes"},
		"leaving the autoscaler": {
			plan: planOf(az(edit{before: `"enableAutoScaling":true,"minCount":1,"maxCount":3`, after: `"enableAutoScaling":false,"count":2`}).pool()), want: "work count=2 enableAutoScaling=false",
		},
		"a read-only property":           {plan: planOf(az(edit{after: `"nodeImageVersion":"x"`}).pool()), note: "nodeImageVersion of azapi_resource.main, which is left to Terraform"},
		"an unknown property that stays": {plan: planOf(az(edit{before: `"future":{"a":1}`, after: `"future":{"a":1},"maxPods":50`}).pool()), want: "work maxPods=50"},
		"a body as text, as before version 2": {
			plan: planOf(azapiEdit{attributes: `"body":"{\"properties\":{\"maxPods\":50}}"`}.pool()), want: "work maxPods=50",
		},
		"a new pool":                {plan: planOf(az(edit{actions: "create", after: small + `,"enableAutoScaling":true,"minCount":0,"maxCount":3`}).pool()), want: `work add enableAutoScaling=true maxCount=3 minCount=0 vmSize="Standard_D4s_v3" initial:count=0`},
		"a renamed pool":            {plan: planOf(azapiEdit{edit: edit{actions: replace}, attributes: `"name":"next"`}.pool()), want: "work to:next"},
		"a destroyed pool":          {plan: planOf(az(edit{actions: "delete"}).pool()), note: "aksrotate retire --pool work"},
		"a generated name":          {plan: planOf(generatedName(edit{actions: "create,delete", replacePaths: `["body"]`, after: large}).pool()), want: `work vmSize="Standard_D8s_v3"`, note: "keeps its name"},
		"a pool of another cluster": {plan: planOf(az(edit{actions: "no-op"}).cluster(), az(edit{id: other, after: large}).pool())},
		"a pool of an azurerm cluster that would be replaced": {
			plan: planOf(edit{actions: replace, after: `"max_pods":50`, replacePaths: `["default_node_pool",0,"max_pods"]`}.inCluster(), unknownParent(edit{actions: replace, after: large}).pool()),
			want: "default maxPods=50\nwork vmSize=\"Standard_D8s_v3\"", note: "would destroy the cluster",
		},

		"an update of the default pool": {plan: planOf(az(edit{label: "default", before: small, after: large}).poolUpdate()), want: `default vmSize="Standard_D8s_v3"`},
		"a new update adds no pool, and merges maps": {
			plan: planOf(az(edit{actions: "create", after: `"enableFIPS":false,"tags":{"a":"1"}`}).poolUpdate()), want: `work enableFIPS=false tags.a="1"`,
		},
		"an update by resource_id": {
			plan: planOf(azapiEdit{
				edit:       edit{actions: "create", after: large},
				attributes: `"name":null,"parent_id":null,"resource_id":"` + shop.String() + `/agentPools/API"`, unknownAttributes: `"name":true,"parent_id":true`,
			}.poolUpdate()),
			want: `api vmSize="Standard_D8s_v3"`,
		},
		"a deleted update changes nothing": {plan: planOf(az(edit{actions: "delete", before: small}).poolUpdate())},
		"an update beside the pool's own resource": {
			plan: planOf(az(edit{after: `"maxPods":50,"osSKU":"Ubuntu"`}).poolUpdate(), edit{after: `"max_pods":50`}.inPool()), want: `work maxPods=50 osSKU="Ubuntu"`,
		},
		"an update of the cluster's version": {plan: planOf(az(edit{after: `"kubernetesVersion":"1.34"`}).clusterUpdate()), note: "kubernetesVersion of azapi_update_resource.update"},
		"an update of the cluster's pools":   {plan: planOf(az(edit{actions: "create", after: profiles(system + large)}).clusterUpdate()), want: `default vmSize="Standard_D8s_v3"`},

		"a pool in the cluster's body": {
			plan: planOf(az(edit{before: profiles(system+small, `"name":"old"`), after: profiles(`"name":"new",`+small, system+large)}).cluster()),
			want: "default vmSize=\"Standard_D8s_v3\"\nnew add vmSize=\"Standard_D4s_v3\"", note: "no longer lists pool old",
		},
		"a new subnet for the first pool": {
			plan: planOf(newSubnet, unknownParent(edit{label: "default", actions: replace, after: `"vnetSubnetID":"/b"`}).poolUpdate(), unknownParent(edit{actions: replace}).pool()),
			want: `default vnetSubnetID="/b"`, note: "would destroy the cluster (azapi_resource.main) because of body.properties.agentPoolProfiles[0].vnetSubnetID",
		},
		"a new node resource group": {
			plan: planOf(az(edit{actions: replace, replacePaths: `["body"]`, after: `"nodeResourceGroup":"x"`}).cluster(), unknownParent(edit{actions: replace, after: large}).pool()),
			want: "refuse body.properties.nodeResourceGroup",
		},
		"an unknown node resource group": {
			plan: planOf(strings.Replace(newSubnet, `"output":true,"body":{"properties":{}`, `"body":{"properties":{"nodeResourceGroup":true}`, 1)), want: "refuse body.properties.nodeResourceGroup",
		},
		"another first pool": {
			plan: planOf(az(edit{actions: replace, replacePaths: `["body"]`, before: profiles(`"name":"a"`), after: profiles(`"name":"b","vnetSubnetID":"/b"`)}).cluster()),
			want: "refuse body.properties.agentPoolProfiles[0].vnetSubnetID",
		},
		"a trigger that is no plain path": {plan: planOf(strings.ReplaceAll(newSubnet, "properties.nodeResourceGroup", "keys(properties)")), want: "refuse body"},
		"a new location":                  {plan: planOf(az(edit{actions: replace, replacePaths: `["location"]`}).cluster()), want: "refuse location"},
		"a destroyed cluster":             {plan: planOf(az(edit{actions: "delete"}).cluster()), want: "refuse (destroyed and not created again)"},
		"a destroyed resource group": {
			plan: planOf(edit{actions: "delete"}.json("azurerm_resource_group", `{"id":"`+strings.ToUpper(group)+`"}`, "", "{}")), want: "refuse (the cluster's resource group is destroyed)",
		},
		"resources that leave the cluster alone": {
			plan: planOf(az(edit{actions: "no-op"}).cluster(), action(armCluster, shop.String(), "POST", "listClusterUserCredential"), action(armPool, other.String()+"/agentPools/a", "DELETE", ""),
				az(edit{actions: "delete"}).as(azapiType, armCluster+"/maintenanceConfigurations", `"name":"default","parent_id":"`+shop.String()+`"`),
				edit{actions: "delete"}.json("azurerm_kubernetes_cluster_deployment_safeguard", `{"id":"`+shop.String()+`"}`, "", "{}")),
		},
	})
}

func action(armType, target, method, name string) string {
	return edit{actions: "create"}.json("azapi_resource_action", "",
		fmt.Sprintf(`{"type":"%s@2026-03-01","resource_id":%q,"method":%q,"action":%q}`, armType, target, method, name), "{}")
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	ours := fmt.Sprintf(`{"id":%q,"name":"shop"}`, shop)
	for name, c := range map[string]struct{ change, want string }{
		"an unknown body":         {azapiEdit{unknownAttributes: `"body":true`}.pool(), "body is unknown until apply"},
		"an unknown property":     {az(edit{unknown: `"kubeletConfig":{"podMaxPids":true}`}).pool(), "body.properties.kubeletConfig.podMaxPids is unknown"},
		"an unknown cluster body": {azapiEdit{unknownAttributes: `"body":true`}.cluster(), "body is unknown until apply"},
		"an unknown pool in it":   {az(edit{after: profiles(`"name":"a"`), unknown: `"agentPoolProfiles":[{"vmSize":true}]`}).cluster(), "agentPoolProfiles[0].vmSize is unknown"},
		"an unknown parent":       {azapiEdit{edit: edit{actions: "create"}, unknownAttributes: `"parent_id":true`}.pool(), "parent_id is unknown"},
		"an unknown type":         {azapiEdit{edit: edit{actions: "create"}, attributes: `"type":null`, unknownAttributes: `"type":true`}.pool(), "its type is unknown"},
		"no body":                 {azapiEdit{attributes: `"body":null`}.pool(), "its body has no ARM properties"},
		"a body of other text":    {azapiEdit{attributes: `"body":"` + secret + `"`}.cluster(), "its body has no ARM properties"},
		"a misspelt property":     {az(edit{after: `"vmSzie":"D"`}).pool(), `did you mean "vmSize"`},
		"a wrong value":           {az(edit{after: `"osDiskType":"Floppy"`}).pool(), `osDiskType cannot be "Floppy"`},
		"two that disagree":       {az(edit{after: small}).pool() + "," + az(edit{after: large}).poolUpdate(), "both change pool work"},
		"a new pool with a generated name": {
			azapiEdit{edit: edit{actions: "create"}, attributes: `"name":null`, unknownAttributes: `"name":true`}.pool(), "terraform apply -target=azapi_resource.main",
		},
		"a cluster of another type":             {edit{actions: replace}.json("azurerm_kubernetes_automatic_cluster", ours, "{}", "{}"), "does not know the type azurerm_kubernetes_automatic_cluster"},
		"a pool of another type":                {edit{actions: "create"}.json("future_node_pool", "", fmt.Sprintf(`{"kubernetes_cluster_id":%q}`, shop), "{}"), "does not know the type"},
		"a DELETE as an action":                 {action(armCluster, shop.String(), "DELETE", ""), "a request of its own"},
		"an action on a pool":                   {action(armPool, shop.String()+"/agentPools/work", "POST", "upgradeNodeImageVersion"), "a request of its own"},
		"a stop of the cluster":                 {action(armCluster, shop.String(), "POST", "stop"), "a request of its own"},
		"a pool's action by way of the cluster": {action(armCluster, shop.String(), "POST", "agentPools/work/deleteMachines"), "a request of its own"},
		"an ARM template": {
			edit{}.json("azurerm_resource_group_template_deployment", "{}", `{"resource_group_name":"shop-rg","template_content":"`+armCluster+`"}`, "{}"), "an ARM template",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := read(t, planOf(c.change)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestClustersOfAzapi(t *testing.T) {
	for _, change := range []string{az(edit{}).cluster(), az(edit{}).pool(), az(edit{}).poolUpdate(), az(edit{}).clusterUpdate()} {
		if got, err := Clusters([]byte(planOf(change))); err != nil || len(got) != 1 || got[0] != shop {
			t.Errorf("got %v, %v from %s", got, err, change)
		}
	}
}
