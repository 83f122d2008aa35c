package preflight

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

var (
	_ = podMoves.blocks(workload.FindingBudgetNeverOpens,
		"A PodDisruptionBudget allows no eviction even with every pod Ready.",
		"Add a replica or loosen the PDB. With --allow the drain cordons and waits for someone else to move the pods.")
	_ = podMoves.refuses(workload.FindingTwoBudgets,
		"More than one PDB selects a pod, so Kubernetes refuses to evict it.",
		"Delete one of the PDBs, or narrow its selector.")
	_ = podMoves.refuses(workload.FindingBudgetBroken,
		"Kubernetes cannot compute a PDB's status, so it refuses every eviction. It warns when the pods are left to finish.",
		"Use a whole number in minAvailable for pods whose owner has no scale subresource, delete the PDB, or let the pods finish with --wait-for.")
	budgetClosed = podMoves.warns("budget-closed",
		"A PDB allows no eviction until more of its pods are Ready.",
		"Repair those pods. The drain waits, up to --move-timeout.")
	operatorManaged = podMoves.warns("operator-managed",
		"An operator runs the workload or its PDB.",
		"None is needed: the drain cordons one node at a time and lets the operator act.")
	_ = podMoves.warns(workload.FindingDegraded,
		"A workload has too few Ready pods to spare one, so the drain holds them.",
		"Repair it first. With --allow its Ready pods move anyway.")
	_ = podMoves.warns(workload.FindingDowntime,
		"A workload will have no Ready pod for a time. A run holds back any that the plan did not name, unless --allow downtime=NAMESPACE/NAME lets it go.",
		"Run two replicas, or choose a quiet time.")
	_ = podMoves.blocks(workload.FindingUnmanagedPod,
		"No controller would replace a pod.",
		"Delete it, let it finish with --wait-for, or accept its loss with --allow.")
	_ = podMoves.blocks(workload.FindingToleratesAll,
		"A workload tolerates every taint, so its pods can return to a drained node. AKS's add-ons and workloads that an operator runs warn.",
		"Narrow its tolerations. With --allow, pods that keep returning go down with the node.")
	_ = podMoves.blocks(workload.FindingWebhookDeadlock,
		"The only backend of a fail-closed webhook would have to admit its own replacement.",
		"Run two replicas, or exempt its namespace from the webhook.")
	_ = podMoves.blocks(workload.FindingStuckTerminating,
		"A pod is still terminating well after its grace period.",
		"Repair its node or the owner of its finalizer. With --allow the drain does not wait for it. Nothing is forced.")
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
		"Pods lose the contents of their emptyDir volumes. AKS's own add-ons are not listed.",
		"Save what is not scratch data.")
	hardSpread = podMoves.notes("hard-spread",
		"An emptied node still counts for a hard topology spread, so a replacement can be Pending until that node is gone. It warns when that can stall the drain.",
		"The run deletes emptied machines early when they are the obstacle. To avoid it, set nodeTaintsPolicy: Honor.")
	nodeNotReady = podMoves.warns("node-not-ready",
		"A node to drain is not Ready, so its pods cannot finish terminating.",
		"Repair the node, or delete its machine with az aks nodepool delete-machines.")
	runsOnOldNode = podMoves.blocks("runs-on-old-node",
		"aksrotate itself runs on a node that it would drain.",
		"Run it on another pool, or outside the cluster.")
)

// byAKS is the method of a workload whose nodes AKS replaces itself.
const byAKS = "aks"

// forecastBuilder is a workload's forecast while steps still add to it.
type forecastBuilder struct {
	Forecast
	pods map[*corev1.Pod]bool
	// stranded pods are evicted once, however often the others move.
	stranded bool
}

func (s *simulation) addForecast(f workload.Forecast, method string, down bool, detail string) {
	o := s.builders[f.Workload.Key]
	if o == nil {
		o = &forecastBuilder{Forecast: Forecast{Key: f.Workload.Key, Workload: nameOf(f.Workload), Kind: f.Workload.Key.Kind}, pods: map[*corev1.Pod]bool{}}
		s.builders[f.Workload.Key] = o
	}
	if o.Detail == "" || down && !o.Down {
		o.Method, o.Detail = method, detail
	}
	o.Down = o.Down || down
	for _, pod := range f.Pods {
		o.pods[pod] = true
	}
}

func (s *simulation) forecasts() []Forecast {
	var forecasts []Forecast
	var down []string
	for _, key := range slices.SortedFunc(maps.Keys(s.builders), workload.Key.Compare) {
		o := s.builders[key]
		o.Pods, o.Moves = len(o.pods), 1
		for pod := range o.pods {
			if !o.stranded && s.replaced(pod) {
				o.Moves = max(o.Moves, s.moves[cluster.PoolOf(s.live[pod.Spec.NodeName])])
			}
		}
		if o.Down && o.Method != byAKS {
			down = append(down, o.Workload)
		}
		forecasts = append(forecasts, o.Forecast)
	}
	if len(down) > 0 {
		s.report(workload.FindingDowntime, s.theCluster(), "%s will have no Ready pod for a time: %s. The forecast says why.", words.Counted(len(down), "workload"), objectList(down))
	}
	slices.SortStableFunc(forecasts, func(a, b Forecast) int { return trueFirst(a.Down) - trueFirst(b.Down) })
	return forecasts
}

// leavingWorkloads are those with pods on the leaving nodes now, whatever earlier steps put there.
func (s *simulation) leavingWorkloads(d *drainStep, rules workload.Rules, fits func(*corev1.Pod) bool) []workload.Forecast {
	return s.index.Forecast(func(pod *corev1.Pod) bool { return d.takes(pod, pod.Spec.NodeName) }, rules, fits)
}

// groupReasons has the warnings that would flood a plan if each workload had its own.
var groupReasons = map[string]string{
	waitsForPods:    "The drain waits for the pods of %s to finish.",
	jobsInterrupted: "The pods of %s are evicted, and their work is lost or begun again.",
	operatorManaged: "An operator decides when the pods of %s move.",
	budgetClosed:    "No eviction is allowed at the moment by %s.",
	doNotEvict:      "The pods of %s ask not to be evicted, and will be.",
	hardSpread:      "Emptied machines may be deleted before the rest, and a replacement may be Pending until then, for the hard topology spread of %s.",
	emptyDir:        "The pods of %s lose what they keep in emptyDir volumes.",

	workload.FindingToleratesAll: "AKS's own pods of %s tolerate every taint. They move last, and go down with the node if they keep returning.",
}

func (s *simulation) checkDepartures(d *drainStep, fits func(*corev1.Pod) bool) {
	groups := map[string][]string{}
	for _, f := range s.leavingWorkloads(d, s.rules, fits) {
		s.addForecast(f, string(f.Method), f.Down, f.Reason)
		s.checkObstacles(f, s.rules, fits)
		s.noteAtRisk(f)
		w := f.Workload
		if f.Finding == workload.FindingDegraded {
			s.report(f.Finding, subjectOf(w.Key), "%s.", sentence(f.Reason))
		}
		evicted := f.Method != workload.Wait
		if evicted && d.Kind == plan.Move {
			s.checkSpreadStall(d, f)
		}
		if !evicted {
			s.explainBrokenPDBs(f.Pods[0])
		}
		returns := evicted && !f.Lost && slices.ContainsFunc(f.Pods, workload.ToleratesAll)
		if returns && !w.AKSManaged && w.Key.Kind != workload.KindPod {
			s.reportToleratesAll(w)
		}
		for id, applies := range map[string]bool{
			waitsForPods:    !evicted,
			jobsInterrupted: evicted && s.index.RunsToCompletion(f.Pods[0]),
			operatorManaged: f.Method == workload.Operator && f.Finding != workload.FindingBudgetNeverOpens,
			doNotEvict:      evicted && !w.AKSManaged && slices.ContainsFunc(f.Pods, workload.AsksNotToBeEvicted),
			hardSpread:      evicted && spreadsHard(f.Pods[0]),
			emptyDir:        evicted && !w.AKSManaged && slices.ContainsFunc(f.Pods, workload.UsesEmptyDir),

			workload.FindingToleratesAll: returns && w.AKSManaged,
		} {
			if applies {
				groups[id] = append(groups[id], nameOf(w))
			}
		}
		if pdb := s.closedPDB(f); pdb != nil {
			groups[budgetClosed] = append(groups[budgetClosed], objectName(pdb.Namespace, pdb.Name))
		}
	}
	for id, names := range groups {
		severity := Warn
		if id == hardSpread {
			severity = Note
		}
		f := s.reportAs(severity, id, poolNamed(d.Pool), groupReasons[id], objectList(slices.Compact(names)))
		if id == workload.FindingToleratesAll {
			f.fix("None is needed: they start again on the new nodes.")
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

func spreadsHard(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// checkSpreadStall covers the last old node, which goes only with its pool. While it counts
// as a host, each new node takes at most maxSkew pods more than it still has.
func (s *simulation) checkSpreadStall(d *drainStep, f workload.Forecast) {
	pod, w := f.Pods[0], f.Workload
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || c.TopologyKey != corev1.LabelHostname ||
			ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
			continue
		}
		unavailable := w.Desired - w.Floor(false)
		if pdbs := s.index.BudgetsOf(pod); len(pdbs) > 0 {
			unavailable = max(w.Desired-int(pdbs[0].Status.DesiredHealthy), 1)
		}
		hosts := len(slices.DeleteFunc(slices.Clone(d.staying), func(node *corev1.Node) bool {
			return scheduling.FirstSelected(&pod.Spec, []*corev1.Node{node}) == nil
		}))
		if hosts > 0 && w.Desired > hosts*(int(c.MaxSkew)+1)+unavailable {
			s.reportAs(Warn, hardSpread, subjectOf(w.Key), "Its %d replicas must spread evenly over %s and the last old one, which can stall the drain.",
				w.Desired, words.Counted(hosts, "remaining node")).fix("Set nodeTaintsPolicy: Honor in its topology spread constraint.")
		}
	}
}

// explainBrokenPDBs covers pods that are left to finish, and so need no eviction.
func (s *simulation) explainBrokenPDBs(pod *corev1.Pod) {
	for _, pdb := range s.index.BudgetsOf(pod) {
		if state, why := s.index.JudgeBudget(pdb); state == workload.BudgetBroken {
			s.reportAs(Warn, workload.FindingBudgetBroken, subjectOfPDB(pdb), "It refuses every eviction, but its pods are left to finish. %s.", sentence(why))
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
	for _, pdb := range s.index.BudgetsOf(f.Pods[at]) {
		if state, _ := s.index.JudgeBudget(pdb); state == workload.BudgetClosedForNow {
			return pdb
		}
	}
	return nil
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
			case workload.FindingBudgetNeverOpens, workload.FindingBudgetBroken:
				pdb := s.index.BudgetsOf(pod)[0]
				_, why := s.index.JudgeBudget(pdb)
				s.report(verdict.Finding, subjectOfPDB(pdb),
					"It will let no pod of %s %s be evicted: %s.", w.Key.Kind, nameOf(w), why)
			case workload.FindingLocalVolume:
				// Reported with the volumes that no pod mounts.
			default:
				s.report(verdict.Finding, subjectOf(w.Key), "%s.", sentence(verdict.Reason))
			}
		}
	}
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] }

func (s *simulation) checkLeavingNodes(d *drainStep) {
	s.checkLocalVolumes(d)
	occupied := map[string]bool{}
	for _, pod := range s.Objects.Pods {
		if !d.takes(pod, pod.Spec.NodeName) || s.index.Of(pod) == nil {
			continue
		}
		occupied[pod.Spec.NodeName] = true
		about := subject{workload.KindPod, pod.Namespace, pod.Name}
		if workload.Stuck(pod, s.Objects.ReadAt) {
			s.report(workload.FindingStuckTerminating, about, "It is still terminating after its grace period: %s.", s.whyStuck(pod))
		}
		// In a pod the host name is the pod's, unless that is on the host's network.
		if s.Host != "" && (pod.Name == s.Host || pod.Spec.Hostname == s.Host) {
			s.report(runsOnOldNode, about, "This program seems to run in this pod, on node %s, and would evict itself or wait for itself.", pod.Spec.NodeName)
		}
	}
	old, _ := pool.Find(s.Pools, d.Pool)
	var unready []string
	for _, node := range d.leaving {
		if strings.EqualFold(node.Name, s.Host) {
			s.report(runsOnOldNode, subject{kind: "Node", name: node.Name}, "This program seems to run on this node, which the run would drain.")
		}
		if s.live[node.Name] != nil && !cluster.NodeReady(node) && (occupied[node.Name] || !deallocates(old) && !old.Stopped()) {
			unready = append(unready, node.Name)
		}
	}
	if len(unready) > 0 {
		s.report(nodeNotReady, poolNamed(d.Pool), "Not Ready: %s. A pod there cannot finish terminating, and the drain waits for it.", objectList(unready))
	}
}

func (s *simulation) whyStuck(pod *corev1.Pod) string {
	switch {
	case !cluster.NodeReady(s.live[pod.Spec.NodeName]):
		return "node " + pod.Spec.NodeName + " is not Ready"
	case len(pod.Finalizers) > 0:
		return "it is held by finalizer " + listed(pod.Finalizers)
	default:
		return "the kubelet of node " + pod.Spec.NodeName + " has not confirmed its end"
	}
}
