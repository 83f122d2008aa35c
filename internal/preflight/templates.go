package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// checkTemplates covers workloads that have no pod to move now but would find no node later.
func (s *simulation) checkTemplates(d *drainStep) {
	old, exists := pool.Find(s.Pools, d.Pool)
	if !exists || s.rollingBack() || len(d.leaving) > 0 && s.live[d.leaving[0].Name] == nil {
		return
	}
	homes, nodes := slices.Concat(d.leaving, s.nodeTemplate(old, old.Name).Samples()), slices.Clone(d.staying)
	for _, p := range d.pools {
		if p.Name != d.Pool && len(cluster.InPool(d.staying, p.Name)) == 0 {
			nodes = append(nodes, s.nodeTemplate(p, d.Target).Samples()...)
		}
	}
	target, _ := s.plan.Target(d.Target)
	retired := target.After == nil
	for about, spec := range s.templates() {
		if spec.Affinity == nil && len(spec.NodeSelector) == 0 {
			continue
		}
		home := scheduling.FirstSelected(spec, homes)
		if home == nil {
			continue
		}
		for _, pin := range s.pinsOf(spec, home, nodes) {
			// An agent for one kind of hardware, or for a pool that is retired, rightly leaves with it.
			missed := !retired && (pin.id == workload.FindingPinnedToPool || pin.id == handAppliedLabel)
			if about.kind != workload.KindDaemonSet || missed {
				s.reportPin(d, about, pin, "Its next pods")
			}
		}
	}
}

func (s *simulation) templates() map[subject]*corev1.PodSpec {
	specs := map[subject]*corev1.PodSpec{}
	add := func(kind string, object metav1.Object, template *corev1.PodTemplateSpec) {
		specs[subject{kind, object.GetNamespace(), object.GetName()}] = &template.Spec
	}
	for _, o := range s.Objects.Deployments {
		add(workload.KindDeployment, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.StatefulSets {
		add(workload.KindStatefulSet, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.DaemonSets {
		add(workload.KindDaemonSet, o, &o.Spec.Template)
	}
	for _, o := range s.Objects.CronJobs {
		add("CronJob", o, &o.Spec.JobTemplate.Spec.Template)
	}
	for _, o := range s.Objects.Jobs {
		if ptr.Deref(o.Spec.Suspend, false) {
			add(workload.KindJob, o, &o.Spec.Template)
		}
	}
	return specs
}
