package scheduling_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func priority(value int32) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Priority = &value }
}

func appsOf(pods []*corev1.Pod) (apps []string) {
	for _, pod := range pods {
		apps = append(apps, pod.Labels[workloads.AppLabel])
	}
	return apps
}

func TestVictimsAreTheFewestOfTheLowestPriority(t *testing.T) {
	never := func(t *corev1.PodTemplateSpec) { t.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	for _, c := range []struct {
		name        string
		lowest      int32
		moved       []workloads.Tweak
		victims     []string
		schedulable bool
	}{
		{"it fits", 1, []workloads.Tweak{priority(9), cpus("100m")}, nil, true},
		{"one victim is enough", 1, []workloads.Tweak{priority(9), cpus("1")}, []string{"lowest"}, true},
		{"it needs a whole node", 1, []workloads.Tweak{priority(4), cpus("2")}, []string{"low", "lowest"}, true},
		{"a placeholder is no victim", -1, []workloads.Tweak{cpus("1")}, nil, true},
		{"equal priority", 1, []workloads.Tweak{priority(1), cpus("1")}, nil, false},
		{"preemptionPolicy Never", 1, []workloads.Tweak{priority(9), cpus("1"), never}, nil, false},
		{"too large for any node", 1, []workloads.Tweak{priority(9), cpus("3")}, nil, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite()
			s.bind("a", "lowest", cpus("900m"), priority(c.lowest))
			s.bind("a", "low", cpus("900m"), priority(2))
			s.bind("b", "high", cpus("2"), priority(5))
			pod, sim := s.bind("old", "web", c.moved...), s.simulator()
			if got := appsOf(sim.Victims(pod)); !slices.Equal(got, c.victims) || sim.Schedulable(pod) != c.schedulable {
				t.Errorf("the victims are %q, and schedulable is %v", got, sim.Schedulable(pod))
			}
			if sim.NodeOf(pod) != s.old || sim.NodeOf(s.Pods[0]) != s.a {
				t.Error("asking moved a pod")
			}
		})
	}
}

func TestPreemptionRiskFindsTheOrderThatPreempts(t *testing.T) {
	s := newSite()
	s.bind("a", "bystander", cpus("500m"))
	pods := []*corev1.Pod{s.bind("old", "small", cpus("1"), priority(9)), s.bind("old", "large", cpus("2"), priority(9))}
	sim := s.simulator()
	risk := sim.PreemptionRisk(pods)
	if len(risk) != 1 || risk[0].Pod != pods[1] || !slices.Equal(appsOf(risk[0].Victims), []string{"bystander"}) {
		t.Errorf("the risk is %+v", risk)
	}
	if shortage := sim.Pack(pods); shortage != nil {
		t.Errorf("no order works: %+v", shortage)
	}
}

func TestHardSpreadWaitsOnlyWhenItOutnumbersTheDomains(t *testing.T) {
	for _, c := range []struct {
		name, topologyKey string
		replicas          int
		policy            corev1.NodeInclusionPolicy
		want              bool
	}{
		{"one for each host", corev1.LabelHostname, 2, corev1.NodeInclusionPolicyIgnore, false},
		{"more than the hosts", corev1.LabelHostname, 3, corev1.NodeInclusionPolicyIgnore, true},
		{"taints are honoured", corev1.LabelHostname, 3, corev1.NodeInclusionPolicyHonor, false},
		{"no zone is emptied", corev1.LabelTopologyZone, 3, corev1.NodeInclusionPolicyIgnore, false},
	} {
		s := newSite()
		for range c.replicas {
			s.bind("old", "web", workloads.HardSpread(c.topologyKey)).Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = &c.policy
		}
		if got := s.simulator().PendingUntilNodesGo(s.Pods[0]); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
