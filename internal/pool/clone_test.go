package pool

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestCreateBodies(t *testing.T) {
	for name, c := range map[string]struct {
		live, want string
		newer      bool
	}{
		"what the server sets is stripped, and an alias is pinned": {
			live: `{"count":1,"orchestratorVersion":"1.32","currentOrchestratorVersion":"1.32.5","nodeImageVersion":"x","eTag":"e","provisioningState":"Succeeded",
				"powerState":{"code":"Running"},"status":{"provisioningError":{"code":"x"}},"localDNSProfile":{"mode":"Required","state":"Enabled"}}`,
			want: `{"count":1,"orchestratorVersion":"1.32.5","localDNSProfile":{"mode":"Required"}}`,
		},
		"a spot pool has neither AKS's marks nor a surge": {
			live: `{"scaleSetPriority":"Spot","upgradeSettings":{"maxSurge":"10%","maxUnavailable":"0"},
				"nodeLabels":{"kubernetes.azure.com/scalesetpriority":"spot","node.kubernetes.io/a":"b"},"nodeTaints":["kubernetes.azure.com/scalesetpriority=spot:NoSchedule"]}`,
			want: `{"scaleSetPriority":"Spot","nodeLabels":{"node.kubernetes.io/a":"b"}}`,
		},
		"a System pool has no maxUnavailable": {
			live: `{"mode":"System","upgradeSettings":{"maxSurge":"10%","maxUnavailable":"0"}}`,
			want: `{"mode":"System","upgradeSettings":{"maxSurge":"10%"}}`,
		},
		"an autoscaled VirtualMachines pool keeps its profile": {
			live: `{"type":"VirtualMachines","count":null,"vmSize":"","enableAutoScaling":false,"virtualMachineNodesStatus":[{"size":"S","count":2}],
				"virtualMachinesProfile":{"scale":{"autoscale":[{"size":"s","minCount":1,"maxCount":3}]}}}`,
			want:  `{"type":"VirtualMachines","virtualMachinesProfile":{"scale":{"autoscale":[{"size":"s","minCount":1,"maxCount":3}]}}}`,
			newer: true,
		},
		"a newer value needs the newer API": {live: `{"osSKU":"Flatcar"}`, want: `{"osSKU":"Flatcar"}`, newer: true},
		"so does a newer member of a list's item": {
			live:  `{"networkProfile":{"allowedHostPorts":[{"portStart":1,"source":"any"}]}}`,
			want:  `{"networkProfile":{"allowedHostPorts":[{"portStart":1,"source":"any"}]}}`,
			newer: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			write, err := parse(t, c.live).Clone().CreateBody()
			if err != nil || write.API > SDKAPI != c.newer {
				t.Fatalf("API is %d, error %v", write.API, err)
			}
			requireJSON(t, `{"properties":`+c.want+`}`, json.RawMessage(write.Body))
		})
	}
}

func TestAnUpdateEchoesTheAliasAndClearsSetsOutright(t *testing.T) {
	write, err := parse(t, `{"orchestratorVersion":"1.32","currentOrchestratorVersion":"1.32.5","tags":{"aksrotate-run":"r"}}`).With(OwnedBy("")).UpdateBody(Pool{})
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, `{"properties":{"orchestratorVersion":"1.32","tags":{},"nodeLabels":{},"nodeTaints":[]}}`, json.RawMessage(write.Body))
}

func TestAnUpdateLeavesAStoppedPoolStopped(t *testing.T) {
	write, err := parse(t, `{"powerState":{"code":"Stopped"}}`).UpdateBody(Pool{})
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, `{"properties":{"powerState":{"code":"Stopped"},"tags":{},"nodeLabels":{},"nodeTaints":[]}}`, json.RawMessage(write.Body))
}

func TestARenamedPoolLosesAUsersPoolLabel(t *testing.T) {
	requireJSON(t, `{"name":"next","properties":{"nodeLabels":{"a":"b"}}}`, parse(t, `{"nodeLabels":{"agentpool":"apps","a":"b"}}`).Renamed("next"))
}

func TestDerivedNamesAreValidAndNew(t *testing.T) {
	for name, windows := range map[string]bool{"a": false, "default": false, "nodepool1tmp": false, "twelveletter": false, "a1b2c": false, "w": true, "wintmp": true, "w1234": true} {
		taken := []string{name}
		for range 12 {
			temp := TempName(name, windows, taken)
			if err := CheckName(temp, windows); err != nil || slices.Contains(taken, temp) {
				t.Errorf("%s gave the temporary name %s: %v", name, temp, err)
			}
			taken = append(taken, temp)
		}
		request := Request{Pool: name, Edits: []Edit{{VMSize, "Standard_D8s_v5"}, {MaxPods, 50}}}
		hashed := request.HashedName(windows)
		if err := CheckName(hashed, windows); err != nil {
			t.Errorf("%s gave the hashed name %s: %v", name, hashed, err)
		}
		if again := (Request{Pool: name, Edits: []Edit{{MaxPods, 50.0}, {VMSize, "standard_d8s_v5"}}}).HashedName(windows); again != hashed {
			t.Errorf("the same settings gave %s and %s", hashed, again)
		}
		if request.Pool = hashed; request.HashedName(windows) == hashed {
			t.Errorf("%s would be recreated under its own name", hashed)
		}
	}
}

// A repeat of a finished command finds the pool by this name, whichever release ran the first time.
func TestAHashedNameNeverChanges(t *testing.T) {
	for name, want := range map[string]string{"nodepool1": "nodepool32d4", "nodepool2": "nodepool3dba"} {
		if got := (Request{Pool: name, Edits: []Edit{{VMSize, "Standard_D8s_v5"}}}).HashedName(false); got != want {
			t.Errorf("%s became %s, want %s", name, got, want)
		}
	}
}
