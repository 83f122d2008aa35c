package poolspec_test

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

// changesFrom lists what a file would change in some pools.
func changesFrom(t *testing.T, text string, pools ...pool.Pool) string {
	t.Helper()
	requests, err := poolspec.ParseFile([]byte(text))
	if err != nil || len(requests) != len(pools) {
		t.Fatalf("got %d pools, %v, from\n%s", len(requests), err, text)
	}
	var edits []pool.Edit
	for _, request := range requests {
		live, _ := pool.Find(pools, request.Pool)
		want, err := pool.Desired(live, request)
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range pool.Diff(live, want) {
			edits = append(edits, pool.Edit{Path: change.Property, Value: change.To})
		}
	}
	return describeEdits(edits)
}

func TestAzOutputAsksOnlyForWhatWasEdited(t *testing.T) {
	text, err := os.ReadFile("testdata/az-nodepool-show.json")
	if err != nil {
		t.Fatal(err)
	}
	asYAML, err := yaml.JSONToYAML(text)
	if err != nil {
		t.Fatal(err)
	}
	// The proximity placement group is null in the file, which must not unset it.
	live, err := pool.Parse([]byte(`{"name":"batch","properties":{"count":7,"enableAutoScaling":true,"minCount":1,"maxCount":9,"vmSize":"Standard_D4s_v5",
		"type":"VirtualMachineScaleSets","mode":"User","osType":"Linux","osSKU":"Ubuntu","osDiskSizeGB":128,"osDiskType":"Managed","maxPods":110,
		"orchestratorVersion":"1.33","currentOrchestratorVersion":"1.33.2","availabilityZones":["1","2"],"proximityPlacementGroupID":"/ppg",
		"scaleSetPriority":"Spot","nodeLabels":{"kubernetes.azure.com/scalesetpriority":"spot","empty":""},"tags":{"Team":"a"},
		"nodeTaints":["kubernetes.azure.com/scalesetpriority=spot:NoSchedule"],"vnetSubnetID":"/subnet",
		"kubeletConfig":{"podMaxPids":99,"kubeReserved":{"memoryMB":512}},"linuxOSConfig":{"swapFileSizeMB":64},
		"networkProfile":{"allowedHostPorts":[{"portStart":80,"protocol":"TCP"}]},"localDNSProfile":{"mode":"Preferred","state":"Disabled"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	show := string(text)
	for name, file := range map[string]string{"show": show, "list": "[" + show + "]", "-o yaml": string(asYAML), "pasted": `{"pools":[` + show + "]}"} {
		if got := changesFrom(t, file, live); got != "" {
			t.Errorf("%s would change %s", name, got)
		}
		const want = `osDiskSizeGB=256 type="VirtualMachines"`
		if got := changesFrom(t, strings.NewReplacer("128", "256", "VirtualMachineScaleSets", "VirtualMachines").Replace(file), live); got != want {
			t.Errorf("%s, edited: got %s, want %s", name, got, want)
		}
	}
}

func TestARMsOwnRepliesAskForNoChange(t *testing.T) {
	const machines = `"type":"VirtualMachines","count":null,"vmSize":"","enableAutoScaling":false,"virtualMachineNodesStatus":[{"size":"D","count":2}],`
	for _, properties := range []string{
		`"count":3,"vmSize":"D","type":"VirtualMachineScaleSets","powerState":{"code":"Running"},"gpuProfile":{"driver":""}`,
		machines + `"virtualMachinesProfile":{"scale":{"autoscale":[{"size":"D","minCount":1,"maxCount":3}]}}`,
		machines + `"virtualMachinesProfile":{"scale":{"manual":[{"size":"D","count":2},{"size":"E","count":1}]}}`,
	} {
		reply := `{"id":"/p","name":"a","type":"Microsoft.ContainerService/managedClusters/agentPools","properties":{"provisioningState":"Succeeded",` + properties + "}}"
		live, err := pool.Parse([]byte(reply))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range []string{reply, `{"value":[` + reply + "]}"} {
			if got := changesFrom(t, file, live); got != "" {
				t.Errorf("%s would change %s", file, got)
			}
		}
	}
}
