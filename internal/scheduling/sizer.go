package scheduling

import (
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
)

// Sizer says how many nodes of a pool a set of pods needs, without the help of other pools. It is not safe for concurrent use.
type Sizer struct {
	sim  *Simulator
	pods []*corev1.Pod
	// total and largest are the sum and the maximum of the pods' requests.
	total, largest map[corev1.ResourceName]int64
}

// NewSizer prepares to size pools for some of the simulator's pods.
func NewSizer(sim *Simulator, pods []*corev1.Pod) *Sizer {
	z := &Sizer{sim: sim, pods: pods, total: map[corev1.ResourceName]int64{}, largest: map[corev1.ResourceName]int64{}}
	for _, pod := range pods {
		for _, r := range sim.cachedRequests(pod) {
			z.total[r.name] += r.amount
			z.largest[r.name] = max(z.largest[r.name], r.amount)
		}
	}
	return z
}

// LowerBound is the nodes that the summed requests need, after the DaemonSets' share. It takes microseconds,
// so use it to choose which templates are worth [Sizer.NodesNeeded]. It is not ok if some pod is too large for a node.
func (z *Sizer) LowerBound(t NodeTemplate) (count int, ok bool) {
	empty := z.sim.next(t.Nodes(0, 1), nil, nil)
	for name, total := range z.total {
		free := empty.allocatableOf(name).free[0]
		if free < z.largest[name] {
			return 0, false
		}
		count = max(count, int((total+free-1)/free))
	}
	return count, true
}

// NodesNeeded is the fewest nodes, from least to most, on which no trial leaves a pod Pending. If most are too few, it says why.
func (z *Sizer) NodesNeeded(t NodeTemplate, least, most int) (int, *Shortage) {
	risk := func(count int) *Shortage { return z.sim.Then(t.Nodes(0, count)).Risk(z.pods, nil) }
	bound, ok := z.LowerBound(t)
	if !ok {
		bound = most
	}
	// The answer is usually just above the bound, so the steps start small.
	low := min(max(least, bound), most)
	for high, step := low, 1; ; high, step = min(high+step, most), step*2 {
		shortage := risk(high)
		switch {
		case shortage == nil:
			return low + sort.Search(high-low, func(i int) bool { return risk(low+i) == nil }), nil
		case high == most:
			return 0, shortage
		}
		low = high + 1
	}
}

// Requested is the sum of the pods' requests for each resource, with CPU in millicores. Callers must not modify it.
func (z *Sizer) Requested() map[corev1.ResourceName]int64 { return z.total }

// Requesting counts the pods that request a resource.
func (z *Sizer) Requesting(name corev1.ResourceName) (pods int) {
	for _, pod := range z.pods {
		if slices.ContainsFunc(z.sim.cachedRequests(pod), func(r request) bool { return r.name == name }) {
			pods++
		}
	}
	return pods
}

// Free is what one node has left after the DaemonSets' share: of CPU, of memory, and of whatever else the pods request.
func (z *Sizer) Free(t NodeTemplate) map[corev1.ResourceName]int64 {
	empty := z.sim.next(t.Nodes(0, 1), nil, nil)
	free := map[corev1.ResourceName]int64{}
	for _, name := range slices.AppendSeq([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, maps.Keys(z.total)) {
		free[name] = empty.allocatableOf(name).free[0]
	}
	return free
}

// Unmatched returns the index of the first pod whose selector, tolerations or volumes rule out the template's nodes, or -1.
func (z *Sizer) Unmatched(t NodeTemplate, pods []*corev1.Pod) int {
	empty := z.sim.next(t.Samples(), nil, nil)
	return slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return len(empty.filterFor(pod).nodes) == 0 })
}
