package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// runs reports whether a drain of the named pools would move a pod that matches.
func (p *planner) runs(matches func(*corev1.Pod) bool, pools ...string) bool {
	objects := &p.snapshot.Objects
	inPools := map[string]bool{}
	for _, node := range objects.Nodes {
		inPools[node.Name] = slices.Contains(pools, cluster.PoolOf(node))
	}
	return slices.ContainsFunc(objects.Pods, func(pod *corev1.Pod) bool {
		if !inPools[pod.Spec.NodeName] || pod.DeletionTimestamp != nil || !matches(pod) {
			return false
		}
		if p.workloads == nil {
			p.workloads = workload.NewIndex(objects)
		}
		return p.workloads.Of(pod) != nil
	})
}

func (p *planner) runsSystemPods(name string) bool { return p.runs(workload.IsAddOn, name) }

// runsHardSpread looks for a topology spread constraint that counts drained nodes. The scheduler
// may then keep a replacement Pending until an emptied node is gone.
func (p *planner) runsHardSpread(pools ...string) bool {
	return p.runs(func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, scheduling.CountsDrainedNodes)
	}, pools...)
}
