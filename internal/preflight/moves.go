package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

var (
	operatorManaged = podMoves.warns("operator-managed",
		"An operator runs the workload or its PDB. It blocks when the run drains with cordons alone and the operator has pods on several of those nodes.",
		"None is needed: the drain cordons one node at a time and lets the operator act.")
	_ = podMoves.warns(workload.FindingDegraded,
		"A workload has too few Ready pods to spare one, so the drain holds them.",
		"Repair it first. With --allow its Ready pods move anyway.")
	_ = podMoves.blocks(workload.FindingUnmanagedPod,
		"No controller would replace a pod.",
		"Delete it, let it finish with --wait-for, or accept its loss with --allow.")
	_ = podMoves.blocks(workload.FindingToleratesAll,
		"A workload tolerates every taint, so its pods can return to a drained node. AKS's add-ons and workloads that an operator runs warn.",
		"Narrow its tolerations. With --allow, pods that keep returning go down with the node.")
	_ = podMoves.blocks(workload.FindingWebhookDeadlock,
		"The only backend of a fail-closed webhook would have to admit its own replacement.",
		"Run two replicas, or exempt its namespace from the webhook.")
	waitsForPods = podMoves.warns("waits-for-pods",
		"Pods are left to finish before their node goes.",
		"Raise --move-timeout if they run long, or use --jobs evict.")
	jobsInterrupted = podMoves.warns("jobs-interrupted",
		"Run-to-completion pods are evicted before they finish.",
		"Leave out --jobs evict to wait for them.")
	doNotEvict = podMoves.warns("do-not-evict",
		"Pods that ask autoscalers not to evict them move like any other.",
		"Use --wait-for SELECTOR to let them finish.")
	emptyDir = podMoves.warns("empty-dir",
		"Pods lose the contents of their emptyDir and generic ephemeral volumes. AKS's own add-ons are not listed.",
		"Save what is not scratch data.")
)

// leavingWorkloads are those with pods on the leaving nodes now, whatever earlier steps put there.
func (s *simulation) leavingWorkloads(d *drainStep, rules workload.Rules, fits func(*corev1.Pod) bool) []workload.Forecast {
	return s.index.Forecast(func(pod *corev1.Pod) bool { return d.takes(pod, pod.Spec.NodeName) }, rules, fits)
}

// groupReasons has the warnings that would flood a plan if each workload had its own.
var groupReasons = map[string]string{
	waitsForPods:    "The drain waits for the pods of %s to finish.",
	jobsInterrupted: "The pods of %s are evicted, and their work is lost or begun again.",
	operatorManaged: "An operator decides when the pods of %s move.",
	pdbClosed:       "No eviction is allowed at the moment by %s.",
	doNotEvict:      "The pods of %s ask not to be evicted, and will be.",
	hardSpread:      "Emptied machines may be deleted before the rest, and a replacement may be Pending until then, for the hard topology spread of %s.",
	emptyDir:        "The pods of %s lose what they keep in emptyDir and ephemeral volumes.",

	workload.FindingToleratesAll: "AKS's own pods of %s tolerate every taint. They move last, and go down with the node if they keep returning.",
}

func (s *simulation) checkMoves(d *drainStep, simulator *scheduling.Simulator) {
	groups, fits := map[string][]string{}, simulator.FitsBeside
	forecasts := s.leavingWorkloads(d, s.rules, fits)
	s.checkCordonsAlone(d, forecasts)
	for _, f := range forecasts {
		s.forecastMove(d, f, simulator)
		s.checkObstacles(f, s.rules, fits)
		s.noteAtRisk(f)
		s.checkSurge(f, fits)
		w := f.Workload
		if f.Finding == workload.FindingDegraded {
			s.report(f.Finding, subjectOf(w.Key), "%s.", sentence(f.Reason))
		}
		evicted := f.Method != workload.Wait
		if evicted && d.EmptiesPool() {
			s.checkSpreadStall(d, f)
		}
		if !evicted {
			s.explainBrokenPDBs(f.Pods[0])
		} else if f.Method != workload.Blocked {
			s.checkUnhealthyPods(f)
			s.checkSharedDiskPDBs(f)
		}
		returns := evicted && !f.Lost && slices.ContainsFunc(f.Pods, workload.ToleratesAll)
		if returns && !w.AKSManaged && w.Key.Kind != workload.KindPod {
			s.reportToleratesAll(w)
		}
		for id, applies := range map[string]bool{
			waitsForPods:    !evicted,
			jobsInterrupted: evicted && s.index.RunsToCompletion(f.Pods[0]),
			operatorManaged: f.Method == workload.Operator && f.Finding != workload.FindingPDBNeverAllows,
			doNotEvict:      evicted && !w.AKSManaged && slices.ContainsFunc(f.Pods, workload.AsksNotToBeEvicted),
			hardSpread:      evicted && slices.ContainsFunc(f.Pods[0].Spec.TopologySpreadConstraints, scheduling.CountsDrainedNodes),
			emptyDir:        evicted && !w.AKSManaged && slices.ContainsFunc(f.Pods, workload.UsesEmptyDir),

			workload.FindingToleratesAll: returns && w.AKSManaged,
		} {
			if applies {
				groups[id] = append(groups[id], nameOf(w))
			}
		}
		if pdb := s.closedPDB(f); pdb != nil {
			groups[pdbClosed] = append(groups[pdbClosed], objectName(pdb.Namespace, pdb.Name))
		}
	}
	for id, names := range groups {
		severity := Warn
		if id == hardSpread {
			severity = Note
		}
		f := s.reportAs(severity, id, poolNamed(d.Pool), groupReasons[id], objectList(slices.Compact(names)))
		switch {
		case id == workload.FindingToleratesAll:
			f.fix("None is needed: they start again on the new nodes.")
		case id == operatorManaged && s.plan.CordonOnly:
			f.fix("None is needed: the drain cordons their nodes and lets the operator act.")
		}
	}
}

// reportToleratesAll only warns where an operator writes the tolerations, as for the Typha of AKS's Calico.
func (s *simulation) reportToleratesAll(w *workload.Workload) {
	const reason = "It tolerates every taint, so nothing keeps its replacements off the old nodes, and the run stops if they keep returning."
	if w.Operated {
		s.reportAs(Warn, workload.FindingToleratesAll, subjectOf(w.Key), reason).
			fix("Add --allow %s=%s to let them go down with the node then.", workload.FindingToleratesAll, nameOf(w))
		return
	}
	s.report(workload.FindingToleratesAll, subjectOf(w.Key), reason)
}

// checkObstacles reports what keeps a workload's pods on their nodes, each on the object that the drain asks --allow about.
func (s *simulation) checkObstacles(f workload.Forecast, rules workload.Rules, fits func(*corev1.Pod) bool) {
	// Accepting nothing brings out the allowed findings too, which a plan still shows.
	strict := rules
	strict.Accepted = nil
	w := f.Workload
	for _, pod := range f.Pods {
		for _, verdict := range []workload.Verdict{s.index.Decide(pod, strict, fits), s.index.Decide(pod, rules, fits)} {
			if verdict.Method != workload.Blocked {
				break
			}
			switch verdict.Finding {
			case workload.FindingPDBNeverAllows, workload.FindingPDBSyncFailed:
				pdb := s.index.PDBsOf(pod)[0]
				_, why := s.index.PDBStateOf(pdb)
				found := s.report(verdict.Finding, subjectOfPDB(pdb),
					"It will let no pod of %s %s be evicted: %s.", w.Key.Kind, nameOf(w), why)
				if verdict.Finding == workload.FindingPDBNeverAllows {
					s.explainNoSurge(found, pod, rules, fits)
				}
			case workload.FindingLocalVolume:
				// Reported with the volumes that no pod mounts.
			default:
				s.report(verdict.Finding, subjectOf(w.Key), "%s.", sentence(verdict.Reason))
			}
		}
	}
}
