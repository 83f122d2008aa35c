package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/words"
)

// nodesToScore is how many fitting nodes a placement compares. The scheduler, too,
// scores only some, and the limit keeps a placement's cost apart from the cluster's size.
const nodesToScore = 16

// Simulator says where pods could land, by the scheduler's hard rules. It is not safe for concurrent use.
type Simulator struct {
	*shared
	// nodes has the open nodes first. The others take no pod, but their pods still count for affinity and anti-affinity.
	nodes []*corev1.Node
	open  int

	infos []*podInfo
	byPod map[*corev1.Pod]*podInfo

	allocatable map[corev1.ResourceName]*allocatable
	filters     map[string]*nodeFilter
	terms       map[string]*term
	topologies  map[string]*topology
	byLabel     map[label][]*podInfo
	cursor      int
}

// shared is what does not depend on where the pods are, so [Simulator.Then] passes it on.
type shared struct {
	objects         *cluster.Objects
	volumes         cluster.VolumeIndex
	namespaceLabels map[string]map[string]string
	requests        map[*corev1.Pod][]request
	// nodeOS has the operating system of each live node.
	nodeOS map[string]string
	// daemons has a pod for each DaemonSet of objects, made when first needed.
	daemons []*corev1.Pod
	// unscheduled marks the daemons whose DaemonSet has pods, and none on a node.
	unscheduled map[*corev1.Pod]bool
}

// podInfo is a pod and the node that it is on.
type podInfo struct {
	pod *corev1.Pod
	// at indexes Simulator.nodes, or is nowhere.
	at      int
	demands []demand
	// selectedBy are the terms that count this pod, and antiAffinityTerms are its own.
	selectedBy, antiAffinityTerms []*term
	// constraints are worked out when the pod is first asked about.
	constraints *constraints
}

const nowhere = -1

// NewSimulator returns a simulator in which the given nodes are open to new pods, and hold the pods that are bound to them.
// A node that objects lacks is taken to be still to come, and gets its DaemonSet pods.
// The remaining nodes of objects are taken to be leaving: their pods count for
// affinity and anti-affinity, but the nodes are no domains for topology spread.
func NewSimulator(objects *cluster.Objects, nodes []*corev1.Node) *Simulator {
	bindings := make([]binding, 0, len(objects.Pods))
	for _, pod := range objects.Pods {
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			bindings = append(bindings, binding{pod, pod.Spec.NodeName})
		}
	}
	first := Simulator{shared: &shared{
		objects: objects, volumes: cluster.NewVolumeIndex(objects), namespaceLabels: map[string]map[string]string{},
		requests: make(map[*corev1.Pod][]request, len(bindings)), nodeOS: make(map[string]string, len(objects.Nodes)),
	}}
	for _, namespace := range objects.Namespaces {
		first.namespaceLabels[namespace.Name] = namespace.Labels
	}
	for _, node := range objects.Nodes {
		first.nodeOS[node.Name] = node.Labels[corev1.LabelOSStable]
	}
	return first.next(nodes, objects.Nodes, bindings)
}

// Then returns a simulator for a later time: the pods are where they were placed
// here, the nodes that were leaving are gone, and the given nodes are open.
func (sim *Simulator) Then(nodes []*corev1.Node) *Simulator {
	bindings := make([]binding, 0, len(sim.infos))
	for _, p := range sim.infos {
		if sim.isOpen(p.at) {
			bindings = append(bindings, binding{p.pod, sim.nodes[p.at].Name})
		}
	}
	return sim.next(nodes, sim.nodes[:sim.open], bindings)
}

type binding struct {
	pod  *corev1.Pod
	node string
}

func (sim *Simulator) next(open, existing []*corev1.Node, bindings []binding) *Simulator {
	next := &Simulator{
		shared: sim.shared,
		nodes:  slices.Clone(open), open: len(open),
		byPod:       make(map[*corev1.Pod]*podInfo, len(bindings)),
		allocatable: map[corev1.ResourceName]*allocatable{}, filters: map[string]*nodeFilter{},
		terms: map[string]*term{}, topologies: map[string]*topology{},
	}
	next.populate(existing, bindings)
	return next
}

func (sim *Simulator) populate(existing []*corev1.Node, bindings []binding) {
	position := make(map[string]int, sim.open+len(existing))
	for i, node := range sim.nodes {
		position[node.Name] = i
	}
	exists := make([]bool, sim.open)
	for _, node := range existing {
		if i, listed := position[node.Name]; !listed {
			position[node.Name] = len(sim.nodes)
			sim.nodes = append(sim.nodes, node)
		} else if i < sim.open {
			exists[i] = true
		}
	}
	for _, b := range bindings {
		if at, known := position[b.node]; known {
			sim.byPod[b.pod] = sim.addPod(b.pod, at, nil)
		}
	}
	sim.addDaemons(exists)
	for _, p := range sim.infos {
		sim.addAntiAffinity(p)
	}
}

// addPod adds a pod. Its requests are summed only if it is on an open node.
func (sim *Simulator) addPod(pod *corev1.Pod, at int, demands []demand) *podInfo {
	if demands == nil && sim.isOpen(at) {
		demands = sim.demandsOf(pod)
	}
	p := &podInfo{pod: pod, at: nowhere, demands: demands}
	sim.infos = append(sim.infos, p)
	sim.move(p, at)
	return p
}

func (sim *Simulator) isOpen(at int) bool { return at != nowhere && at < sim.open }

// infoOf finds a pod, or adds it on no node.
func (sim *Simulator) infoOf(pod *corev1.Pod) *podInfo {
	p := sim.byPod[pod]
	if p == nil {
		p = sim.addPod(pod, nowhere, nil)
		sim.byPod[pod] = p
		sim.addToTerms(p)
	}
	if p.constraints == nil {
		if p.demands == nil {
			p.demands = sim.demandsOf(pod)
		}
		p.constraints = sim.constraintsOf(p)
	}
	return p
}

func (sim *Simulator) move(p *podInfo, to int) {
	sim.count(p, -1)
	p.at = to
	sim.count(p, +1)
}

func (sim *Simulator) count(p *podInfo, delta int) {
	if p.at == nowhere {
		return
	}
	if sim.isOpen(p.at) {
		for _, d := range p.demands {
			d.allocatable.free[p.at] -= int64(delta) * d.amount
		}
	}
	for _, term := range p.selectedBy {
		term.selected.add(term.domains[p.at], delta)
	}
	for _, term := range p.antiAffinityTerms {
		term.declaredBy.add(term.domains[p.at], delta)
	}
}

// Fits reports whether the pod's replacement would have a node once the pod is gone, and if not, why.
func (sim *Simulator) Fits(pod *corev1.Pod) (ok bool, reason string) {
	p := sim.infoOf(pod)
	defer sim.move(p, p.at)
	sim.move(p, nowhere)
	if sim.choose(p, 1, emptiest) != nowhere {
		return true, ""
	}
	return false, sim.explain(p)
}

// FitsBeside reports whether a second copy of the pod would have a node while the first still runs.
// The first then has no pod-template-hash, or another than the second, so terms that select by it pass it over.
// A copy that must wait for leaving nodes to be deleted does not fit, since the first keeps its node from that.
func (sim *Simulator) FitsBeside(pod *corev1.Pod) bool {
	p := sim.infoOf(pod)
	if p.at != nowhere && len(p.selectedBy) > 0 {
		first := *pod
		first.Labels = maps.Clone(pod.Labels)
		delete(first.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		for _, term := range p.selectedBy {
			if !term.selects(&first) {
				term.selected.add(term.domains[p.at], -1)
				defer term.selected.add(term.domains[p.at], 1)
			}
		}
	}
	return sim.choose(p, 1, emptiest) != nowhere && !sim.PendingUntilNodesGo(pod)
}

// Place takes the pod off its node and puts it on an open one, preferring
// emptier nodes as the scheduler does. A pod that fits nowhere is left without a node.
func (sim *Simulator) Place(pod *corev1.Pod) {
	p := sim.infoOf(pod)
	sim.move(p, nowhere)
	sim.move(p, sim.choose(p, nodesToScore, emptiest))
}

// NodeOf returns the node that the pod is on or was placed on, or nil.
func (sim *Simulator) NodeOf(pod *corev1.Pod) *corev1.Node {
	if p := sim.byPod[pod]; p != nil && p.at != nowhere {
		return sim.nodes[p.at]
	}
	return nil
}

// A preference scores a node by the share of its CPU and memory that is free. The highest wins.
type preference func(freeShare float64) float64

func emptiest(freeShare float64) float64 { return freeShare }

func fullest(freeShare float64) float64 { return -freeShare }

// choose returns the preferred of the next few nodes that the pod fits on.
func (sim *Simulator) choose(p *podInfo, compared int, prefer preference) int {
	nodes := p.constraints.filter.nodes
	p.constraints.refresh()
	cpu, memory := sim.allocatableOf(corev1.ResourceCPU), sim.allocatableOf(corev1.ResourceMemory)
	best, bestScore := nowhere, 0.0
	for range nodes {
		sim.cursor++
		at := nodes[sim.cursor%len(nodes)]
		if p.obstacleOn(at) != "" {
			continue
		}
		if score := prefer(cpu.freeShare(at) + memory.freeShare(at)); best == nowhere || score > bestScore {
			best, bestScore = at, score
		}
		if compared--; compared == 0 {
			break
		}
	}
	return best
}

// obstacleOn says what keeps the pod off a node that passes its filter, or is empty.
func (p *podInfo) obstacleOn(at int) string {
	for _, d := range p.demands {
		if d.amount > d.allocatable.free[at] {
			return d.allocatable.shortage
		}
	}
	return p.topologyObstacleOn(at)
}

// explain counts the nodes by what keeps the pod off them, as the scheduler's message does.
func (sim *Simulator) explain(p *podInfo) string {
	if sim.open == 0 {
		return "no node is left"
	}
	causes := map[string]int{}
	p.constraints.refresh()
	for _, at := range p.constraints.filter.nodes {
		causes[p.obstacleOn(at)]++
	}
	return strings.Join(slices.Concat(describeCauses(causes), describeCauses(p.constraints.filter.refusals)), ", ")
}

func describeCauses(causes map[string]int) []string {
	sorted := slices.SortedFunc(maps.Keys(causes), func(a, b string) int {
		return cmp.Or(causes[b]-causes[a], strings.Compare(a, b))
	})
	for i, cause := range sorted {
		sorted[i] = cause + " on " + words.Counted(causes[cause], "node")
	}
	return sorted
}
