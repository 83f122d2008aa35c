package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

var (
	_ = podPlacement.blocks(workload.FindingPinnedToPool,
		"A workload or template selects the pool by name. Even when the name is kept, its pods have no node while they wait on the temporary pool.",
		"Add a stable label to the pool in place, then select that label. If the name is kept, --allow moves the pods last, with downtime.")
	handAppliedLabel = podPlacement.blocks("hand-applied-label",
		"A workload selects a label that is on the nodes but not in the pool's settings.",
		"Add the label to the pool with --labels. If a controller labels new nodes, use --allow.")
	noMatchingNode = podPlacement.blocks("no-matching-node",
		"No remaining node matches a workload's selector, affinity and tolerations.",
		"Keep the label or leave out the taint, or change the workload first.")
)

// pin is a label that ties a workload to the nodes that leave, with the id of its finding.
type pin struct{ id, label string }

// pinsOf explains why a spec that selects home selects none of the nodes.
func (s *simulation) pinsOf(spec *corev1.PodSpec, home *corev1.Node, nodes []*corev1.Node) []pin {
	keys := scheduling.BlockingLabels(spec, nodes)
	if len(keys) == 0 {
		return nil
	}
	homePool, _ := pool.Find(s.Pools, cluster.PoolOf(home))
	unmetAtHome := scheduling.UnmetLabels(spec, []*corev1.Node{home})
	var pins []pin
	for _, key := range keys {
		value, onNode := home.Labels[key]
		_, defined := homePool.Properties.StringMap(pool.Labels)[key]
		id := noMatchingNode
		switch {
		case !onNode || slices.Contains(unmetAtHome, key):
			continue
		case slices.Contains(cluster.PoolLabels, key):
			id = workload.FindingPinnedToPool
		case slices.Contains(cluster.SizeLabels, key):
			id = pinnedToSize
		case slices.Contains(cluster.ZoneLabels, key):
			id = pinnedToZone
		case !defined && !scheduling.SetAutomatically(key):
			id = handAppliedLabel
		}
		pins = append(pins, pin{id, key + "=" + value})
	}
	return pins
}

// withMatchingNodes reports the pods that no amount of capacity would help, and returns the others.
func (s *simulation) withMatchingNodes(d *drainStep, scheduler *scheduling.Simulator, pods []*corev1.Pod) []*corev1.Pod {
	nodes := d.staying
	matches := func(pod *corev1.Pod) bool { ok, _ := scheduler.Matches(pod); return ok }
	if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !matches(pod) }) {
		return pods
	}
	if autoscalerNodes := s.autoscalerNodes(d, 1); len(autoscalerNodes) > 0 {
		nodes = slices.Concat(nodes, autoscalerNodes)
		scheduler = s.scheduler.Then(nodes)
	}
	var matched []*corev1.Pod
	unmatched := map[*workload.Workload][]*corev1.Pod{}
	for _, pod := range pods {
		// An empty pool is short of capacity, not of the right kind of node.
		if w := s.index.Of(pod); matches(pod) || len(nodes) == 0 {
			matched = append(matched, pod)
		} else {
			unmatched[w] = append(unmatched[w], pod)
		}
	}
	for w, pods := range unmatched {
		_, reason := scheduler.Matches(pods[0])
		s.reportUnmatched(d, w, pods, nodes, reason)
	}
	return matched
}

func (s *simulation) reportUnmatched(d *drainStep, w *workload.Workload, pods []*corev1.Pod, nodes []*corev1.Node, reason string) {
	about, pod := subjectOf(w.Key), pods[0]
	pins := s.pinsOf(&pod.Spec, s.live[pod.Spec.NodeName], nodes)
	for _, pin := range pins {
		f := s.reportPin(d, about, pin, "Its "+words.Counted(len(pods), "pod"))
		if pin.id == workload.FindingPinnedToPool {
			s.strand(d, w, pods, f)
		}
	}
	if len(pins) > 0 {
		return
	}
	for _, volume := range s.index.VolumesOf(pod) {
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return scheduling.Reaches(node, volume) }) {
			s.report(volumeZone, about, "Pod %s needs volume %s, which is %s, and no node would be left that can attach it.",
				pod.Name, volume.Name, describeZone(s.live[pod.Spec.NodeName]))
			return
		}
	}
	s.report(noMatchingNode, about, "Its %s would have no node: %s.", words.Counted(len(pods), "pod"), reason)
}

func (s *simulation) reportPin(d *drainStep, about subject, pin pin, pods string) *finding {
	switch {
	case pin.id == handAppliedLabel:
		return s.report(pin.id, about, "%s would have no node: it selects %s, which was put on the nodes and not on the pool.", pods, pin.label).
			fix("Add it to the request, with the labels that the pool has: --labels %s. If a controller labels new nodes, use --allow.", s.labelsWith(d.Pool, pin.label))
	case pin.id != workload.FindingPinnedToPool:
		return s.report(pin.id, about, "%s would have no node: it selects %s, which no remaining node that it tolerates has.", pods, pin.label)
	}
	const stable = "pool-role"
	until := ""
	if d.Returns {
		until = " until the pool is created again, since the temporary pool has another name"
	}
	fix := fmt.Sprintf("1. Add a stable label in place: aksrotate rotate --pool %s --labels %s\n2. Select %s=%[1]s instead of %[4]s, and let that roll out.",
		d.Pool, s.labelsWith(d.Pool, stable+"="+d.Pool), stable, pin.label)
	if target, _ := s.plan.Target(d.Target); target.After == nil || d.Kind == plan.ScaleIn {
		fix = "Select another pool and let that roll out, or keep a node in this one."
	}
	return s.report(pin.id, about, "%s would have no node%s: it selects %s.", pods, until, pin.label).fix("%s", fix)
}

// labelsWith gives the words for --labels, which replaces the set.
func (s *simulation) labelsWith(poolName, added string) string {
	live, _ := pool.Find(s.Pools, poolName)
	labels := live.Properties.StringMap(pool.Labels)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !strings.HasPrefix(key, "kubernetes.azure.com/") {
			pairs = append(pairs, words.ForShell(key+"="+labels[key]))
		}
	}
	return strings.Join(append(pairs, words.ForShell(added)), " ")
}

// strand lets pods that are pinned to the pool wait for its name, if it comes back and their PDB lets them all go.
func (s *simulation) strand(d *drainStep, w *workload.Workload, pods []*corev1.Pod, f *finding) {
	if !d.Returns {
		f.final = true
		return
	}
	s.stranded = append(s.stranded, pods...)
	for _, pdb := range s.index.BudgetsOf(pods[0]) {
		others := slices.DeleteFunc(slices.Clone(s.index.Covered(pdb)), func(pod *corev1.Pod) bool {
			return !workload.Serving(pod) || slices.Contains(pods, pod)
		})
		if len(others) < int(pdb.Status.DesiredHealthy) {
			f.final = true
			f.Reason += fmt.Sprintf(" PDB %s would not let them all be down.", pdb.Name)
			return
		}
	}
	f.Fix += fmt.Sprintf("\nOr accept the downtime: --allow %s=%s", f.ID, f.Object)
	if o := s.builders[w.Key]; o != nil && f.Allowed {
		o.Method, o.Down, o.stranded = string(workload.Evict), len(pods) >= w.Ready, true
		o.Detail = "it selects the pool's name, so it moves last and has no node until the pool is back"
	}
}

// checkTemplates covers workloads that have no pod to move now but would find no node later.
func (s *simulation) checkTemplates(d *drainStep) {
	old, exists := pool.Find(s.Pools, d.Pool)
	if !exists || s.rollingBack() || len(d.leaving) > 0 && s.live[d.leaving[0].Name] == nil {
		return
	}
	homes, nodes := slices.Concat(d.leaving, s.nodeTemplate(old, old.Name).Samples()), slices.Clone(d.staying)
	for _, p := range d.pools {
		if p.Name != d.Pool && len(cluster.InPool(d.staying, p.Name)) == 0 {
			nodes = append(nodes, s.nodeTemplate(p, d.Target).Samples()...)
		}
	}
	target, _ := s.plan.Target(d.Target)
	retired := target.After == nil
	for about, spec := range s.templates() {
		if spec.Affinity == nil && len(spec.NodeSelector) == 0 {
			continue
		}
		home := scheduling.FirstSelected(spec, homes)
		if home == nil {
			continue
		}
		for _, pin := range s.pinsOf(spec, home, nodes) {
			// An agent for one kind of hardware, or for a pool that is retired, rightly leaves with it.
			missed := !retired && (pin.id == workload.FindingPinnedToPool || pin.id == handAppliedLabel)
			if about.kind != workload.KindDaemonSet || missed {
				s.reportPin(d, about, pin, "Its next pods")
			}
		}
	}
}

func (s *simulation) templates() map[subject]*corev1.PodSpec {
	specs := map[subject]*corev1.PodSpec{}
	add := func(kind string, object metav1.Object, template *corev1.PodTemplateSpec) {
		specs[subject{kind, object.GetNamespace(), object.GetName()}] = &template.Spec
	}
	for _, o := range s.Objects.Deployments {
		add(workload.KindDeployment, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.StatefulSets {
		add(workload.KindStatefulSet, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.DaemonSets {
		add(workload.KindDaemonSet, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.CronJobs {
		add("CronJob", o, &o.Spec.JobTemplate.Spec.Template)
	}
	for _, o := range s.Objects.Jobs {
		if ptr.Deref(o.Spec.Suspend, false) {
			add(workload.KindJob, o, &o.Spec.Template)
		}
	}
	return specs
}
