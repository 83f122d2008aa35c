package scheduling

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// term counts, by topology domain, the pods that an affinity term or a spread constraint selects.
// Pods that state the same term share one.
type term struct {
	selects func(*corev1.Pod) bool
	*topology
	// pods counts the selected pods, wherever they are.
	pods int
	// declaredBy are the pods that have the term as anti-affinity.
	selected, declaredBy domainCounts
}

// topology gives each node's domain, which is empty where the node does not count.
type topology struct {
	domains []string
	size    int
	// change is worked out when first needed.
	change *domainChange
}

// domainCounts holds only the domains that have pods.
type domainCounts map[string]int

func (c domainCounts) add(domain string, delta int) {
	if domain == "" {
		return
	}
	if c[domain] += delta; c[domain] == 0 {
		delete(c, domain)
	}
}

type label struct{ key, value string }

// constraints are what a pod asks of a node, resources aside.
type constraints struct {
	filter        *nodeFilter
	affinityTerms []*term
	spreads       []spread
}

type spread struct {
	*term
	maxSkew, minDomains int
	// limit is how many selected pods a domain may hold and still take this one. See [constraints.refresh].
	limit       int
	selectsSelf bool
}

// refresh must follow any move and precede [podInfo.topologyObstacleOn].
func (n *constraints) refresh() {
	for i := range n.spreads {
		s := &n.spreads[i]
		fewest := 0
		if len(s.selected) == s.size && s.size >= s.minDomains {
			fewest = math.MaxInt32
			for _, count := range s.selected {
				fewest = min(fewest, count)
			}
		}
		s.limit = fewest + s.maxSkew
		if s.selectsSelf {
			s.limit--
		}
	}
}

func (p *podInfo) topologyObstacleOn(at int) string {
	for _, term := range p.antiAffinityTerms {
		if term.selected[term.domains[at]] > 0 {
			return "its pod anti-affinity"
		}
	}
	for _, term := range p.selectedBy {
		if term.declaredBy[term.domains[at]] > 0 {
			return "another pod's anti-affinity"
		}
	}
	for _, term := range p.constraints.affinityTerms {
		if !p.meetsAffinity(term, at) {
			return "its pod affinity"
		}
	}
	for _, s := range p.constraints.spreads {
		if domain := s.domains[at]; domain == "" || s.selected[domain] > s.limit {
			return "its topology spread"
		}
	}
	return ""
}

func (p *podInfo) meetsAffinity(term *term, at int) bool {
	// The first pod of a group that wants to be together may go anywhere.
	first := len(term.selected) == 0 && slices.Contains(p.selectedBy, term)
	domain := term.domains[at]
	return domain != "" && (term.selected[domain] > 0 || first)
}

// heldByAffinity reports whether the pod's required pod affinity rules out every node that it could otherwise use.
func (sim *Simulator) heldByAffinity(p *podInfo) bool {
	defer sim.move(p, p.at)
	sim.move(p, nowhere)
	nodes := p.constraints.filter.nodes
	return len(nodes) > 0 && slices.ContainsFunc(p.constraints.affinityTerms, func(term *term) bool {
		return !slices.ContainsFunc(nodes, func(at int) bool { return p.meetsAffinity(term, at) })
	})
}

func (sim *Simulator) constraintsOf(p *podInfo) *constraints {
	pod := p.pod
	n := &constraints{filter: sim.filterFor(pod)}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		// The scheduler counts only the pods that match all of the terms.
		all := affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		for _, one := range all {
			n.affinityTerms = append(n.affinityTerms, sim.affinityTerm(pod.Namespace, one.TopologyKey, all))
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			term := sim.spreadTerm(pod, n.filter, constraint)
			n.spreads = append(n.spreads, spread{
				term: term, maxSkew: int(constraint.MaxSkew), minDomains: int(ptr.Deref(constraint.MinDomains, 1)), selectsSelf: term.selects(pod),
			})
		}
	}
	return n
}

func (sim *Simulator) addAntiAffinity(p *podInfo) {
	affinity := p.pod.Spec.Affinity
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return
	}
	all := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for i := range all {
		term := sim.affinityTerm(p.pod.Namespace, all[i].TopologyKey, all[i:i+1])
		p.antiAffinityTerms = append(p.antiAffinityTerms, term)
		if p.at != nowhere {
			term.declaredBy.add(term.domains[p.at], 1)
		}
	}
}

// addToTerms makes a pod that is on no node known to the terms that exist already.
func (sim *Simulator) addToTerms(p *podInfo) {
	for _, term := range sim.terms {
		if term.selects(p.pod) {
			p.selectedBy = append(p.selectedBy, term)
		}
	}
	if sim.byLabel != nil {
		sim.indexByLabel(p)
	}
	sim.addAntiAffinity(p)
}

func (sim *Simulator) affinityTerm(namespace, topologyKey string, all []corev1.PodAffinityTerm) *term {
	key := namespace + " " + topologyKey
	for i := range all {
		key += all[i].String()
	}
	if known := sim.terms[key]; known != nil {
		return known
	}
	tests := make([]func(*corev1.Pod) bool, len(all))
	for i, one := range all {
		tests[i] = sim.affinityTest(namespace, one)
	}
	selects := func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(tests, func(test func(*corev1.Pod) bool) bool { return !test(pod) })
	}
	return sim.addTerm(key, podSelector(all[0].LabelSelector), selects,
		sim.topologyOf(topologyKey, topologyKey, func(int) bool { return true }))
}

func (sim *Simulator) affinityTest(namespace string, one corev1.PodAffinityTerm) func(*corev1.Pod) bool {
	selector, namespaces, namespaceSelector := podSelector(one.LabelSelector), one.Namespaces, podSelector(one.NamespaceSelector)
	if len(namespaces) == 0 && one.NamespaceSelector == nil {
		namespaces = []string{namespace}
	}
	return func(pod *corev1.Pod) bool {
		if !selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
		return slices.Contains(namespaces, pod.Namespace) || namespaceSelector.Matches(sim.labelsOfNamespace(pod.Namespace))
	}
}

// labelsOfNamespace falls back on the one label that every namespace has.
func (sim *Simulator) labelsOfNamespace(name string) labels.Set {
	if known := sim.namespaceLabels[name]; known != nil {
		return known
	}
	return labels.Set{corev1.LabelMetadataName: name}
}

func (sim *Simulator) spreadTerm(pod *corev1.Pod, filter *nodeFilter, constraint corev1.TopologySpreadConstraint) *term {
	selector := podSelector(constraint.LabelSelector)
	for _, name := range constraint.MatchLabelKeys {
		if value, has := pod.Labels[name]; has {
			same, _ := labels.ValidatedSetSelector{name: value}.Requirements()
			selector = selector.Add(same...)
		}
	}
	var allKeys []string
	for _, other := range pod.Spec.TopologySpreadConstraints {
		if other.WhenUnsatisfiable == corev1.DoNotSchedule {
			allKeys = append(allKeys, other.TopologyKey)
		}
	}
	honoursAffinity := ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
	honoursTaints := ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
	scope := fmt.Sprintln(constraint.TopologyKey, allKeys, honoursAffinity, honoursTaints, filter.key)
	key := fmt.Sprintln(pod.Namespace, constraint.LabelSelector == nil, selector, scope)
	if known := sim.terms[key]; known != nil {
		return known
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	counts := func(at int) bool {
		node := sim.nodes[at]
		matches, _ := affinity.Match(node)
		_, tainted := untolerated(pod, node)
		return sim.isOpen(at) && (matches || !honoursAffinity) && (!tainted || !honoursTaints) &&
			!slices.ContainsFunc(allKeys, func(name string) bool { return !labels.Set(node.Labels).Has(name) })
	}
	selects := func(other *corev1.Pod) bool {
		return other.Namespace == pod.Namespace && !selector.Empty() && selector.Matches(labels.Set(other.Labels))
	}
	return sim.addTerm(key, selector, selects, sim.topologyOf(scope, constraint.TopologyKey, counts))
}

// topologyOf maps the nodes that count to their value of a label. Callers that give the same scope share the result.
func (sim *Simulator) topologyOf(scope, topologyKey string, counts func(at int) bool) *topology {
	if known := sim.topologies[scope]; known != nil {
		return known
	}
	top := &topology{domains: make([]string, len(sim.nodes))}
	distinct := map[string]bool{}
	for at, node := range sim.nodes {
		if value, has := node.Labels[topologyKey]; has && counts(at) {
			// An empty value is a domain too.
			top.domains[at] = "=" + value
			distinct[value] = true
		}
	}
	top.size = len(distinct)
	sim.topologies[scope] = top
	return top
}

func (sim *Simulator) addTerm(key string, selector labels.Selector, selects func(*corev1.Pod) bool, over *topology) *term {
	added := &term{selects: selects, topology: over, selected: domainCounts{}, declaredBy: domainCounts{}}
	for _, p := range sim.mayMatch(selector) {
		if selects(p.pod) {
			p.selectedBy = append(p.selectedBy, added)
			added.pods++
			if p.at != nowhere {
				added.selected.add(over.domains[p.at], 1)
			}
		}
	}
	sim.terms[key] = added
	return added
}

// mayMatch narrows the pods to those with the rarest label that the selector requires.
func (sim *Simulator) mayMatch(selector labels.Selector) []*podInfo {
	if sim.byLabel == nil {
		sim.byLabel = map[label][]*podInfo{}
		for _, p := range sim.infos {
			sim.indexByLabel(p)
		}
	}
	fewest := sim.infos
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		values := requirement.ValuesUnsorted()
		if op := requirement.Operator(); len(values) == 1 && (op == selection.In || op == selection.Equals) {
			if having := sim.byLabel[label{requirement.Key(), values[0]}]; len(having) < len(fewest) {
				fewest = having
			}
		}
	}
	return fewest
}

func (sim *Simulator) indexByLabel(p *podInfo) {
	for key, value := range p.pod.Labels {
		sim.byLabel[label{key, value}] = append(sim.byLabel[label{key, value}], p)
	}
}

// podSelector lets a missing or invalid selector match nothing.
func podSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}
