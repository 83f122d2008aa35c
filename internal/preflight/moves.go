package preflight

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/order"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// byAKS is the method of a workload whose nodes AKS replaces itself.
const byAKS = "aks"

// outlook is a workload's forecast while steps still add to it.
type outlook struct {
	Forecast
	pods map[*corev1.Pod]bool
	// parked pods are evicted once, however often the others move.
	parked bool
}

func (r *rehearsal) foresee(f workload.Forecast, method string, down bool, detail string) {
	o := r.outlooks[f.Workload.Key]
	if o == nil {
		o = &outlook{Forecast: Forecast{Workload: nameOf(f.Workload), Kind: f.Workload.Key.Kind}, pods: map[*corev1.Pod]bool{}}
		r.outlooks[f.Workload.Key] = o
	}
	if o.Detail == "" || down && !o.Down {
		o.Method, o.Detail = method, detail
	}
	o.Down = o.Down || down
	for _, pod := range f.Pods {
		o.pods[pod] = true
	}
}

func (r *rehearsal) forecasts() []Forecast {
	var forecasts []Forecast
	var down []string
	for _, key := range slices.SortedFunc(maps.Keys(r.outlooks), workload.Key.Compare) {
		o := r.outlooks[key]
		o.Pods, o.Moves = len(o.pods), 1
		for pod := range o.pods {
			if !o.parked && r.replaced(pod) {
				o.Moves = max(o.Moves, r.moves[cluster.PoolOf(r.live[pod.Spec.NodeName])])
			}
		}
		if o.Down && o.Method != byAKS {
			down = append(down, o.Workload)
		}
		forecasts = append(forecasts, o.Forecast)
	}
	if len(down) > 0 {
		r.report(workload.FindingDowntime, r.theCluster(), "%s will have no Ready pod for a time: %s. The forecast says why.", words.Counted(len(down), "workload"), listed(down))
	}
	slices.SortStableFunc(forecasts, func(a, b Forecast) int { return order.TrueFirst(a.Down, b.Down) })
	return forecasts
}

// leavingWorkloads are those with pods on the leaving nodes now, whatever earlier steps put there.
func (r *rehearsal) leavingWorkloads(d *departure, rules workload.Rules, fits func(*corev1.Pod) bool) []workload.Forecast {
	return r.index.Forecast(func(pod *corev1.Pod) bool { return d.takes(pod, pod.Spec.NodeName) }, rules, fits)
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

func (r *rehearsal) checkDepartures(d *departure, fits func(*corev1.Pod) bool) {
	groups := map[string][]string{}
	for _, f := range r.leavingWorkloads(d, r.rules, fits) {
		r.foresee(f, string(f.Method), f.Down, f.Reason)
		r.checkObstacles(f, r.rules, fits)
		w := f.Workload
		if f.Finding == workload.FindingDegraded {
			r.report(f.Finding, subjectOf(w.Key), "%s.", sentence(f.Reason))
		}
		evicted := f.Method != workload.Wait
		if evicted && d.Kind == plan.Move {
			r.checkSpreadStall(d, f)
		}
		if !evicted {
			r.explainBrokenPDBs(f.Pods[0])
		}
		returns := evicted && !f.Lost && slices.ContainsFunc(f.Pods, workload.ToleratesAll)
		if returns && !w.AKSManaged && w.Key.Kind != workload.KindPod {
			r.reportToleratesAll(w)
		}
		for id, applies := range map[string]bool{
			waitsForPods:    !evicted,
			jobsInterrupted: evicted && r.index.RunsToCompletion(f.Pods[0]),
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
		if budget := r.closedBudget(f); budget != nil {
			groups[budgetClosed] = append(groups[budgetClosed], objectName(budget.Namespace, budget.Name))
		}
	}
	for id, names := range groups {
		severity := Warn
		if id == hardSpread {
			severity = Note
		}
		f := r.reportAs(severity, id, poolNamed(d.Pool), groupReasons[id], listed(slices.Compact(names)))
		if id == workload.FindingToleratesAll {
			f.fix("None is needed: they start again on the new nodes.")
		}
	}
}

// reportToleratesAll only warns where an operator writes the tolerations, as for the Typha of AKS's Calico.
func (r *rehearsal) reportToleratesAll(w *workload.Workload) {
	const reason = "It tolerates every taint, so nothing keeps its replacements off the old nodes, and the run stops if they keep returning."
	if w.Operated {
		r.reportAs(Warn, workload.FindingToleratesAll, subjectOf(w.Key), reason).
			fix("Add --allow %s=%s to let them go down with the node then.", workload.FindingToleratesAll, nameOf(w))
		return
	}
	r.report(workload.FindingToleratesAll, subjectOf(w.Key), reason)
}

func spreadsHard(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// checkSpreadStall covers the last old node, which goes only with its pool. While it counts
// as a host, each new node takes at most maxSkew pods more than it still has.
func (r *rehearsal) checkSpreadStall(d *departure, f workload.Forecast) {
	pod, w := f.Pods[0], f.Workload
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || c.TopologyKey != corev1.LabelHostname ||
			ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
			continue
		}
		unavailable := w.Desired - w.Floor(false)
		if budgets := r.index.BudgetsOf(pod); len(budgets) > 0 {
			unavailable = max(w.Desired-int(budgets[0].Status.DesiredHealthy), 1)
		}
		hosts := len(slices.DeleteFunc(slices.Clone(d.staying), func(node *corev1.Node) bool {
			return firstSelected(&pod.Spec, []*corev1.Node{node}) == nil
		}))
		if hosts > 0 && w.Desired > hosts*(int(c.MaxSkew)+1)+unavailable {
			r.reportAs(Warn, hardSpread, subjectOf(w.Key), "Its %d replicas must spread evenly over %s and the last old one, which can stall the drain.",
				w.Desired, words.Counted(hosts, "remaining node")).fix("Set nodeTaintsPolicy: Honor in its topology spread constraint.")
		}
	}
}

// explainBrokenPDBs covers pods that are left to finish, and so need no eviction.
func (r *rehearsal) explainBrokenPDBs(pod *corev1.Pod) {
	for _, budget := range r.index.BudgetsOf(pod) {
		if state, why := r.index.JudgeBudget(budget); state == workload.BudgetBroken {
			r.reportAs(Warn, workload.FindingBudgetBroken, subjectOfBudget(budget), "It refuses every eviction, but its pods are left to finish. %s.", sentence(why))
		}
	}
}

func subjectOfBudget(budget *policyv1.PodDisruptionBudget) subject {
	return subject{"PodDisruptionBudget", budget.Namespace, budget.Name}
}

// closedBudget finds a budget that holds a Ready pod for now, unless the workload is reported as degraded.
func (r *rehearsal) closedBudget(f workload.Forecast) *policyv1.PodDisruptionBudget {
	at := slices.IndexFunc(f.Pods, workload.Serving)
	if at < 0 || f.Method != workload.Evict || f.Finding == workload.FindingDegraded {
		return nil
	}
	for _, budget := range r.index.BudgetsOf(f.Pods[at]) {
		if state, _ := r.index.JudgeBudget(budget); state == workload.BudgetClosedForNow {
			return budget
		}
	}
	return nil
}

// checkObstacles reports what keeps a workload's pods on their nodes, each on the object that the drain asks --allow about.
func (r *rehearsal) checkObstacles(f workload.Forecast, rules workload.Rules, fits func(*corev1.Pod) bool) {
	// Accepting nothing brings out the allowed findings too, which a plan still shows.
	strict := rules
	strict.Accepted = nil
	w := f.Workload
	for _, pod := range f.Pods {
		for _, verdict := range []workload.Verdict{r.index.Decide(pod, strict, fits), r.index.Decide(pod, rules, fits)} {
			if verdict.Method != workload.Blocked {
				break
			}
			switch verdict.Finding {
			case workload.FindingBudgetNeverOpens, workload.FindingBudgetBroken:
				budget := r.index.BudgetsOf(pod)[0]
				_, why := r.index.JudgeBudget(budget)
				r.report(verdict.Finding, subjectOfBudget(budget),
					"It will let no pod of %s %s be evicted: %s.", w.Key.Kind, nameOf(w), why)
			case workload.FindingLocalVolume:
				// Reported with the volumes that no pod mounts.
			default:
				r.report(verdict.Finding, subjectOf(w.Key), "%s.", sentence(verdict.Reason))
			}
		}
	}
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] }

func (r *rehearsal) checkLeavingNodes(d *departure) {
	r.checkLocalVolumes(d)
	occupied := map[string]bool{}
	for _, pod := range r.Objects.Pods {
		if !d.takes(pod, pod.Spec.NodeName) || r.index.Of(pod) == nil {
			continue
		}
		occupied[pod.Spec.NodeName] = true
		about := subject{workload.KindPod, pod.Namespace, pod.Name}
		if workload.Stuck(pod, r.Objects.ReadAt) {
			r.report(workload.FindingStuckTerminating, about, "It is still terminating after its grace period: %s.", r.whyStuck(pod))
		}
		// In a pod the host name is the pod's, unless that is on the host's network.
		if r.Host != "" && (pod.Name == r.Host || pod.Spec.Hostname == r.Host) {
			r.report(runsOnOldNode, about, "This program seems to run in this pod, on node %s, and would evict itself or wait for itself.", pod.Spec.NodeName)
		}
	}
	old, _ := pool.Find(r.Pools, d.Pool)
	var unready []string
	for _, node := range d.leaving {
		if strings.EqualFold(node.Name, r.Host) {
			r.report(runsOnOldNode, subject{kind: "Node", name: node.Name}, "This program seems to run on this node, which the run would drain.")
		}
		if r.live[node.Name] != nil && !cluster.NodeReady(node) && (occupied[node.Name] || !deallocates(old) && !old.Stopped()) {
			unready = append(unready, node.Name)
		}
	}
	if len(unready) > 0 {
		r.report(nodeNotReady, poolNamed(d.Pool), "Not Ready: %s. A pod there cannot finish terminating, and the drain waits for it.", listed(unready))
	}
}

func (r *rehearsal) whyStuck(pod *corev1.Pod) string {
	switch {
	case !cluster.NodeReady(r.live[pod.Spec.NodeName]):
		return "node " + pod.Spec.NodeName + " is not Ready"
	case len(pod.Finalizers) > 0:
		return "it is held by finalizer " + listed(pod.Finalizers)
	default:
		return "the kubelet of node " + pod.Spec.NodeName + " has not confirmed its end"
	}
}
