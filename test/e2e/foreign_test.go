package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func TestWhatAzAndTerraformUsersBring(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 1).With(`{"tags":{"owner":"a\u202eb"}}`))

	shown, err := json.Marshal(w.ARM.Pool("work"))
	if err != nil {
		t.Fatal(err)
	}
	show := strings.Replace(string(shown), "{", `{"name":"work","id":"/work","hostGroupId":null,`, 1)
	requireEqual(t, "status", "no-changes", w.run(ok, "plan -o json -f "+w.file("show.json", show)).json().Status)
	exported := w.run(ok, "export").stdout.String()
	requireContains(t, exported, `"a\u202Eb"`)
	requireEqual(t, "status", "no-changes", w.run(ok, "plan -o json -f "+w.file("pools.yaml", exported)).json().Status)

	azapi := func(actions, unknown string) string {
		const cluster = `{"type":"Microsoft.ContainerService/managedClusters@2026-03-01","id":%q,"name":"shop","parent_id":%q,"body":{"properties":{}}}`
		return w.file("tf.json", fmt.Sprintf(`{"resource_changes":[{"address":"azapi_resource.aks","mode":"managed","type":"azapi_resource",
			"change":{"actions":%s,"before":%s,"after":%[2]s,"after_unknown":%s,"replace_paths":[["location"]]}}]}`,
			actions, fmt.Sprintf(cluster, arm.ClusterID, arm.ResourceGroupID), unknown))
	}
	w.run(blocked, "plan --detailed-exitcode --terraform-plan "+azapi(`["delete","create"]`, "{}"))
	unreadable := w.run(failed, "plan --detailed-exitcode --terraform-plan "+azapi(`["update"]`, `{"body":true}`))
	requireContains(t, unreadable.stderr.String(), "azapi_resource.aks: body is unknown until apply")

	kubelet := w.run(ok, "plan --pool work --kubelet-config "+w.file("kubelet.json", `{"podMaxPids": 99}`))
	requireContains(t, kubelet.stdout.String(), "--set kubeletConfig.cpuCfsQuota=true")

	quiet := w.run(ok, "rotate -y -n work --enable-artifact-streaming --upgrade-strategy bluegreen --max-pods 50 -o none --only-show-errors")
	requireEqual(t, "output", "", quiet.stdout.String()+quiet.stderr.String())
	if body, _ := json.Marshal(w.ARM.Pool("work")); !strings.Contains(string(body), `"artifactStreamingProfile":{"enabled":true}`) || !strings.Contains(string(body), "BlueGreen") {
		t.Errorf("the preview settings did not reach Azure: %s", body)
	}
	requireContains(t, w.run(ok, "rollback --yes").stdout.String(), "If Terraform manages this cluster", "max_pods = ", "With azapi, set in body.properties:", "maxPods = ")
	w.requireClean("system", "work")
}
