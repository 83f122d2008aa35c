package preflight

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/workload"
	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/kubelet"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

var (
	clusters  = flag.Int("clusters", 20, "random clusters to hold against the real scheduler")
	firstSeed = flag.Int("first-seed", 0, "seed of the first of them")
)

func TestMain(m *testing.M) { sandbox.Main(m) }

var placementIDs = []string{
	noCapacity, tightFit, workload.FindingPinnedToPool, pinnedToSize, pinnedToZone, handAppliedLabel, noMatchingNode, volumeZone, workload.FindingPreemption,
}

func TestClusterPlacementVerdictsAgreeWithTheRealScheduler(t *testing.T) {
	type outcome struct {
		verdict Severity
		worked  bool
	}
	tally := map[outcome]int{}
	for seed := *firstSeed; seed < *firstSeed+*clusters; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := drawCluster(t, uint64(seed))
			findings := slices.DeleteFunc(c.check().Findings, func(f Finding) bool { return !slices.Contains(placementIDs, f.ID) })
			var verdict Severity
			if len(findings) > 0 {
				verdict = findings[0].Severity
			}
			failure := c.move()
			tally[outcome{verdict, failure == ""}]++
			switch {
			case verdict == "" && failure != "":
				t.Errorf("there is no placement finding, yet %s", failure)
			case c.victim != "" && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Block || f.ID == workload.FindingPreemption }):
				t.Errorf("nothing blocks or names a victim, yet %s", failure)
			case c.victim != "":
				t.Log(failure)
			case verdict == Block && failure == "":
				t.Logf("blocked, yet it worked: %s", findings[0].Reason)
			}
		})
	}
	worked := 0
	for _, verdict := range []Severity{"", Warn, Block} {
		worked += tally[outcome{verdict, true}]
		t.Logf("verdict %q: %d worked, %d failed", verdict, tally[outcome{verdict, true}], tally[outcome{verdict, false}])
	}
	// The scheduler breaks ties at random, so a small sample rounds the limit up.
	if wrong := tally[outcome{Block, true}]; float64(wrong) > math.Ceil(0.02*float64(worked)) {
		t.Errorf("%d of the %d clusters that worked were blocked, which is over 2%%", wrong, worked)
	}
	if *clusters >= 20 && (tally[outcome{"", true}] == 0 || tally[outcome{Block, false}] == 0) {
		t.Error("the sample lacks clusters that pass or clusters that are rightly blocked")
	}
}

// randomCluster is a world whose pods the real scheduler placed. There they have
// no controller, so that the test alone decides when each is replaced.
type randomCluster struct {
	*world
	kube   *sandbox.Kube
	random *rand.Rand
	agents []agentRule
	joined []*corev1.Node
	// victim is a pod that did not move and was preempted.
	victim string
	// real names each pod's current copy in the cluster.
	real   map[*corev1.Pod]string
	copies int
}

// agentRule is a DaemonSet, and the nodes that it should run on.
type agentRule struct {
	*appsv1.DaemonSet
	wants func(*corev1.Node) bool
}

// priorityClass is that of the test's class with this value.
func priorityClass(value int32) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.PriorityClassName, t.Spec.Priority = fmt.Sprint("p", value), &value
	}
}

// priorities starts with that of the DaemonSets.
var priorities = []int32{1000, 100, 10, 0}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func drawCluster(t *testing.T, seed uint64) *randomCluster {
	random := rand.New(rand.NewPCG(seed, 0))
	c := &randomCluster{world: emptyWorld(t), kube: sandbox.NewKube(t, sandbox.KubeOptions{}), random: random, real: map[*corev1.Pod]string{}}
	zones := oneOf(random, nil, nil, []string{"1", "2"}, []string{"1", "2", "3"})
	count := max(len(zones), 1) * (1 + random.IntN(4-max(len(zones)-1, 0)))
	spare := func() []string {
		return []string{"spare=yes:" + oneOf(random, "NoSchedule", "NoExecute", "PreferNoSchedule")}
	}
	c.addPool("old", set{
		pool.Count: count, pool.Zones: zones, pool.VMSize: oneOf(random, d2, d4, d4, d8, nc), pool.Labels: map[string]string{"team": "a"},
		pool.Taints: oneOf(random, nil, nil, nil, nil, spare()),
	})
	hasRest := random.IntN(3) > 0
	if hasRest {
		c.addPool("rest", set{pool.Count: 1 + random.IntN(2), pool.VMSize: oneOf(random, d2, d4), pool.Taints: oneOf(random, nil, nil, spare())})
	}
	change := set{pool.Count: max(count+oneOf(random, -1, 0, 0, 0, 1), 1)}
	sometimes := func(oneIn int, path string, value any) {
		if random.IntN(oneIn) == 0 {
			change[path] = value
		}
	}
	sometimes(2, pool.VMSize, oneOf(random, d2, d4, d8))
	sometimes(5, pool.MaxPods, oneOf(random, 10, 30))
	sometimes(8, pool.Zones, []string{"1", "2"})
	sometimes(8, pool.Taints, spare())
	sometimes(10, pool.Labels, map[string]string{"team": "b"})
	c.rotate("old", change)
	renamed(c.world)
	if hasRest && random.IntN(3) == 0 {
		c.request = plan.Request{Command: plan.Retire, Pool: "old"}
	}
	for _, value := range priorities {
		c.kube.Apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", value)}, Value: value})
	}
	c.drawAgents()
	// Priorities only fall, so that no pod is preempted before the move.
	class := 1
	for i := range 2 + random.IntN(4) {
		c.drawWorkload(fmt.Sprint("app", i), zones, priorities[class])
		class = min(class+random.IntN(2), len(priorities)-1)
	}
	return c
}

// drawAgents starts the nodes, with one DaemonSet for all of them and maybe another for some.
func (c *randomCluster) drawAgents() {
	add := func(name string, tweak workloads.Tweak, wants func(*corev1.Node) bool) {
		requests := workloads.Requests(oneOf(c.random, "50m", "300m", "600m"), oneOf(c.random, "200Mi", "1Gi"))
		c.agents = append(c.agents, agentRule{workloads.DaemonSet(shop, name, requests, priorityClass(priorities[0]), tweak), wants})
	}
	add("agent", workloads.TolerateAll(), func(*corev1.Node) bool { return true })
	switch c.random.IntN(4) {
	case 0:
		add("team-agent", workloads.NodeSelector("team", "a"), func(node *corev1.Node) bool { return node.Labels["team"] == "a" })
	case 1:
		add("intolerant-agent", noTolerations, func(node *corev1.Node) bool {
			return len(node.Spec.Taints) == 0 || node.Spec.Taints[0].Effect == corev1.TaintEffectPreferNoSchedule
		})
	}
	for _, agent := range c.agents {
		c.kube.Apply(agent.DaemonSet)
		for _, p := range c.Pools {
			if agent.wants(c.nodes(p.Name)[0]) {
				c.run(p.Name, agent.DaemonSet)
			}
		}
		c.Objects.DaemonSets = slices.Compact(append(c.Objects.DaemonSets, agent.DaemonSet))
	}
	c.join(c.Objects.Nodes)
}

// drawWorkload keeps the replicas that the scheduler finds a node for.
func (c *randomCluster) drawWorkload(name string, zones []string, priority int32) {
	random := c.random
	topology := oneOf(random, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone)
	tweaks := []workloads.Tweak{workloads.Requests(oneOf(random, "100m", "250m", "500m", "1", "1700m"), oneOf(random, "128Mi", "512Mi", "1Gi", "2Gi", "4Gi"))}
	if tweaks = append(tweaks, priorityClass(priority)); random.IntN(2) == 0 {
		tweaks = append(tweaks, workloads.Tolerate("spare"))
	}
	if random.IntN(2) == 0 {
		tweaks = append(tweaks, oneOf(random,
			workloads.HardAntiAffinity(topology), workloads.HardAntiAffinity(topology), workloads.HardSpread(topology), workloads.HardSpread(topology),
			workloads.NodeSelector("team", "a"), workloads.NodeSelector(corev1.LabelTopologyZone, "eastus-1"),
			workloads.Together(), withGPU, hostPort, beside("app0", topology), awayFrom("app0", topology),
		))
	}
	replicas := int32(1 + random.IntN(5))
	if len(zones) > 0 && random.IntN(5) == 0 {
		volume, claim := workloads.Disk(shop, name, "eastus-"+oneOf(random, zones...))
		c.kube.Deploy(volume, claim)
		c.run("old", volume, claim)
		replicas, tweaks = 1, append(tweaks, workloads.Claim(name))
	}
	deployment := workloads.Deployment(shop, name, replicas, tweaks...)
	for _, pod := range slices.Clone(c.run("old", deployment)) {
		if pod.Spec.NodeName = c.schedule(pod); pod.Spec.NodeName == "" {
			*deployment.Spec.Replicas--
			c.Objects.Pods = slices.DeleteFunc(c.Objects.Pods, func(other *corev1.Pod) bool { return other == pod })
		}
	}
	// The checks judge a template that has no pod too, but no move would show whether they are right.
	if *deployment.Spec.Replicas == 0 {
		c.Objects.Deployments = c.Objects.Deployments[:len(c.Objects.Deployments)-1]
	}
}

func hostPort(t *corev1.PodTemplateSpec) {
	t.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func termFor(app, topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloads.AppLabel: app}}}}
}

// beside leaves the named workload itself alone: pods that must be beside their own kind can move only all at once.
func beside(app, topologyKey string) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		if t.Labels[workloads.AppLabel] != app {
			following(app, topologyKey)(t)
		}
	}
}

func awayFrom(app, topologyKey string) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(app, topologyKey)}}
	}
}

func (c *randomCluster) must(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *randomCluster) until(holds func(context.Context) (bool, error)) {
	c.tb.Helper()
	c.must(wait.PollUntilContextTimeout(c.tb.Context(), 5*time.Millisecond, 2*time.Minute, true, holds))
}

// join registers nodes, and waits until they take pods and have their agents.
func (c *randomCluster) join(nodes []*corev1.Node) {
	for _, node := range nodes {
		c.must(c.kube.Kubelet.AddNode(c.tb.Context(), kubelet.Machine{
			Name: node.Name, Labels: node.Labels, Taints: node.Spec.Taints, Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable,
		}))
	}
	c.joined = append(c.joined, nodes...)
	lacksPods := func(agent agentRule) bool {
		bound := slices.DeleteFunc(c.kube.Pods(shop, agent.Name), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
		return len(bound) != len(slices.DeleteFunc(slices.Clone(c.joined), func(node *corev1.Node) bool { return !agent.wants(node) }))
	}
	c.until(func(context.Context) (bool, error) {
		return !slices.ContainsFunc(c.agents, lacksPods) && !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return len(c.kube.Node(node.Name).Spec.Taints) > len(node.Spec.Taints)
		}), nil
	})
}

// schedule replaces the pod's copy, and returns the node that the scheduler gives the new one, or "".
func (c *randomCluster) schedule(pod *corev1.Pod) (node string) {
	c.remove(pod)
	c.copies++
	pods := c.kube.Client.CoreV1().Pods(shop)
	fresh := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(pod.Name, "-", c.copies), Labels: pod.Labels}, Spec: *pod.Spec.DeepCopy()}
	fresh.Spec.NodeName, fresh.Spec.Containers[0].Image = "", "none"
	if gpus, wanted := fresh.Spec.Containers[0].Resources.Requests[gpu]; wanted {
		fresh.Spec.Containers[0].Resources.Limits = corev1.ResourceList{gpu: gpus}
	}
	c.until(func(ctx context.Context) (bool, error) {
		_, err := pods.Create(ctx, fresh, metav1.CreateOptions{})
		// The API server takes a moment to notice a PriorityClass.
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		return true, err
	})
	c.real[pod] = fresh.Name
	c.until(func(ctx context.Context) (bool, error) {
		now, err := pods.Get(ctx, fresh.Name, metav1.GetOptions{})
		node = now.Spec.NodeName
		// A nominated pod gets its node once its victims are gone.
		return node != "" || now.Status.NominatedNodeName == "" && slices.ContainsFunc(now.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Reason == corev1.PodReasonUnschedulable
		}), err
	})
	if node == "" {
		c.remove(pod)
	}
	return node
}

func (c *randomCluster) remove(pod *corev1.Pod) {
	if name, exists := c.real[pod]; exists {
		c.must(c.kube.Client.CoreV1().Pods(shop).Delete(c.tb.Context(), name, *metav1.NewDeleteOptions(0)))
		delete(c.real, pod)
	}
}

// move adds the new pool and replaces the old one's pods in a random order. It says what went wrong, or is empty.
func (c *randomCluster) move() string {
	var added []*corev1.Node
	if after := c.plan().Targets[0].After; after != nil {
		for i := range after.Count() {
			added = append(added, c.nodeFor(*after, i))
		}
	}
	c.join(added)
	for _, agent := range c.agents {
		if len(added) > 0 && agent.wants(c.nodes("old")[0]) && !agent.wants(added[0]) {
			return agent.Name + " is not on the new nodes"
		}
	}
	switch pending := c.replacePods(len(added)); {
	case c.victim != "":
		return c.victim + " is preempted"
	case len(pending) > 0:
		return pending[0].Name + " stays Pending"
	default:
		return ""
	}
}

// preempted lists the pods whose copies the scheduler has deleted, and forgets those copies.
func (c *randomCluster) preempted() []*corev1.Pod {
	list, err := c.kube.Client.CoreV1().Pods(shop).List(c.tb.Context(), metav1.ListOptions{})
	c.must(err)
	return slices.DeleteFunc(slices.Clone(c.Objects.Pods), func(pod *corev1.Pod) bool {
		if c.real[pod] == "" || slices.ContainsFunc(list.Items, func(live corev1.Pod) bool { return live.Name == c.real[pod] && live.DeletionTimestamp == nil }) {
			return true
		}
		delete(c.real, pod)
		return false
	})
}

// replacePods returns the pods that have no node even when the old nodes are gone.
func (c *randomCluster) replacePods(added int) []*corev1.Pod {
	old := map[string]bool{}
	for _, node := range c.nodes("old") {
		old[node.Name] = true
		_, err := c.kube.Client.CoreV1().Nodes().Patch(c.tb.Context(), node.Name, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
		c.must(err)
	}
	pending := slices.DeleteFunc(slices.Clone(c.Objects.Pods), func(pod *corev1.Pod) bool { return c.real[pod] == "" || !old[pod.Spec.NodeName] })
	c.random.Shuffle(len(pending), func(a, b int) { pending[a], pending[b] = pending[b], pending[a] })
	retry := func() {
		for progress := true; progress && c.victim == ""; {
			before := len(pending)
			pending = slices.DeleteFunc(pending, func(pod *corev1.Pod) bool {
				node := c.schedule(pod)
				return node != "" && !old[node]
			})
			progress = len(pending) < before
			for _, victim := range c.preempted() {
				if pending = append(pending, victim); !old[victim.Spec.NodeName] {
					c.victim = victim.Name
				}
			}
		}
	}
	retry()
	if len(pending) > 0 && c.victim == "" {
		for name := range old {
			c.must(c.kube.Kubelet.RemoveNode(c.tb.Context(), name))
		}
		c.awaitScheduler(len(c.Objects.Nodes) + added - len(old))
		retry()
	}
	return pending
}

// awaitScheduler waits until the scheduler counts this many nodes, which it says when it refuses a pod.
func (c *randomCluster) awaitScheduler(nodes int) {
	pods := c.kube.Client.CoreV1().Pods(shop)
	c.until(func(ctx context.Context) (bool, error) {
		c.copies++
		probe := workloads.Pod(shop, fmt.Sprint("probe-", c.copies), workloads.NodeSelector(cluster.PoolLabel, "none"))
		probe, err := pods.Create(ctx, probe, metav1.CreateOptions{})
		c.must(err)
		c.until(func(ctx context.Context) (bool, error) {
			probe, err = pods.Get(ctx, probe.Name, metav1.GetOptions{})
			return len(probe.Status.Conditions) > 0, err
		})
		var counted int
		_, err = fmt.Sscanf(probe.Status.Conditions[0].Message, "0/%d nodes", &counted)
		return counted == nodes, err
	})
}
