package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

type sizeChoice struct {
	Name, Command string
	Nodes         int
	MonthlyCost   *float64
	QuotaAllows   bool
}

type ranking struct {
	Sizes []sizeChoice
	Notes []string
}

func (w *world) sizes(flags string) ranking {
	w.t.Helper()
	return decodeValid[ranking](w.t, documentSchema, w.run(ok, "sizes -o json --pool work "+flags).stdout.String())
}

func (r ranking) names() (names []string) {
	for _, size := range r.Sizes {
		names = append(names, size.Name)
	}
	return names
}

func TestTheFirstChoiceOfSizeHoldsEveryPod(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 4).Zones("1", "2").With(`{"osDiskType":"Managed"}`))
	w.serve(
		workloads.Deployment("shop", "web", 6, workloads.Requests("1", "1Gi"), workloads.HardSpread(corev1.LabelTopologyZone),
			workloads.NodeSelector("kubernetes.azure.com/mode", "user")),
		workloads.Deployment("shop", "api", 4, workloads.Requests("500m", "4Gi"), workloads.HardAntiAffinity(corev1.LabelHostname)),
	)
	// By its requests the pool would fit two of these, but api needs four nodes. The quota holds them only once.
	w.Prices.Set(newSize, 0.05)
	w.ARM.SetQuota("standardDSv5Family", 48)
	w.Prices.Set("Standard_D8ds_v5", 0.01)
	w.ARM.SetQuota("standardDDSv5Family", 0)
	w.Prices.SetPageSize(25)

	var ranked ranking
	w.requireNoWrite(func() { ranked = w.sizes("") })
	first := ranked.Sizes[0]
	requireEqual(t, "the first choice", sizeChoice{
		Name: newSize, Nodes: 4, MonthlyCost: new(146.0), QuotaAllows: true,
		Command: "aksrotate rotate --pool work --vm-size " + newSize + " --batch-size 2",
	}, first)
	if short := slices.IndexFunc(ranked.Sizes, func(c sizeChoice) bool { return !c.QuotaAllows }); short < 1 || ranked.Sizes[short].Name != "Standard_D8ds_v5" {
		t.Errorf("the cheapest size lacks quota, so it must lead those that do: %v", ranked.names())
	}
	requireContains(t, strings.Join(ranked.Notes, " "), "headroom", "zones: 1, 2")
	requests := w.Prices.Requests()
	if len(requests) < 2 || slices.ContainsFunc(requests, func(h http.Header) bool { return h.Get("Authorization") != "" }) {
		t.Errorf("want several pages of prices, asked for without a credential: %v", requests)
	}

	w.run(ok, strings.TrimPrefix(first.Command, "aksrotate ")+" --yes")
	w.requireUndisturbed()
	w.requireClean("system", "work")
	requireEqual(t, "nodes", first.Nodes, len(w.ARM.Machines("work")))
	pending, err := w.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending,metadata.namespace=shop"})
	if err != nil || len(pending.Items) > 0 {
		t.Errorf("pods are left Pending: %v, %v", pending, err)
	}
	requireEqual(t, "requests for prices by other commands", len(requests), len(w.Prices.Requests()))
}

func TestSizesAsAUserSeesThem(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 2).With(`{"osDiskType":"Managed"}`).Autoscale(1, 4))
	w.Deploy(workloads.Deployment("shop", "web", 4, workloads.Requests("1", "1Gi")))

	widened := w.sizes("--any-architecture")
	requireEqual(t, "sizes by default", 10, len(widened.Sizes))
	requireEqual(t, "the cheapest of any architecture", "Standard_D4plds_v5", widened.Sizes[0].Name)
	text := w.run(ok, "sizes --pool WORK --limit 99 --cluster-name "+arm.ClusterName).stdout.String()
	requireContains(t, text, "Today: 2 nodes of "+oldSize, "aksrotate rotate --cluster-name shop --pool work --vm-size Standard_D2s_v5 --node-count 5 --min-count 3 --max-count 10")

	firewall := httptest.NewServer(http.NotFoundHandler())
	defer firewall.Close()
	unpriced := w.run(ok, "sizes --pool work -o json --prices-endpoint "+firewall.URL)
	requireContains(t, unpriced.stderr.String(), "there are no prices", firewall.Listener.Addr().String())
	ranked := decodeValid[ranking](t, documentSchema, unpriced.stdout.String())
	requireContains(t, strings.Join(ranked.Notes, " "), "ranked by vCPUs")
	if first := ranked.Sizes[0]; first.MonthlyCost != nil || !strings.HasPrefix(first.Name, "Standard_D4") {
		t.Errorf("without prices the first choice is %+v", first)
	}

	requireContains(t, w.run(failed, "sizes --pool other").stderr.String(), "its pools are system, work")
	completions := w.run(ok, "__complete plan --vm-size Standard_").stdout.String()
	requireContains(t, completions, newSize+"\t8 vCPUs, 32 GiB")
	if strings.Contains(completions, "Standard_F16s_v2") {
		t.Error("a restricted size completes")
	}
}
