package scheduling_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// site has the node "old" in zone a, which is leaving, and the open nodes "a" and "b" of 2 CPUs, each in the zone of its name.
type site struct {
	cluster.Objects
	old, a, b *corev1.Node
}

func newSite() *site {
	node := func(name, zone string) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}},
			Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("10"),
			}},
		}
	}
	s := &site{old: node("old", "a"), a: node("a", "a"), b: node("b", "b")}
	s.Nodes = []*corev1.Node{s.old, s.a, s.b}
	return s
}

func (s *site) bind(node, app string, tweaks ...workloads.Tweak) *corev1.Pod {
	pod := workloads.Pod("shop", app, tweaks...)
	pod.Name, pod.Spec.NodeName = fmt.Sprint(app, "-", len(s.Pods)), node
	s.Pods = append(s.Pods, pod)
	return pod
}

func (s *site) simulator() *scheduling.Simulator {
	return scheduling.NewSimulator(&s.Objects, []*corev1.Node{s.a, s.b})
}

func (s *site) disk(claim, zone string) workloads.Tweak {
	volume, bound := workloads.Disk("shop", claim, zone)
	s.Volumes, s.Claims = append(s.Volumes, volume), append(s.Claims, bound)
	return workloads.Claim(claim)
}

func cpus(amount string) workloads.Tweak { return workloads.Requests(amount, "1Mi") }

var onZoneA = workloads.NodeSelector(corev1.LabelTopologyZone, "a")

func termOn(app, topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloads.AppLabel: app}}}}
}

func antiAffinity(terms []corev1.PodAffinityTerm) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func affinityTo(app string) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termOn(app, corev1.LabelHostname)}}
	}
}

func port80(t *corev1.PodTemplateSpec) {
	t.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
}

func TestFitsGivesTheSchedulersVerdict(t *testing.T) {
	const notB = "no match for its node selector or affinity on 1 node"
	spreadBy := func(change func(*corev1.TopologySpreadConstraint)) func(*site) *corev1.Pod {
		return func(s *site) *corev1.Pod {
			s.b.Spec.Unschedulable = true
			s.bind("a", "web")
			pod := s.bind("old", "web", workloads.HardSpread(corev1.LabelTopologyZone))
			change(&pod.Spec.TopologySpreadConstraints[0])
			return pod
		}
	}
	const spreadRefusal = "its topology spread on 1 node, the taint node.kubernetes.io/unschedulable:NoSchedule on 1 node"
	otherNamespace := func(selector *metav1.LabelSelector) func(*site) *corev1.Pod {
		return func(s *site) *corev1.Pod {
			s.bind("a", "db").Namespace = "other"
			terms := termOn("db", corev1.LabelHostname)
			terms[0].NamespaceSelector = selector
			return s.bind("old", "web", onZoneA, antiAffinity(terms))
		}
	}
	for _, c := range []struct {
		name, reason string
		arrange      func(*site) *corev1.Pod
	}{
		{"exactly full", "", func(s *site) *corev1.Pod {
			s.bind("a", "db", cpus("1"))
			return s.bind("old", "web", cpus("1"), onZoneA)
		}},
		{"over full", "too little cpu on 1 node, " + notB, func(s *site) *corev1.Pod {
			s.bind("a", "db", cpus("1001m"))
			return s.bind("old", "web", cpus("1"), onZoneA)
		}},
		{"finished pods hold nothing", "", func(s *site) *corev1.Pod {
			s.bind("a", "db", cpus("2")).Status.Phase = corev1.PodSucceeded
			return s.bind("old", "web", onZoneA)
		}},
		{"a sidecar adds to the requests", "too little cpu on 2 nodes", func(s *site) *corev1.Pod {
			pod := s.bind("old", "web", cpus("1500m"))
			pod.Spec.InitContainers = []corev1.Container{{Resources: pod.Spec.Containers[0].Resources, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
			return pod
		}},
		{"host port", "host port 80/TCP in use on 1 node, " + notB, func(s *site) *corev1.Pod {
			s.bind("a", "db", port80)
			return s.bind("old", "web", port80, onZoneA)
		}},
		{"PreferNoSchedule", "", func(s *site) *corev1.Pod {
			s.a.Spec.Taints = []corev1.Taint{{Key: "later", Effect: corev1.TaintEffectPreferNoSchedule}}
			return s.bind("old", "web", onZoneA)
		}},
		{"volume zone", "no access to its volume's zone on 2 nodes", func(s *site) *corev1.Pod { return s.bind("old", "db", s.disk("data", "c")) }},
		{"disk slots", "no free disk slot on 1 node, no access to its volume's zone on 1 node", func(s *site) *corev1.Pod {
			s.a.Status.Allocatable[scheduling.DiskSlots] = resource.MustParse("1")
			s.bind("a", "db", s.disk("one", "a"))
			return s.bind("old", "db", s.disk("two", "a"))
		}},
		{"another pod repels it", "another pod's anti-affinity on 1 node, " + notB, func(s *site) *corev1.Pod {
			s.bind("a", "db", antiAffinity(termOn("web", corev1.LabelHostname)))
			return s.bind("old", "web", onZoneA)
		}},
		{"a leaving pod repels it from the zone", "its pod anti-affinity on 1 node, " + notB, func(s *site) *corev1.Pod {
			s.bind("old", "db")
			return s.bind("old", "web", onZoneA, antiAffinity(termOn("db", corev1.LabelTopologyZone)))
		}},
		{"anti-affinity keeps to its namespace", "", otherNamespace(nil)},
		{"anti-affinity over all namespaces", "its pod anti-affinity on 1 node, " + notB, otherNamespace(&metav1.LabelSelector{})},
		{"the first of a group", "", func(s *site) *corev1.Pod { return s.bind("old", "web", affinityTo("web")) }},
		{"its group is on the old node", "its pod affinity on 2 nodes", func(s *site) *corev1.Pod {
			s.bind("old", "web")
			return s.bind("old", "web", affinityTo("web"))
		}},
		{"a cordoned node counts for spread", spreadRefusal, spreadBy(func(*corev1.TopologySpreadConstraint) {})},
		{"unless taints are honoured", "", spreadBy(func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) })},
		{"too few domains", spreadRefusal, spreadBy(func(c *corev1.TopologySpreadConstraint) {
			c.NodeTaintsPolicy, c.MinDomains = new(corev1.NodeInclusionPolicyHonor), new(int32(2))
		})},
		{"a wider skew", "", spreadBy(func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 2 })},
		{"spread within one revision", "", func(s *site) *corev1.Pod {
			pod := spreadBy(func(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"revision"} })(s)
			pod.Labels["revision"] = "2"
			return pod
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite()
			pod := c.arrange(s)
			if ok, reason := s.simulator().Fits(pod); ok != (c.reason == "") || reason != c.reason {
				t.Errorf("got %v, %q, want %q", ok, reason, c.reason)
			}
		})
	}
}

func TestAPodMakesWayForItsReplacementButNotForASecondCopy(t *testing.T) {
	s := newSite()
	pod := s.bind("old", "web", onZoneA, workloads.HardAntiAffinity(corev1.LabelTopologyZone))
	sim := s.simulator()
	if fits, _ := sim.Fits(pod); !fits || sim.FitsBeside(pod) || sim.NodeOf(pod) != s.old {
		t.Errorf("fits is %v, fits beside %v, and it is on %v", fits, sim.FitsBeside(pod), sim.NodeOf(pod))
	}
}

func TestNodesStillToComeGetTheirDaemons(t *testing.T) {
	s := newSite()
	agent := workloads.DaemonSet("shop", "agent", onZoneA)
	// A limit without a request is a request too.
	agent.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	s.DaemonSets = []*appsv1.DaemonSet{agent}
	pod := s.bind("old", "web", cpus("1500m"), onZoneA)
	if fits, reason := s.simulator().Fits(pod); !fits {
		t.Errorf("a node that exists got a daemon: %s", reason)
	}
	s.Nodes = s.Nodes[:1]
	if fits, _ := s.simulator().Fits(pod); fits {
		t.Error("a node to come got no daemon")
	}
}

func TestDaemonRunsOn(t *testing.T) {
	s := newSite()
	agent := workloads.DaemonSet("shop", "agent", onZoneA)
	agent.Spec.Template.Spec.Tolerations = nil
	s.a.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoExecute}}}
	s.old.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	got := []bool{scheduling.DaemonRunsOn(agent, s.a), scheduling.DaemonRunsOn(agent, s.b), scheduling.DaemonRunsOn(agent, s.old)}
	if !slices.Equal(got, []bool{true, false, false}) {
		t.Errorf("on a cordoned, an unselected and a tainted node: %v", got)
	}
}

func TestPackFindsTheOneArrangementAndRiskAnother(t *testing.T) {
	s := newSite()
	pods := []*corev1.Pod{s.bind("old", "small", cpus("1")), s.bind("old", "small", cpus("1")), s.bind("old", "large", cpus("2"))}
	sim := s.simulator()
	if risk := sim.Risk(pods, nil); risk == nil || risk.Pods[0] != pods[2] || sim.NodeOf(pods[0]) != s.old {
		t.Errorf("the risk is %+v", risk)
	}
	if shortage := sim.Pack(pods); shortage != nil || sim.NodeOf(pods[0]) != sim.NodeOf(pods[1]) {
		t.Errorf("the shortage is %+v", shortage)
	}
	extra := workloads.Pod("shop", "extra")
	if shortage := sim.Then([]*corev1.Node{s.a, s.b}).Pack([]*corev1.Pod{extra}); shortage == nil || shortage.Reason != "too little cpu on 2 nodes" {
		t.Errorf("a later simulator forgot the packed pods: %+v", shortage)
	}
}

func TestAPodFollowsTheOneThatItIsDrawnTo(t *testing.T) {
	s := newSite()
	pods := []*corev1.Pod{s.bind("old", "web", affinityTo("cache")), s.bind("old", "cache")}
	sim := s.simulator()
	if risk := sim.Risk(pods, nil); risk != nil {
		t.Errorf("the risk is %+v", risk)
	}
	if shortage := sim.Pack(pods); shortage != nil || sim.NodeOf(pods[0]) != sim.NodeOf(pods[1]) {
		t.Errorf("the shortage is %+v", shortage)
	}
}
