package preflight

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

const (
	shop = "shop"
	gpu  = corev1.ResourceName("nvidia.com/gpu")

	d1  = "Standard_DS1_v2"
	d2  = "Standard_D2s_v3"
	d4  = "Standard_D4s_v3"
	d8  = "Standard_D8s_v5"
	arm = "Standard_D4ps_v5"
	hdd = "Standard_D4_v3"
	nc  = "Standard_NC4as_T4_v3"

	network   = "/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/hub"
	nodeNet   = network + "/subnets/nodes"
	podNet    = network + "/subnets/pods"
	nodeGroup = "/subscriptions/s/resourceGroups/MC_shop"
)

// set holds pool settings by ARM path.
type set map[string]any

func (s set) edits() []pool.Edit {
	var edits []pool.Edit
	for _, path := range slices.Sorted(maps.Keys(s)) {
		edits = append(edits, pool.Edit{Path: path, Value: pool.Pool{}.With(pool.Edit{Path: "v", Value: s[path]}).Properties.Get("v")})
	}
	return edits
}

// world is a cluster and a request to check. At first a System pool "sys" has the
// taint for add-ons, and a User pool "old" of two nodes is to get a larger size.
type world struct {
	cluster.Snapshot
	tb      testing.TB
	request plan.Request
	rules   workload.Rules
	allow   []string
	placed  int
}

func newWorld(tb testing.TB) *world {
	w := emptyWorld(tb)
	w.addPool("sys", set{pool.Mode: pool.System, pool.Taints: []string{"CriticalAddonsOnly=true:NoSchedule"}})
	w.addPool("old", nil)
	w.rotate("old", set{pool.VMSize: d8})
	return w
}

func emptyWorld(tb testing.TB) *world {
	w := &world{tb: tb, Snapshot: cluster.Snapshot{
		Cluster: cluster.Cluster{
			ID:       cluster.ID{Subscription: "s", ResourceGroup: "rg", Name: shop},
			Location: "eastus", NodeResourceGroup: "MC_shop", State: pool.Succeeded, Version: "1.34.3", MaxPools: 100,
			Network: cluster.Network{
				Plugin: "azure", PluginMode: "overlay", PodRanges: prefixes("10.0.0.0/12"),
				LoadBalancerSKU: "standard", OutboundType: "loadbalancer", OutboundIPs: []string{"ip"},
			},
		},
		Sizes: map[string]cluster.Size{}, Quotas: map[string]cluster.Quota{}, Subnets: map[string]cluster.Subnet{},
		Unread:      map[cluster.Source]string{},
		Permissions: []cluster.Permission{{Actions: []string{"*"}}},
		Versions:    []string{"1.31.9", "1.33.5", "1.34.3"},
		Objects:     cluster.Objects{ReadAt: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)},
	}}
	for name, vCPUs := range map[string]int{d1: 1, d2: 2, d4: 4, d8: 8, arm: 4, hdd: 4, nc: 4} {
		w.Sizes[strings.ToLower(name)] = cluster.Size{
			Name: name, Family: "family" + name[len(name)-2:], VCPUs: vCPUs, MemoryGB: float64(4 * vCPUs), MaxDataDisks: 2 * vCPUs,
			Architecture: "amd64", EphemeralGB: 25 * vCPUs, PremiumIO: name != hdd, EncryptionAtHost: true, CanSpot: true, Gen2: true,
			Zones: []string{"1", "2", "3"},
		}
	}
	w.size(arm, func(s *cluster.Size) { s.Architecture = "arm64" })
	w.size(nc, func(s *cluster.Size) { s.GPUs = 1 })
	for _, name := range []string{"cores", "lowprioritycores", "familyv2", "familyv3", "familyv5"} {
		w.Quotas[name] = cluster.Quota{Used: 16, Limit: 100_000}
	}
	return w
}

func prefixes(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }

func (w *world) size(name string, change func(*cluster.Size)) {
	size, _ := w.Size(name)
	change(&size)
	w.Sizes[strings.ToLower(name)] = size
}

func (w *world) subnet(id, cidr string, used int) {
	w.Subnets[strings.ToLower(id)] = cluster.Subnet{Ranges: prefixes(cidr), Used: used}
}

func poolWith(name string, settings set) pool.Pool {
	return pool.Pool{Name: name}.With(set{
		pool.Count: 2, pool.VMSize: d4, pool.Mode: pool.User, pool.Type: pool.ScaleSet, pool.OSType: "Linux", pool.OSSKU: "Ubuntu",
		pool.MaxPods: 110, pool.Version: "1.34.3", "provisioningState": pool.Succeeded,
	}.edits()...).With(settings.edits()...)
}

// addPool adds a pool and its nodes, in place of any of that name.
func (w *world) addPool(name string, settings set) {
	p := poolWith(name, settings)
	w.removePool(name)
	w.Pools = append(w.Pools, p)
	for i := range p.Count() {
		w.Objects.Nodes = append(w.Objects.Nodes, w.nodeFor(p, i))
	}
}

func (w *world) removePool(name string) {
	w.Pools = slices.DeleteFunc(w.Pools, func(p pool.Pool) bool { return p.Name == name })
	w.Objects.Nodes = slices.DeleteFunc(w.Objects.Nodes, func(n *corev1.Node) bool { return cluster.PoolOf(n) == name })
}

// nodeFor shares no code with the NodeTemplate that it is held against.
func (w *world) nodeFor(p pool.Pool, i int) *corev1.Node {
	size, _ := w.Size(p.VMSize())
	name, zone, diskZone := fmt.Sprintf("aks-%s-%d", p.Name, i), "0", ""
	if zones := p.Properties.Strings(pool.Zones); len(zones) > 0 {
		zone = "eastus-" + zones[i%len(zones)]
		diskZone = zone
	}
	labels := map[string]string{
		"agentpool": p.Name, "kubernetes.azure.com/agentpool": p.Name, "kubernetes.azure.com/mode": strings.ToLower(p.Properties.Text(pool.Mode)),
		"kubernetes.azure.com/cluster": "MC_shop", "kubernetes.io/hostname": name, "kubernetes.io/os": strings.ToLower(p.Properties.Text(pool.OSType)),
		"kubernetes.io/arch": size.Architecture, "node.kubernetes.io/instance-type": size.Name, "storageprofile": "managed",
		"topology.kubernetes.io/zone": zone, "topology.disk.csi.azure.com/zone": diskZone,
	}
	maps.Copy(labels, p.Properties.StringMap(pool.Labels))
	quantities := func(milliCPU, mebibytes int) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(fmt.Sprint(milliCPU, "m")), corev1.ResourceMemory: resource.MustParse(fmt.Sprint(mebibytes, "Mi")),
			corev1.ResourcePods: resource.MustParse(fmt.Sprint(p.Properties.Int(pool.MaxPods))), gpu: resource.MustParse(fmt.Sprint(size.GPUs)),
		}
	}
	memory := int(size.MemoryGB) * 1024
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: scheduling.PoolTaints(p)},
		Status: corev1.NodeStatus{
			Capacity: quantities(size.VCPUs*1000, memory),
			Allocatable: quantities(map[int]int{1: 940, 2: 1900, 4: 3860, 8: 7820}[size.VCPUs],
				memory-min(20*p.Properties.Int(pool.MaxPods)+50, memory/4)-100),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func (w *world) nodes(name string) []*corev1.Node { return cluster.InPool(w.Objects.Nodes, name) }

func (w *world) rotate(name string, settings set) {
	w.request = plan.Request{Command: plan.Rotate, Pools: []pool.Request{{Pool: name, Edits: settings.edits()}}}
}

func (w *world) asked() *pool.Request { return &w.request.Pools[0] }

// run adds objects as their controllers would, with Ready pods that take the pool's nodes in turn.
func (w *world) run(poolName string, objects ...runtime.Object) []*corev1.Pod {
	o, first, nodes := &w.Objects, len(w.Objects.Pods), w.nodes(poolName)
	start := func(kind string, owner metav1.Object, template corev1.PodTemplateSpec, count int) {
		for i := range count {
			pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
			pod.Namespace, pod.Name = owner.GetNamespace(), fmt.Sprint(owner.GetName(), "-", i)
			pod.OwnerReferences = ownedBy("apps/v1", kind, owner.GetName())
			w.startPod(pod, nodes)
		}
	}
	for _, object := range objects {
		switch v := object.(type) {
		case *appsv1.Deployment:
			replicas := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
				Namespace: v.Namespace, Name: v.Name + "-5d4f", OwnerReferences: ownedBy("apps/v1", "Deployment", v.Name),
			}}
			o.Deployments, o.ReplicaSets = append(o.Deployments, v), append(o.ReplicaSets, replicas)
			start("ReplicaSet", replicas, v.Spec.Template, int(*v.Spec.Replicas))
		case *appsv1.StatefulSet:
			o.StatefulSets = append(o.StatefulSets, v)
			start("StatefulSet", v, v.Spec.Template, int(*v.Spec.Replicas))
		case *appsv1.DaemonSet:
			o.DaemonSets = append(o.DaemonSets, v)
			start("DaemonSet", v, v.Spec.Template, len(nodes))
		case *batchv1.Job:
			o.Jobs = append(o.Jobs, v)
			start("Job", v, v.Spec.Template, 1)
		case *corev1.Pod:
			w.startPod(v, nodes)
		case *policyv1.PodDisruptionBudget:
			o.PDBs = append(o.PDBs, v)
		case *corev1.PersistentVolume:
			o.Volumes = append(o.Volumes, v)
		case *corev1.PersistentVolumeClaim:
			o.Claims = append(o.Claims, v)
		default:
			w.tb.Fatalf("the test world has no controller for a %T", object)
		}
	}
	return o.Pods[first:]
}

func (w *world) startPod(pod *corev1.Pod, nodes []*corev1.Node) {
	pod.Spec.NodeName = nodes[w.placed%len(nodes)].Name
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	w.placed++
	w.Objects.Pods = append(w.Objects.Pods, pod)
}

func ownedBy(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)}}
}

// web runs a Deployment shop/web on the pool "old".
func (w *world) web(replicas int32, tweaks ...workloads.Tweak) []*corev1.Pod {
	return w.run("old", workloads.Deployment(shop, "web", replicas, tweaks...))
}

// withDisk runs a StatefulSet shop/db of one pod on the first node of "old", and returns its volume.
func (w *world) withDisk(zone string) *corev1.PersistentVolume {
	volume, claim := workloads.Disk(shop, "data", zone)
	w.placed = 0
	w.run("old", volume, claim, workloads.StatefulSet(shop, "db", 1, workloads.Claim("data")))
	return volume
}

// guardPods registers a fail-closed webhook for all pods, served by shop/web.
func (w *world) guardPods(name string) {
	w.Objects.Services = append(w.Objects.Services, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "web"}, Spec: corev1.ServiceSpec{Selector: map[string]string{workloads.AppLabel: "web"}},
	})
	w.Objects.ValidatingWebhooks = []*admissionv1.ValidatingWebhookConfiguration{{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:         "policy.example.com",
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: shop, Name: "web"}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create}, Rule: admissionv1.Rule{APIGroups: []string{""}, Resources: []string{"pods"}},
			}},
		}},
	}}
}

// syncPDBs does the disruption controller's sums.
func (w *world) syncPDBs() {
	index := workload.NewIndex(&w.Objects)
	for _, pdb := range w.Objects.PDBs {
		pods := index.Covered(pdb)
		healthy := len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !workload.Serving(pod) }))
		desired, _ := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MinAvailable, len(pods), true)
		if unavailable, err := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MaxUnavailable, len(pods), true); err == nil {
			desired = len(pods) - unavailable
		}
		status := &pdb.Status
		status.CurrentHealthy, status.DesiredHealthy, status.DisruptionsAllowed = int32(healthy), int32(desired), int32(max(healthy-desired, 0))
	}
}

func (w *world) plan() *plan.Plan {
	w.tb.Helper()
	p, err := plan.Build(&w.Snapshot, w.request, nil)
	if err != nil {
		w.tb.Fatalf("plan: %v", err)
	}
	return p
}

func (w *world) check() Report {
	w.tb.Helper()
	return w.checkPlan(w.plan())
}

// checkPlan trims the objects first, so a check that needs a dropped field fails its test.
func (w *world) checkPlan(p *plan.Plan) Report {
	w.tb.Helper()
	w.syncPDBs()
	o := &w.Objects
	trimAll(o.Pods)
	trimAll(o.Nodes)
	trimAll(o.Services)
	trimAll(o.Volumes)
	trimAll(o.Deployments)
	trimAll(o.DaemonSets)
	trimAll(o.CronJobs)
	w.rules.Accepted = func(id, namespace, name string) bool {
		return slices.Contains(w.allow, id) || slices.Contains(w.allow, id+"="+objectName(namespace, name))
	}
	p.CordonOnly = w.RefusesTaint()
	return Check(&w.Snapshot, p, w.rules)
}

func trimAll[T interface {
	metav1.Object
	runtime.Object
}](objects []T) {
	for _, object := range objects {
		kube.Trim(object)
	}
}

func (r Report) withID(id string) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.ID != id })
}

// headlines lists the findings as "severity id object".
func (r Report) headlines() []string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprint(f.Severity, " ", f.ID, " ", f.Object))
	}
	return lines
}
