package terraform

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

const secret = "DUMMY-SECRET"

var (
	shop  = cluster.ID{Subscription: "11111111-1111-1111-1111-111111111111", ResourceGroup: "shop-rg", Name: "shop"}
	other = cluster.ID{Subscription: shop.Subscription, ResourceGroup: "shop-rg", Name: "other"}
)

// edit is a resource change. before, after and unknown are the members of the pool's JSON objects.
type edit struct {
	label, actions, before, after, unknown, replacePaths, reason string
	id                                                           cluster.ID
}

func (e edit) json(resourceType, before, after, unknown string) string {
	actions := cmp.Or(e.actions, "update")
	switch actions {
	case "create":
		before = "null"
	case "delete", "forget":
		after = "null"
	}
	label := cmp.Or(e.label, "main")
	return fmt.Sprintf(`{"address":"%s.%s","mode":"managed","type":%[1]q,"name":%[2]q,"action_reason":%q,
		"change":{"actions":["%s"],"before":%s,"after":%s,"after_unknown":%s,"replace_paths":[%s]}}`,
		resourceType, label, e.reason, strings.ReplaceAll(actions, ",", `","`), before, after, unknown, e.replacePaths)
}

func object(members ...string) string {
	return "{" + strings.Join(slices.DeleteFunc(members, func(m string) bool { return m == "" }), ",") + "}"
}

func (e edit) inPool() string {
	base := fmt.Sprintf(`"name":%q,"node_count":2,"kubernetes_cluster_id":%q`, cmp.Or(e.label, "work"), cmp.Or(e.id, shop))
	return e.json(poolType, object(base, e.before), object(base, e.after), object(e.unknown))
}

func (e edit) inCluster() string {
	side := func(members string) string {
		return fmt.Sprintf(`{"id":%q,"kube_config_raw":%q,"default_node_pool":[%s]}`, cmp.Or(e.id, shop), secret, object(`"name":"default","node_count":2`, members))
	}
	return e.json(clusterType, side(e.before), side(e.after), `{"default_node_pool":[`+object(e.unknown)+`]}`)
}

func planOf(changes ...string) string {
	return `{"format_version":"1.2","planned_values":{},"resource_changes":[` + strings.Join(changes, ",") + `]}`
}

// recorded returns a plan by Terraform 1.15.5 and azurerm 4.74.0, cut to its changes and configuration.
func recorded(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// read describes the result as one line for each request and refusal, and checks that it leaks no credential.
func read(t *testing.T, plan string) (lines, notes string, err error) {
	t.Helper()
	result, err := ReadPlan([]byte(plan), shop)
	if all := fmt.Sprintf("%+v %v", result, err); strings.Contains(all, secret) {
		t.Errorf("a credential leaked: %s", all)
	}
	var described []string
	for _, request := range result.Pools {
		words := []string{request.Pool}
		for key, value := range map[string]string{"to": request.NewName, "via": request.TempName} {
			if value != "" {
				words = append(words, key+":"+value)
			}
		}
		slices.Sort(words[1:])
		if request.Add {
			words = append(words, "add")
		}
		for i, edit := range slices.Concat(request.Edits, request.Initial) {
			value, _ := json.Marshal(edit.Value)
			words = append(words, map[bool]string{true: "initial:"}[i >= len(request.Edits)]+edit.Path+"="+string(value))
		}
		described = append(described, strings.Join(words, " "))
	}
	for _, refusal := range result.Refusals {
		described = append(described, "refuse "+refusal.Attribute)
	}
	return strings.Join(described, "\n"), strings.Join(result.Notes, "\n"), err
}

func TestReadPlan(t *testing.T) {
	const tuned = " kubeletConfig.containerLogMaxFiles=7 kubeletConfig.cpuCfsQuota=true"
	const unknownCluster = `"kubernetes_cluster_id":true`
	ppg := edit{actions: replace, after: `"proximity_placement_group_id":"/ppg"`, replacePaths: `["default_node_pool",0,"proximity_placement_group_id"]`}.inCluster()
	cases := map[string]struct{ plan, want, note string }{
		"recorded update in a module under for_each": {
			plan: recorded(t, "update"),
			want: "api" + tuned + "\ndefault via:spare vmSize=\"Standard_D8s_v3\"\nweb" + tuned,
		},
		"recorded cluster replacement, with computed attributes unknown": {
			plan: recorded(t, "replace"),
			want: "api" + tuned + "\ndefault to:system via:spare vmSize=\"Standard_D8s_v3\"\nweb" + tuned, note: "would destroy the cluster",
		},
		"numbers as text": {
			plan: strings.NewReplacer(`"schema_version":1`, `"schema_version":"1"`, `"container_log_max_files":7`, `"container_log_max_files":"7"`).Replace(recorded(t, "update")),
			want: "api" + tuned + "\ndefault via:spare vmSize=\"Standard_D8s_v3\"\nweb" + tuned,
		},
		"3.x names": {
			plan: planOf(edit{actions: replace, after: `"enable_auto_scaling":true,"min_count":0,"max_count":5,"enable_host_encryption":true,"enable_node_public_ip":true`}.inPool()),
			want: "work enableAutoScaling=true enableEncryptionAtHost=true enableNodePublicIP=true maxCount=5 minCount=0",
		},
		"5.x names": {
			plan: planOf(edit{after: `"host_encryption_enabled":true,"linux_os_config":[{"transparent_huge_page":"never"}]`}.inPool()),
			want: `work enableEncryptionAtHost=true linuxOSConfig.transparentHugePageEnabled="never"`,
		},
		"the older of two names, while the newer keeps its computed value": {
			plan: planOf(edit{
				before: `"kubelet_config":[{"container_log_max_files":5,"container_log_max_line":5}]`,
				after:  `"kubelet_config":[{"container_log_max_files":5,"container_log_max_line":9}]`,
			}.inPool()),
			want: "work kubeletConfig.containerLogMaxFiles=9",
		},
		"null, zero and order are noise": {
			plan: planOf(edit{
				before: `"zones":["1","2"],"tags":{},"max_count":0,"fips_enabled":false,"pod_subnet_id":"","node_taints":["a:NoSchedule","b:NoSchedule"],"kubelet_config":[],"upgrade_settings":[{"max_surge":"1","drain_timeout_in_minutes":0}]`,
				after:  `"zones":[2,1],"tags":null,"max_count":null,"fips_enabled":null,"node_taints":["b:NoSchedule","a:NoSchedule"],"spot_max_price":-1,"upgrade_settings":[{"max_surge":"1"}]`,
			}.inPool()),
		},
		"letter case of keys, ids and values": {
			plan: planOf(edit{id: cluster.ID{Subscription: shop.Subscription, ResourceGroup: "SHOP-RG", Name: "Shop"}, after: `"OS_Disk_Type":"ephemeral","zones":[1]`}.inPool()),
			want: `work availabilityZones=["1"] osDiskType="Ephemeral"`,
		},
		"a size in another case": {plan: planOf(edit{before: `"vm_size":"Standard_D4s_v3"`, after: `"vm_size":"standard_d4s_v3"`}.inPool()), note: "write Standard_D4s_v3"},
		"Azure's own surge":      {plan: planOf(edit{before: `"upgrade_settings":[{"max_surge":"10%"}]`, after: `"upgrade_settings":[]`}.inPool()), note: "put it in upgrade_settings"},
		"max_unavailable ends the surge, and 0 the soak": {
			plan: planOf(edit{before: `"upgrade_settings":[{"max_surge":"10%","node_soak_duration_in_minutes":5}]`, after: `"upgrade_settings":[{"max_unavailable":"1"}]`}.inPool()),
			want: `work upgradeSettings.maxSurge="0" upgradeSettings.maxUnavailable="1" upgradeSettings.nodeSoakDurationInMinutes=0`,
		},
		"scaling to zero":          {plan: planOf(edit{after: `"node_count":0`}.inPool()), want: "work count=0"},
		"the autoscaler's count":   {plan: planOf(edit{before: `"auto_scaling_enabled":true`, after: `"auto_scaling_enabled":true,"node_count":7`}.inPool()), note: "ignore_changes"},
		"leaving the autoscaler":   {plan: planOf(edit{before: `"auto_scaling_enabled":true,"min_count":0,"max_count":3`}.inPool()), want: "work enableAutoScaling=null maxCount=null minCount=null"},
		"a removed block":          {plan: planOf(edit{before: `"linux_os_config":[{"sysctl_config":[{"vm_swappiness":1}]}]`}.inPool()), want: "work linuxOSConfig=null"},
		"the default pool's taint": {plan: planOf(edit{after: `"only_critical_addons_enabled":true`}.inCluster()), want: `default nodeTaints=["CriticalAddonsOnly=true:NoSchedule"]`},
		"settings that the provider reshapes": {
			plan: planOf(edit{after: `"windows_profile":[{"outbound_nat_enabled":false}],"kubelet_config":[{"cpu_cfs_quota_enabled":false}],
				"linux_os_config":[{"swap_file_size_mb":64,"sysctl_config":[{"net_ipv4_ip_local_port_range_min":2000,"net_ipv4_ip_local_port_range_max":60000}]}],
				"node_network_profile":[{"allowed_host_ports":[{"port_start":80,"port_end":81,"protocol":"TCP"}],"node_public_ip_tags":{"RoutingPreference":"Internet"}}]`}.inPool()),
			want: `work kubeletConfig.cpuCfsQuota=false kubeletConfig.failSwapOn=false linuxOSConfig.swapFileSizeMB=64 linuxOSConfig.sysctls.netIpv4IpLocalPortRange="2000 60000"` +
				` networkProfile.allowedHostPorts=[{"portEnd":81,"portStart":80,"protocol":"TCP"}] networkProfile.nodePublicIPTags=[{"ipTagType":"RoutingPreference","tag":"Internet"}]` +
				` windowsProfile.disableOutboundNat=true`,
		},
		"a replacement keeps the configured snapshot and driver": {
			plan: planOf(edit{before: `"snapshot_id":"/s","gpu_driver":"None"`, after: `"snapshot_id":"/s","gpu_driver":"None","max_pods":50`}.inPool()),
			want: `work maxPods=50 creationData.sourceResourceId="/s" gpuProfile.driver="None"`,
		},
		"a live value newer than this release": {plan: planOf(edit{before: `"os_sku":"Future"`, after: `"os_sku":"Future","max_pods":50`}.inPool()), want: "work maxPods=50"},
		"an attribute that is no setting":      {plan: planOf(edit{after: `"temporary_name_for_rotation":"tmp"`}.inPool()), note: "temporary_name_for_rotation of"},
		"a new pool": {
			plan: planOf(edit{actions: "create", after: `"vm_size":"D","auto_scaling_enabled":true,"max_count":3,"node_count":null`, unknown: `"id":true,"max_pods":true,"node_count":true`}.inPool()),
			want: `work add enableAutoScaling=true maxCount=3 minCount=0 vmSize="D" initial:count=0`,
		},
		"a new pool of the cluster that would be replaced": {
			plan: planOf(ppg, edit{actions: "create", unknown: unknownCluster}.inPool()),
			want: "default proximityPlacementGroupID=\"/ppg\"\nwork add count=2", note: "because of default_node_pool.proximity_placement_group_id",
		},
		"a new pool of another, new cluster": {
			plan: planOf(edit{actions: "no-op"}.inCluster(), edit{label: "b", actions: "create"}.inCluster(), edit{actions: "create", unknown: unknownCluster}.inPool()),
		},
		"another cluster's changes": {
			plan: planOf(edit{actions: "no-op"}.inCluster(), edit{id: other, actions: "delete"}.inCluster(), edit{id: other, after: `"max_pods":50`}.inPool()),
		},
		"a generated name": {
			plan: planOf(edit{actions: "create,delete", after: `"name":null,"max_pods":50`, unknown: `"name":true`, replacePaths: `["max_pods"]`}.inPool()),
			want: "work maxPods=50", note: "The pool keeps its name.",
		},
		"a generated name that is not ignored": {
			plan: planOf(edit{actions: "create,delete", after: `"name":null`, unknown: `"name":true`, replacePaths: `["name"]`}.inPool()), note: "add name to ignore_changes",
		},
		"a renamed pool":   {plan: planOf(edit{actions: replace, after: `"name":"next"`}.inPool()), want: "work to:next"},
		"a destroyed pool": {plan: planOf(edit{actions: "delete"}.inPool()), note: "aksrotate retire --pool work"},
		"a forgotten pool": {plan: planOf(edit{actions: "forget"}.inPool())},
		"a pool that only changes its address": {
			plan: planOf(edit{actions: "delete"}.inPool(), edit{label: "moved", actions: "create", after: `"name":"work"`}.inPool()),
			want: "work add count=2", note: "move it in the state",
		},
		"a tainted pool":         {plan: planOf(edit{actions: replace, reason: "replace_because_tainted"}.inPool()), note: "--recreate"},
		"no cluster in the plan": {plan: planOf(), note: "no AKS cluster"},

		"a cluster attribute beside a rotatable one": {
			plan: planOf(edit{actions: replace, after: `"max_pods":9`, replacePaths: `["default_node_pool",0,"max_pods"],["network_profile",0,"pod_cidr"]`}.inCluster(), edit{unknown: `"zones":true`}.inPool()),
			want: "refuse network_profile.pod_cidr",
		},
		"a pool attribute that is no setting": {
			plan: planOf(edit{actions: "create,delete", replacePaths: `["default_node_pool",0,"future"]`}.inCluster()), want: "refuse default_node_pool.future",
		},
		"a default pool mistaken for another resource's": {
			plan: planOf(edit{actions: replace, before: `"name":"work"`, replacePaths: `["default_node_pool",0,"name"]`}.inCluster(), edit{actions: "no-op"}.inPool()),
			want: "refuse default_node_pool.name",
		},
		"a destroyed cluster":           {plan: planOf(edit{actions: "delete"}.inCluster()), want: "refuse (destroyed and not created again)"},
		"a replacement on request":      {plan: planOf(edit{actions: replace, reason: "replace_by_request", replacePaths: `["default_node_pool",0,"name"]`}.inCluster()), want: "refuse (-replace)"},
		"a replacement without a cause": {plan: planOf(edit{actions: replace}.inCluster()), want: "refuse (the plan names no attribute)"},
	}
	requireReadings(t, cases)
}

func requireReadings(t *testing.T, cases map[string]struct{ plan, want, note string }) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got, notes, err := read(t, c.plan)
			if err != nil || got != c.want {
				t.Errorf("got %v\n%s\nwant\n%s", err, got, c.want)
			}
			if !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("notes are %q, want %q", notes, c.note)
			}
		})
	}
}

func TestValueBehindALocalIsNoted(t *testing.T) {
	plan := strings.ReplaceAll(recorded(t, "replace-unknown"), `"terraform_data.late`, `"local.late`)
	if _, notes, err := read(t, plan); err != nil || !strings.Contains(notes, "whether max_pods of module.pools") {
		t.Errorf("got %v, with notes %q", err, notes)
	}
}

func TestReadPlanErrors(t *testing.T) {
	cases := map[string]struct{ plan, want string }{
		"recorded unknown behind a module variable": {recorded(t, "replace-unknown"), `this["api"]: max_pods is unknown until apply`},
		"unknown in an update":                      {planOf(edit{unknown: `"node_labels":true`}.inCluster()), "default_node_pool.node_labels is unknown"},
		"unknown item":                              {planOf(edit{actions: "create", unknown: `"zones":[false,true]`}.inPool()), "zones is unknown"},
		"unknown in a block":                        {planOf(edit{unknown: `"kubelet_config":[{"pod_max_pid":true}]`}.inPool()), "kubelet_config.pod_max_pid is unknown"},
		"unknown block":                             {planOf(edit{unknown: `"kubelet_config":true`}.inPool()), "kubelet_config is unknown"},
		"unknown cause of a replacement":            {planOf(edit{actions: "delete,create", unknown: `"max_pods":true`, replacePaths: `["max_pods"]`}.inPool()), "max_pods is unknown"},
		"unknown cluster":                           {planOf(edit{actions: "create", unknown: `"kubernetes_cluster_id":true`}.inPool()), "kubernetes_cluster_id is unknown"},
		"wrong value":                               {planOf(edit{after: `"os_disk_type":"Floppy"`}.inPool()), `osDiskType cannot be "Floppy"`},
		"one pool twice":                            {planOf(edit{after: `"max_pods":50`}.inPool(), edit{label: "b", actions: "create", after: `"name":"work"`}.inPool()), "both change pool work"},
		"only another cluster":                      {planOf(edit{id: other}.inCluster()), "only " + other.String()},
		"a plan without state":                      {planOf(edit{actions: "create"}.inCluster()), "the plan creates a cluster"},
		"empty":                                     {" \r\n", "the plan is empty"},
		"binary":                                    {"PK\x03\x04" + secret, "binary plan file: run terraform plan -out=tfplan, then terraform show -json"},
		"state file":                                {`{"version":4,"lineage":"x"}`, "state, not a plan"},
		"shown state":                               {`{"format_version":"1.0","values":{}}`, "state, not a plan"},
		"log":                                       {"{\"@level\":\"info\"}\n{\"@level\":\"info\"}", "the log"},
		"wrapper":                                   {"[command]terraform show\n{}", "terraform_wrapper"},
		"other JSON":                                {`{"pools":[]}`, "not a Terraform plan"},
		"wrong type":                                {`{"resource_changes":"` + secret + `"}`, "not a Terraform plan"},
		"null change":                               {planOf("null"), "without its change"},
		"cut short":                                 {`{"a":"` + secret, "cut short"},
		"text":                                      {secret, "not JSON"},
		"too deep":                                  {strings.Repeat("[", 1<<20), "nested too deeply"},
		"errored":                                   {`{"planned_values":{},"errored":true}`, "incomplete"},
		"newer format":                              {`{"planned_values":{},"format_version":"2.0"}`, "format_version"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if _, _, err := read(t, c.plan); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestRequestNamesItsResource(t *testing.T) {
	typed := shop
	typed.ResourceGroup = "SHOP-RG"
	result, err := ReadPlan([]byte(recorded(t, "replace")), typed)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []pool.Resource{
		{Address: `module.pools.azurerm_kubernetes_cluster_node_pool.this["api"]`, ClusterID: shop.String()},
		{Address: "azurerm_kubernetes_cluster.main", DefaultPool: true, ClusterID: shop.String()},
	} {
		if got := result.Pools[i].Terraform; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestClusters(t *testing.T) {
	got, err := Clusters([]byte(planOf(edit{}.inCluster(), edit{}.inPool(), edit{id: other}.inPool(), edit{actions: "create"}.inCluster())))
	if want := []cluster.ID{shop, other}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestEveryAttributeHasAnARMPath(t *testing.T) {
	for _, a := range attributes {
		if edits, err := poolspec.Edits(a.Path, nil); err != nil || edits[0].Path != a.Path {
			t.Errorf("%s: got %v, %v", a.Path, edits, err)
		}
	}
}
