package preflight

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

var stagedRevision = podMoves.warns("staged-revision",
	"A StatefulSet or a DaemonSet has a changed template that its pods do not run yet, so the move upgrades them.",
	"Roll that change out yourself first, or revert the template.")

// checkStagedRevisions covers the strategy OnDelete, and a rolling update that has stalled.
func (s *simulation) checkStagedRevisions(d *drainStep) {
	for _, set := range s.Objects.StatefulSets {
		key := workload.Key{Kind: workload.KindStatefulSet, Namespace: set.Namespace, Name: set.Name}
		upgraded := 0
		for _, pod := range s.index.Get(key).Pods {
			next := nextRevision(set, pod)
			if d.takes(pod, pod.Spec.NodeName) && next != "" && next != pod.Labels[appsv1.StatefulSetRevisionLabel] && s.replaced(pod) {
				upgraded++
			}
		}
		if upgraded > 0 {
			s.report(stagedRevision, subjectOf(key), "The move upgrades %s to the staged revision %s, in the drain's order and not yours (updateStrategy %s).",
				words.Counted(upgraded, "pod"), set.Status.UpdateRevision, set.Spec.UpdateStrategy.Type)
		}
	}
}

// nextRevision is the revision from which the controller will create the pod again. It is empty below a partition, where a pod keeps its own.
func nextRevision(set *appsv1.StatefulSet, pod *corev1.Pod) string {
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	if set.Spec.Ordinals != nil {
		ordinal -= int(set.Spec.Ordinals.Start)
	}
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil && ordinal < int(ptr.Deref(update.Partition, 0)) {
		return ""
	}
	return set.Status.UpdateRevision
}

func (s *simulation) checkStagedDaemonSet(set *appsv1.DaemonSet) {
	outdated := int(set.Status.CurrentNumberScheduled - set.Status.UpdatedNumberScheduled)
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && outdated > 0 {
		s.report(stagedRevision, subjectOf(daemonSetKey(set)), "The new nodes get its staged revision, while %s still run an older one (updateStrategy OnDelete).", words.Counted(outdated, "pod"))
	}
}
