package scheduling

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Whether pods fit depends on the order in which they come and on the nodes that
// the scheduler picks, and neither is known beforehand. So a move is tried many
// times: [Simulator.Pack] looks for one trial that works, and [Simulator.Risk] for one that
// does not. The trials are seeded, so a verdict repeats.
const (
	// maxPlacements is shared out among the random trials. Large moves get few, as they vary less.
	maxPlacements   = 20_000
	maxRandomTrials = 200
)

// Shortage is the pods that a trial leaves without a node, and what keeps the first off each node.
type Shortage struct {
	Pods   []*corev1.Pod
	Reason string
	// ByAffinity is set when required pod affinity alone holds every one of them, so that capacity is not what they lack.
	ByAffinity bool
}

// trial is one order of pods and one way of choosing nodes.
type trial struct {
	order    []*podInfo
	compared int
	prefer   preference
	// random, if set, picks where the search for each pod's node starts.
	random *rand.Rand
}

// Matches reports whether an open node suits the pod's selector, tolerations and volumes, capacity aside, and if not, why.
func (sim *Simulator) Matches(pod *corev1.Pod) (ok bool, reason string) {
	p := sim.infoOf(pod)
	if len(p.constraints.filter.nodes) > 0 {
		return true, ""
	}
	return false, sim.explain(p)
}

// Pack moves all the pods to open nodes and returns nil, if it finds a way. Otherwise
// it moves those that fit when the hardest go first, and returns the rest.
func (sim *Simulator) Pack(pods []*corev1.Pod) *Shortage {
	infos := sim.hardestFirst(pods)
	undo := sim.checkpoint(infos)
	trials := append([]trial{{infos, nodesToScore, emptiest, nil}, {infos, nodesToScore, fullest, nil}}, randomTrials(infos)...)
	for _, tr := range trials {
		if len(sim.run(tr, true)) == 0 {
			return nil
		}
		undo()
	}
	return sim.shortageOf(sim.run(trials[1], false))
}

func (sim *Simulator) shortageOf(left []*podInfo) *Shortage {
	if len(left) == 0 {
		return nil
	}
	shortage := &Shortage{Pods: podsOf(left), ByAffinity: !slices.ContainsFunc(left, func(p *podInfo) bool { return !sim.heldByAffinity(p) })}
	_, shortage.Reason = sim.Fits(left[0].pod)
	return shortage
}

// Risk looks for a way of moving the pods that leaves one without a node, or returns nil.
// The Pending pods wait for a node already, and so take theirs first. Nothing stays moved.
func (sim *Simulator) Risk(pods, pending []*corev1.Pod) *Shortage {
	infos, waiting := sim.hardestFirst(pods), sim.hardestFirst(pending)
	slices.Reverse(infos)
	undo := sim.checkpoint(slices.Concat(infos, waiting))
	defer undo()
	for _, tr := range append([]trial{{infos, nodesToScore, emptiest, nil}}, randomTrials(infos)...) {
		sim.run(trial{waiting, tr.compared, tr.prefer, tr.random}, false)
		if shortage := sim.shortageOf(sim.run(tr, true)); shortage != nil {
			return shortage
		}
		undo()
	}
	return nil
}

// randomTrials keeps the given order in half of the trials. Comparing few nodes
// stands for the preferences that draw the scheduler away from the emptiest.
func randomTrials(infos []*podInfo) []trial {
	random := rand.New(rand.NewPCG(1, uint64(len(infos))))
	trials := make([]trial, min(maxPlacements/max(len(infos), 1)+1, maxRandomTrials))
	for i := range trials {
		order := infos
		if i%2 == 1 {
			order = slices.Clone(infos)
			random.Shuffle(len(order), func(a, b int) { order[a], order[b] = order[b], order[a] })
		}
		trials[i] = trial{order, []int{2, nodesToScore, 1}[i%3], emptiest, random}
	}
	return trials
}

// run returns the pods that found no node, which stay where they were. Those
// that depend on other pods are tried again for as long as any moves.
func (sim *Simulator) run(tr trial, stopAtFirst bool) []*podInfo {
	var left []*podInfo
	for todo := tr.order; ; {
		var again []*podInfo
		for _, p := range todo {
			if tr.random != nil {
				sim.cursor = tr.random.IntN(math.MaxInt32)
			}
			from := p.at
			sim.move(p, nowhere)
			if to := sim.choose(p, tr.compared, tr.prefer); to != nowhere {
				sim.move(p, to)
				continue
			}
			sim.move(p, from)
			if p.constrained() {
				again = append(again, p)
			} else if left = append(left, p); stopAtFirst {
				return left
			}
		}
		if len(again) == 0 || len(again) == len(todo) {
			return append(left, again...)
		}
		todo = again
	}
}

// checkpoint returns a function that puts the pods back where they are now.
func (sim *Simulator) checkpoint(infos []*podInfo) (undo func()) {
	places := make([]int, len(infos))
	for i, p := range infos {
		places[i] = p.at
	}
	return func() {
		for i, p := range infos {
			if p.at != places[i] {
				sim.move(p, places[i])
			}
		}
	}
}

// constrained reports whether other pods' places decide where the pod may go.
func (p *podInfo) constrained() bool {
	return len(p.antiAffinityTerms)+len(p.selectedBy)+len(p.constraints.affinityTerms)+len(p.constraints.spreads) > 0
}

// hardestFirst orders pods by how few nodes they may use, then by their ties to other pods, then by size.
func (sim *Simulator) hardestFirst(pods []*corev1.Pod) []*podInfo {
	type sized struct {
		*podInfo
		share float64
	}
	largest := map[*allocatable]int64{}
	ranked := make([]sized, len(pods))
	for i, pod := range pods {
		ranked[i].podInfo = sim.infoOf(pod)
		for _, d := range ranked[i].demands {
			if _, known := largest[d.allocatable]; !known {
				largest[d.allocatable] = slices.Max(append([]int64{1}, d.allocatable.total...))
			}
			ranked[i].share = max(ranked[i].share, float64(d.amount)/float64(largest[d.allocatable]))
		}
	}
	ties := func(p sized) int {
		return len(p.antiAffinityTerms) + len(p.constraints.spreads) + len(p.constraints.affinityTerms)
	}
	slices.SortStableFunc(ranked, func(a, b sized) int {
		return cmp.Or(len(a.constraints.filter.nodes)-len(b.constraints.filter.nodes), ties(b)-ties(a), cmp.Compare(b.share, a.share))
	})
	infos := make([]*podInfo, len(pods))
	for i := range ranked {
		infos[i] = ranked[i].podInfo
	}
	return infos
}
