package drain

import (
	"slices"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// leaveAlone is for pods that are left to finish, and for those that cannot move as things stand.
type leaveAlone struct{}

func (leaveAlone) hold(p *pass, state *podState) hold {
	verdict := state.verdict
	if verdict.Method == workload.Wait {
		// There can be many of these, so they share a line.
		p.status.result.waysOut.add("to evict the pods that were left to finish", allowFlag(workload.FindingUnfinishedPod, state.owner.key))
		return holdPod(state, "pod is left to finish ("+verdict.Reason+"; --allow "+workload.FindingUnfinishedPod+" evicts it)")
	}
	if object, waivable := objectOfFinding(p.status.view, state); waivable {
		return holdPod(state, "pod cannot move ("+verdict.Reason+"; "+allowFlag(verdict.Finding, object)+" accepts that)")
	}
	return holdPod(state, "pod cannot move ("+verdict.Reason+")")
}

// start is never reached, because hold always holds.
func (leaveAlone) start(*pass, *podState) {}

// objectOfFinding is what --allow has to name for a blocked pod to move.
func objectOfFinding(v *view, state *podState) (object workload.Key, waivable bool) {
	switch state.verdict.Finding {
	case "", workload.FindingMultiplePDBs, workload.FindingPDBSyncFailed:
		return object, false
	case workload.FindingPDBNeverAllows:
		pdb := v.index.PDBsOf(state.pod)[0]
		return workload.Key{Namespace: pdb.Namespace, Name: pdb.Name}, true
	case workload.FindingLocalVolume:
		volumes := v.index.VolumesOf(state.pod)
		if at := slices.IndexFunc(volumes, workload.LocalVolume); at >= 0 {
			return workload.Key{Name: volumes[at].Name}, true
		}
		return object, false
	default:
		return state.owner.key, true
	}
}
