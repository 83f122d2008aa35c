package poolspec

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aksrotate/aksrotate/internal/pool"
)

func requireJSON(t *testing.T, want string, got any) {
	t.Helper()
	var wanted, decoded any
	body, err := json.Marshal(got)
	if err != nil || json.Unmarshal(body, &decoded) != nil || json.Unmarshal([]byte(want), &wanted) != nil {
		t.Fatalf("cannot compare %s with %v", want, got)
	}
	if diff := cmp.Diff(wanted, decoded); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFlagSyntaxes(t *testing.T) {
	for _, c := range []struct {
		path  string
		words []string
		want  string
	}{
		{pool.Zones, []string{"1,2", "3", "1"}, `["1","2","3"]`},
		{pool.Zones, []string{""}, `[]`},
		{pool.Labels, []string{"a=b,c=d", "e.io/f="}, `{"a":"b","c":"d","e.io/f":""}`},
		{pool.Tags, []string{"owner=Shop, Inc.", "a=b,c=d", "flag"}, `{"owner":"Shop, Inc.","a":"b","c":"d","flag":""}`},
		{"networkProfile.allowedHostPorts", []string{"80/tcp,4000-5000/UDP"}, `[{"portStart":80,"portEnd":80,"protocol":"TCP"},{"portStart":4000,"portEnd":5000,"protocol":"UDP"}]`},
		{"networkProfile.nodePublicIPTags", []string{"RoutingPreference=Internet"}, `[{"ipTagType":"RoutingPreference","tag":"Internet"}]`},
		{"messageOfTheDay", []string{"hi\r\n"}, `"aGkK"`},
		{pool.OSSKU, []string{" azurelinux "}, `"AzureLinux"`},
		{pool.OSSKU, []string{"AzureLinuxOSGuard"}, `"AzureLinuxOSGuard"`},
		{pool.MaxSurge, []string{"3"}, `"3"`},
		{pool.KubeletConfig, []string{`{"CPUManagerPolicy":"STATIC"}`}, `"static"`},
	} {
		property, _ := pool.Lookup(c.path)
		edits, err := FlagEdits(property, c.words)
		if err != nil || len(edits) != 1 {
			t.Fatalf("%s %q: %v, %v", c.path, c.words, edits, err)
		}
		requireJSON(t, c.want, edits[0].Value)
	}
	for path, word := range map[string]string{pool.Labels: "a", pool.Tags: "a=1,a=2", "networkProfile.allowedHostPorts": "90-80/tcp", pool.Count: "1.5", pool.SpotMaxPrice: "NaN"} {
		property, _ := pool.Lookup(path)
		if edits, err := FlagEdits(property, []string{word}); err == nil {
			t.Errorf("%s %q: got %v, want an error", path, word, edits)
		}
	}
}

func TestSetReachesAnyProperty(t *testing.T) {
	for assignment, want := range map[string]string{
		"properties.KubeletDiskType=temporary":        `[{"path":"kubeletDiskType","value":"Temporary"}]`,
		"orchestratorVersion=1.30":                    `[{"path":"orchestratorVersion","value":"1.30"}]`,
		"nodeLabels.app.kubernetes.io/Name=true":      `[{"path":"nodeLabels.app.kubernetes.io/Name","value":"true"}]`,
		`linuxOSConfig={"sysctls":{"fsNrOpen":9000}}`: `[{"path":"linuxOSConfig.sysctls.fsNrOpen","value":9000}]`,
		"artifactStreamingProfile.enabled=true":       `[{"path":"artifactStreamingProfile.enabled","value":true}]`,
	} {
		edits, err := SetEdits(assignment, false)
		if err != nil {
			t.Fatalf("%s: %v", assignment, err)
		}
		requireJSON(t, want, edits)
	}
	if _, err := SetEdits("notYetInvented=1", false); err == nil || !strings.Contains(err.Error(), "--api-version") {
		t.Errorf("an unknown path: got %v", err)
	}
	if edits, err := SetEdits("notYetInvented=1", true); err != nil || edits[0] != (pool.Edit{Path: "notYetInvented", Value: 1.0}) {
		t.Errorf("an unknown path with --api-version: got %v, %v", edits, err)
	}
}
