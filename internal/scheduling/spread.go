package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// CountsDrainedNodes reports whether a constraint is a hard one for which a drained node is still a domain.
func CountsDrainedNodes(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule && ptr.Deref(c.NodeTaintsPolicy, "") != corev1.NodeInclusionPolicyHonor
}

// PendingUntilNodesGo reports whether a hard topology spread may keep the pod's replacement Pending until
// leaving nodes are deleted. While an emptied domain exists, no other takes more than maxSkew pods.
func (sim *Simulator) PendingUntilNodesGo(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		if !CountsDrainedNodes(c) {
			return false
		}
		filter := sim.filterFor(pod)
		term := sim.spreadTerm(pod, filter, c)
		if term.change == nil {
			term.change = sim.domainChange(pod, filter, c.TopologyKey)
		}
		return term.change.emptied && term.pods > term.change.usable*int(c.MaxSkew)
	})
}

// domainChange is what a drain does to the domains of a topology.
type domainChange struct {
	// usable counts the domains that can take the pod.
	usable int
	// emptied is set when some domain has only leaving nodes.
	emptied bool
}

func (sim *Simulator) domainChange(pod *corev1.Pod, filter *nodeFilter, topologyKey string) *domainChange {
	usable := map[string]bool{}
	for _, at := range filter.nodes {
		usable[sim.nodes[at].Labels[topologyKey]] = true
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return &domainChange{usable: len(usable), emptied: slices.ContainsFunc(sim.nodes[sim.open:], func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node)
		return matches && !usable[node.Labels[topologyKey]]
	})}
}
