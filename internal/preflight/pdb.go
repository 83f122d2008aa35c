package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/aksrotate/aksrotate/internal/workload"
)

var (
	_ = podMoves.blocks(workload.FindingPDBNeverAllows,
		"A PodDisruptionBudget allows no eviction even with every pod Ready.",
		"Add a replica or loosen the PDB. With --allow the drain starts each replacement first where it can, and otherwise cordons and waits for someone else to move the pods.")
	_ = podMoves.refuses(workload.FindingMultiplePDBs,
		"More than one PDB selects a pod, so Kubernetes refuses to evict it.",
		"Delete one of the PDBs, or narrow its selector.")
	_ = podMoves.refuses(workload.FindingPDBSyncFailed,
		"Kubernetes cannot compute a PDB's status, so it refuses every eviction. It warns when the pods are left to finish.",
		"Use a whole number in minAvailable for pods whose owner has no scale subresource, delete the PDB, or let the pods finish with --wait-for.")
	pdbClosed = podMoves.warns("budget-closed",
		"A PDB allows no eviction until more of its pods are Ready.",
		"Repair those pods. The drain waits, up to --move-timeout.")
)

// explainBrokenPDBs covers pods that are left to finish, and so need no eviction.
func (s *simulation) explainBrokenPDBs(pod *corev1.Pod) {
	for _, pdb := range s.index.PDBsOf(pod) {
		if state, why := s.index.PDBStateOf(pdb); state == workload.PDBSyncFailed {
			s.reportAs(Warn, workload.FindingPDBSyncFailed, subjectOfPDB(pdb), "It refuses every eviction, but its pods are left to finish. %s.", sentence(why))
		}
	}
}

func subjectOfPDB(pdb *policyv1.PodDisruptionBudget) subject {
	return subject{"PodDisruptionBudget", pdb.Namespace, pdb.Name}
}

// closedPDB finds a PDB that holds a Ready pod for now, unless the workload is reported as degraded.
func (s *simulation) closedPDB(f workload.Forecast) *policyv1.PodDisruptionBudget {
	at := slices.IndexFunc(f.Pods, workload.Serving)
	if at < 0 || f.Method != workload.Evict || f.Finding == workload.FindingDegraded {
		return nil
	}
	for _, pdb := range s.index.PDBsOf(f.Pods[at]) {
		if state, _ := s.index.PDBStateOf(pdb); state == workload.PDBNeedsHealthyPods {
			return pdb
		}
	}
	return nil
}
