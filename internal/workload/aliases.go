package workload

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Former names, for callers that have not switched yet.
const (
	BudgetClosedForNow      = PDBNeedsHealthyPods
	BudgetOperated          = PDBOperatorManaged
	BudgetNeverOpens        = PDBNeverAllows
	BudgetBroken            = PDBSyncFailed
	FindingBudgetNeverOpens = FindingPDBNeverAllows
	FindingTwoBudgets       = FindingMultiplePDBs
	FindingBudgetBroken     = FindingPDBSyncFailed
)

// BudgetsOf is [Index.PDBsOf].
func (x *Index) BudgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget { return x.PDBsOf(pod) }

// JudgeBudget is [Index.PDBStateOf].
func (x *Index) JudgeBudget(pdb *policyv1.PodDisruptionBudget) (PDBState, string) {
	return x.PDBStateOf(pdb)
}
