package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// maxFailedPreemptions ends a search once this many pods fit nowhere even by preemption, as each has cost a look at every pod.
const maxFailedPreemptions = 10

// Preemption is a pod that fits only by preempting others. The scheduler deletes
// those even if their PDB forbids it, and does not wait for an autoscaler.
type Preemption struct {
	Pod     *corev1.Pod
	Victims []*corev1.Pod
}

// Placeholder reports whether a pod has a negative priority, as the pods that reserve spare capacity do: they are meant to be preempted.
func Placeholder(pod *corev1.Pod) bool { return Priority(pod) < 0 }

// Priority is the pod's priority, which is 0 when it has none.
func Priority(pod *corev1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }

// Victims lists the pods that the scheduler would preempt for the pod's replacement, without
// placeholders. It is empty if the replacement fits as things are, or would stay Pending.
func (sim *Simulator) Victims(pod *corev1.Pod) []*corev1.Pod {
	victims, _ := sim.tryPreemption(pod)
	return slices.DeleteFunc(victims, Placeholder)
}

// Schedulable is like [Simulator.Fits], but also holds if the replacement gets a node by preemption.
func (sim *Simulator) Schedulable(pod *corev1.Pod) bool {
	_, placed := sim.tryPreemption(pod)
	return placed
}

func (sim *Simulator) tryPreemption(pod *corev1.Pod) (victims []*corev1.Pod, placed bool) {
	p := sim.infoOf(pod)
	defer sim.move(p, p.at)
	sim.move(p, nowhere)
	if sim.choose(p, 1, emptiest) != nowhere {
		return nil, true
	}
	at, chosen := sim.newPreemptor(nil).search(p)
	return podsOf(chosen), at != nowhere
}

// Preempt places the pods that [Simulator.Pack] left over by preempting others, which lose their node.
// Preempting a pod that moved too would gain nothing, so none is. It reports whether every pod got a node.
func (sim *Simulator) Preempt(pods, moved []*corev1.Pod) (preemptions []Preemption, allPlaced bool) {
	return sim.newPreemptor(moved).place(sim.hardestFirst(pods), trial{compared: nodesToScore, prefer: emptiest})
}

// PreemptionRisk looks for a way of moving the pods in which one of them preempts a pod that does not move. Nothing stays moved.
func (sim *Simulator) PreemptionRisk(pods []*corev1.Pod) []Preemption {
	infos := sim.hardestFirst(pods)
	if lowest := sim.newPreemptor(pods).lowest; !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return mayPreempt(pod, lowest) }) {
		return nil
	}
	// The worst order has the pods that can preempt come last.
	slices.Reverse(infos)
	slices.SortStableFunc(infos, byPriority)
	undo := sim.checkpoint(sim.infos)
	for _, tr := range append([]trial{{infos, nodesToScore, emptiest, nil}}, randomTrials(infos)...) {
		left := sim.run(tr, false)
		preemptions, _ := sim.newPreemptor(pods).place(left, tr)
		undo()
		if len(preemptions) > 0 {
			return preemptions
		}
	}
	return nil
}

func mayPreempt(pod *corev1.Pod, priority int32) bool {
	return Priority(pod) > priority && ptr.Deref(pod.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) != corev1.PreemptNever
}

func byPriority(a, b *podInfo) int { return cmp.Compare(Priority(a.pod), Priority(b.pod)) }

func podsOf(infos []*podInfo) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, p := range infos {
		pods = append(pods, p.pod)
	}
	return pods
}

// preemptor picks victims as the scheduler does, except that it does not prefer those whose PDB allows it.
type preemptor struct {
	*Simulator
	// candidates has the pods that may be preempted on each open node, and lowest their lowest priority.
	candidates [][]*podInfo
	lowest     int32
}

func (sim *Simulator) newPreemptor(exempt []*corev1.Pod) preemptor {
	isExempt := make(map[*corev1.Pod]bool, len(exempt))
	for _, pod := range exempt {
		isExempt[pod] = true
	}
	pr := preemptor{Simulator: sim, candidates: make([][]*podInfo, sim.open), lowest: 1<<31 - 1}
	for _, p := range sim.infos {
		if sim.isOpen(p.at) && !isExempt[p.pod] {
			pr.candidates[p.at] = append(pr.candidates[p.at], p)
			pr.lowest = min(pr.lowest, Priority(p.pod))
		}
	}
	return pr
}

func (pr preemptor) place(infos []*podInfo, tr trial) (preemptions []Preemption, allPlaced bool) {
	failed := 0
	allPlaced = true
	for _, p := range infos {
		if failed == maxFailedPreemptions || !mayPreempt(p.pod, pr.lowest) {
			allPlaced = false
			continue
		}
		from := p.at
		pr.move(p, nowhere)
		// An earlier victim may have left enough for this pod too.
		at := pr.choose(p, tr.compared, tr.prefer)
		var victims []*podInfo
		if at == nowhere {
			at, victims = pr.search(p)
		}
		if at == nowhere {
			at, allPlaced = from, false
			failed++
		}
		for _, victim := range victims {
			pr.move(victim, nowhere)
		}
		pr.move(p, at)
		if len(victims) > 0 {
			preemptions = append(preemptions, Preemption{p.pod, podsOf(victims)})
		}
	}
	return preemptions, allPlaced
}

// search returns the node whose victims have the lowest priority, and then are the fewest.
func (pr preemptor) search(p *podInfo) (best int, bestVictims []*podInfo) {
	best = nowhere
	if !mayPreempt(p.pod, pr.lowest) {
		return best, nil
	}
	nodes, compared := p.constraints.filter.nodes, 0
	for range nodes {
		pr.cursor++
		at := nodes[pr.cursor%len(nodes)]
		victims := pr.victimsOn(at, p)
		if len(victims) == 0 {
			continue
		}
		if best == nowhere || cmp.Or(byPriority(victims[0], bestVictims[0]), len(victims)-len(bestVictims)) < 0 {
			best, bestVictims = at, victims
		}
		if compared++; compared == nodesToScore {
			break
		}
	}
	return best, bestVictims
}

// victimsOn takes every pod of a lower priority off the node, and puts back, highest first, those that
// leave the pod its place. It returns the others, or nil if preemption does not help there.
func (pr preemptor) victimsOn(at int, p *podInfo) []*podInfo {
	var lower, victims []*podInfo
	for _, other := range pr.candidates[at] {
		if other.at == at && byPriority(other, p) < 0 {
			lower = append(lower, other)
			pr.move(other, nowhere)
		}
	}
	defer func() {
		for _, other := range lower {
			pr.move(other, at)
		}
	}()
	fits := func() bool {
		p.constraints.refresh()
		return p.obstacleOn(at) == ""
	}
	if len(lower) == 0 || !fits() {
		return nil
	}
	slices.SortStableFunc(lower, func(a, b *podInfo) int { return byPriority(b, a) })
	for _, other := range lower {
		if pr.move(other, at); !fits() {
			pr.move(other, nowhere)
			victims = append(victims, other)
		}
	}
	return victims
}
