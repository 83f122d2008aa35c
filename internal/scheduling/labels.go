package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/lifecycle"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// aks starts the labels of learn.microsoft.com/azure/aks/use-labels.
const aks = "kubernetes.azure.com/"

// unpredictable is the value of a label that the new nodes will have with another value than the old.
// No selector names it, and yet it exists.
const unpredictable = "(not known yet)"

// labels starts from what AKS and node agents put on the example node, and replaces what follows from the pool's settings.
func (t NodeTemplate) labels(sizeName string) map[string]string {
	defined := t.examplePool.Properties.StringMap(pool.Labels)
	labels := nodeLabels{}
	for key, value := range t.example.Labels {
		if _, fromPool := defined[key]; SetAutomatically(key) && !fromPool {
			labels[key] = value
		}
	}
	labels.set(t.Pool.Name, cluster.PoolLabels...)
	labels.set(modeOf(t.Pool), cluster.ModeLabel)
	t.labelSize(labels, sizeName)
	t.labelOS(labels)
	t.labelFeatures(labels)
	maps.Copy(labels, t.Pool.Properties.StringMap(pool.Labels))
	return labels
}

type nodeLabels map[string]string

// set leaves the labels alone if the value is not known.
func (l nodeLabels) set(value string, keys ...string) {
	for _, key := range keys {
		if value != "" {
			l[key] = value
		}
	}
}

// update sets only the labels that are there, as older clusters lack some.
func (l nodeLabels) update(value string, keys ...string) {
	for _, key := range keys {
		if _, there := l[key]; there {
			l.set(value, key)
		}
	}
}

// toggle is for a label that AKS sets only while a feature is on.
func (l nodeLabels) toggle(on bool, key, value string) {
	if delete(l, key); on {
		l[key] = value
	}
}

// changes reports whether the pool differs from the example's in a setting.
func (t NodeTemplate) changes(path string) bool {
	return !strings.EqualFold(fmt.Sprint(t.Pool.Properties.Get(path)), fmt.Sprint(t.examplePool.Properties.Get(path)))
}

// MachineFeatureLabel reports whether a label marks the nodes that have a GPU or are spot machines.
func MachineFeatureLabel(key string) bool {
	return gpuLabel(key) || key == aks+"priority" || key == aks+"scalesetpriority"
}

func gpuLabel(key string) bool {
	return strings.HasSuffix(key, "accelerator") || strings.HasPrefix(key, "nvidia.com/") || strings.HasPrefix(key, aks+"sku-gpu-") ||
		strings.HasPrefix(key, "feature.node.kubernetes.io/pci-") && strings.Contains(key, "10de") // NVIDIA's PCI vendor id.
}

func (t NodeTemplate) labelSize(labels nodeLabels, sizeName string) {
	size, known := t.snapshot.Size(sizeName)
	labels.set(cmp.Or(size.Name, sizeName), corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	labels.set(size.Architecture, corev1.LabelArchStable, "beta.kubernetes.io/arch")
	if !known || strings.EqualFold(sizeName, t.example.Labels[corev1.LabelInstanceTypeStable]) {
		return
	}
	labels.set(fmt.Sprint(size.Cores()), cluster.CPULabel)
	labels.set(fmt.Sprint(int(math.Round(size.MemoryGB*1024))), cluster.MemoryLabel)
	old, _ := t.snapshot.Size(t.examplePool.VMSize())
	if old.PremiumIO != size.PremiumIO {
		labels.update(unpredictable, "storagetier", aks+"storagetier")
	}
	if size.GPUs == 0 {
		maps.DeleteFunc(labels, func(key, _ string) bool { return gpuLabel(key) })
		return
	}
	if labels[aks+"accelerator"] == "" {
		labels.set("nvidia", aks+"accelerator", "accelerator")
	}
	labels.update(fmt.Sprint(size.GPUs), "nvidia.com/gpu.count", aks+"sku-gpu-count")
	if old.Family != size.Family {
		labels.update(unpredictable, "nvidia.com/gpu.product", aks+"sku-gpu-name")
	}
}

func (t NodeTemplate) labelOS(labels nodeLabels) {
	sku := t.Pool.Properties.Text(pool.OSSKU)
	labels.set(osOf(t.Pool), corev1.LabelOSStable, "beta.kubernetes.io/os")
	labels.set(sku, aks+"os-sku")
	labels.update(sku, aks+"os-sku-requested")
	// A pool that is still to be created gets the latest image, unless it comes from a snapshot.
	if t.related && t.Pool.Image() == "" && t.Pool.Properties.Text(pool.Snapshot) == "" {
		labels.update(t.snapshot.LatestImages[t.examplePool.Name], aks+"node-image-version")
	}
	// While the release is the same, the live label is surer than the prediction.
	if release := lifecycle.OSOfNew(t.Pool); release.Name != lifecycle.OSOf(t.examplePool).Name {
		labels.set(cmp.Or(release.SKU, sku), aks+"os-sku-effective")
		labels.update(unpredictable, aks+"node-image-version", corev1.LabelWindowsBuild)
	}
}

func (t NodeTemplate) labelFeatures(labels nodeLabels) {
	properties := t.Pool.Properties
	if spot := t.Pool.IsSpot(); spot != t.examplePool.IsSpot() {
		labels.set(map[bool]string{true: "spot", false: "regular"}[spot], aks+"priority")
		labels.toggle(spot, aks+"scalesetpriority", "spot")
	}
	if t.changes(pool.OSDiskType) {
		labels.update(strings.ToLower(properties.Text(pool.OSDiskType)), "storageprofile", aks+"storageprofile")
	}
	if t.changes(pool.Type) {
		labels.update(properties.Text(pool.Type), aks+"nodepool-type")
	}
	if t.changes("enableFIPS") {
		labels.toggle(properties.Bool("enableFIPS"), aks+"fips_enabled", "true")
	}
	// AKS's RuntimeClasses select these, so a pod has them in its node selector.
	if runtime := properties.Text(workloadRuntime); t.changes(workloadRuntime) {
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, aks+"kata-") })
		labels.toggle(strings.EqualFold(runtime, "KataVmIsolation"), aks+"kata-vm-isolation", "true")
		labels.toggle(strings.EqualFold(runtime, "KataMshvVmIsolation"), aks+"kata-mshv-vm-isolation", "true")
	}
}
