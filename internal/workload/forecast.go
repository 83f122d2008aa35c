package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Forecast is how one workload will move.
type Forecast struct {
	// Verdict is that of the pod whose move has the greatest impact.
	Verdict
	Workload *Workload
	// Pods are those that have to leave.
	Pods []*corev1.Pod
}

// Forecast says how each workload with leaving pods will move, in key order.
// Terminating pods are left out. For fits, see [Index.Decide].
func (x *Index) Forecast(leaves func(*corev1.Pod) bool, rules Rules, fits func(*corev1.Pod) bool) []Forecast {
	var forecasts []Forecast
	for _, w := range x.sorted {
		forecast := Forecast{Workload: w}
		for _, pod := range w.Pods {
			if pod.DeletionTimestamp == nil && leaves(pod) {
				forecast.add(pod, x.Decide(pod, rules, fits))
			}
		}
		if len(forecast.Pods) > 0 {
			x.addWorkloadRisks(&forecast, rules)
			x.addReplicaSetRisk(&forecast)
			forecasts = append(forecasts, forecast)
		}
	}
	return forecasts
}

func (f *Forecast) add(pod *corev1.Pod, verdict Verdict) {
	down := f.Down || verdict.Down
	if slices.Index(methodsByImpact, verdict.Method) > slices.Index(methodsByImpact, f.Method) || verdict.Down && !f.Down {
		f.Verdict = verdict
	}
	f.Down = down
	f.Pods = append(f.Pods, pod)
}

// addWorkloadRisks adds the risks that only show when all the leaving pods are taken together.
func (x *Index) addWorkloadRisks(f *Forecast, rules Rules) {
	w := f.Workload
	first := slices.IndexFunc(f.Pods, Serving)
	if first < 0 {
		return
	}
	if pod := f.Pods[first]; !f.Down && f.Method != Wait && x.readyMovingWith(pod) == w.Ready && w.Ready > 1 {
		f.Down, f.Reason = true, "its pods share a ReadWriteOnce disk, so they can only move together"
	}
	if f.Method == WithNode && len(f.Pods) >= w.Ready {
		f.Down = true
	}
	if f.Method != Evict && f.Method != Operator || f.Lost || w.Desired <= 1 || w.Ready >= w.Desired {
		return
	}
	if w.Ready > w.Floor(len(x.PDBsOf(f.Pods[first])) > 0) {
		return
	}
	f.Finding, f.Reason = FindingDegraded, fmt.Sprintf("only %d of its %d pods are Ready", w.Ready, w.Desired)
	if rules.Accepts(FindingDegraded, w.Key.Namespace, w.Key.Name) {
		f.Down = w.Ready == 1
	} else {
		f.Reason += ", and those wait until more are"
	}
}

// Floor is the fewest Ready pods that an eviction may leave the workload.
// A PDB sets its own limit, so with one the floor is a single pod.
func (w *Workload) Floor(hasPDB bool) int {
	switch {
	case w.Desired <= 1:
		return 0
	case hasPDB && w.Declared:
		return 1
	case w.Stateless:
		return w.Desired - max(1, w.Desired/4)
	default:
		return w.Desired - 1
	}
}
