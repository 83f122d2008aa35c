package sandbox_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/kubelet"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func patchNode(t *testing.T, client kubernetes.Interface, name, patch string) {
	t.Helper()
	_, err := client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
}

func cordon(t *testing.T, client kubernetes.Interface, name string) {
	t.Helper()
	patchNode(t, client, name, `{"spec":{"unschedulable":true}}`)
}

func evict(t *testing.T, client kubernetes.Interface, name string) error {
	t.Helper()
	return client.CoreV1().Pods("app").EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "app", Name: name}})
}

// podIs returns the condition that the workload has a pod for which the test holds.
func podIs(k *sandbox.Kube, workload string, test func(*corev1.Pod) bool) func() bool {
	return func() bool {
		return slices.ContainsFunc(k.Pods("app", workload), func(p corev1.Pod) bool { return test(&p) })
	}
}

func runningUnready(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodRunning && !kubelet.PodReady(p)
}

func readyOn(node string) func(*corev1.Pod) bool {
	return func(p *corev1.Pod) bool { return p.Spec.NodeName == node && kubelet.PodReady(p) }
}

func TestPodsTakeTheirDelays(t *testing.T) {
	const delay = 300 * time.Millisecond
	k := sandbox.NewKube(t, sandbox.KubeOptions{StopDelay: delay})
	k.AddNodes("old", "", 1)
	began := time.Now()
	k.Deploy(workloads.Pod("app", "slow", workloads.StartDelay(delay)))
	started := time.Now()
	must(t, evict(t, k.Client, "slow"))
	k.Eventually("the pod is gone", func() bool { return len(k.Pods("app", "slow")) == 0 })
	if start, stop := started.Sub(began), time.Since(started); start < delay || stop < delay {
		t.Errorf("start took %s and stop %s, want at least %s each", start, stop, delay)
	}
}

func TestAnnotationsAndProbeDecideHowPodsRun(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	k.AddNodes("old", "", 1)
	k.AddNodes("new", "", 1)
	picky := workloads.NeverReadyOn("agentpool=new")
	k.Apply(
		workloads.Pod("app", "broken", workloads.NeverReady()),
		workloads.Pod("app", "on-new", picky, workloads.NodeSelector("agentpool", "new")),
		workloads.Pod("app", "on-old", picky, workloads.NodeSelector("agentpool", "old")),
		workloads.Pod("app", "typo", workloads.Annotation(kubelet.StartDelayAnnotation, "soon")),
		workloads.Job("app", "batch", workloads.RunFor(50*time.Millisecond)),
	)
	k.Eventually("broken runs unready", podIs(k, "broken", runningUnready))
	k.Eventually("on-new runs unready", podIs(k, "on-new", runningUnready))
	k.Eventually("on-old is ready", podIs(k, "on-old", kubelet.PodReady))
	k.Eventually("typo says why it failed", podIs(k, "typo", func(p *corev1.Pod) bool { return strings.Contains(p.Status.Message, "soon") }))
	k.Eventually("the Job succeeds", func() bool {
		job, err := k.Client.BatchV1().Jobs("app").Get(t.Context(), "batch", metav1.GetOptions{})
		return err == nil && job.Status.Succeeded == 1
	})

	k.Kubelet.SetProbe(func(*corev1.Pod, *corev1.Node) bool { return false })
	k.Eventually("on-old fails the probe", podIs(k, "on-old", runningUnready))
	k.Kubelet.SetProbe(nil)
	k.Eventually("on-old recovers", podIs(k, "on-old", kubelet.PodReady))

	_, err := k.Client.CoreV1().Pods("app").Patch(t.Context(), "on-old", types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	k.Eventually("the kubelet corrects someone else's Ready=False", podIs(k, "on-old", kubelet.PodReady))
}

func TestUnreachableNodeLeavesItsPodsTerminating(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{})
	lost := k.AddNodes("old", "", 1)[0]
	k.Deploy(workloads.Deployment("app", "web", 1))
	other := k.AddNodes("new", "", 1)[0]
	cordon(t, k.Client, lost)
	must(t, k.Kubelet.SetNodeReady(t.Context(), lost, false))
	pod := k.Pods("app", "web")[0]
	if kubelet.PodReady(&pod) {
		t.Error("the pod is Ready on an unreachable node")
	}
	must(t, evict(t, k.Client, pod.Name))
	k.Eventually("the replacement is ready", podIs(k, "web", readyOn(other)))
	if n := len(k.Pods("app", "web")); n != 2 {
		t.Errorf("%d pods, want the terminating one and its replacement", n)
	}
	must(t, k.Kubelet.SetNodeReady(t.Context(), lost, true))
	k.Eventually("the old pod is gone", func() bool { return len(k.Pods("app", "web")) == 1 })
}

func TestUpdateNodeKeepsWhatOthersAdded(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	taint := func(key string) []corev1.Taint {
		return []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
	}
	var before kubelet.Machine
	name := k.AddNodes("old", "", 1, func(m *kubelet.Machine) {
		m.Labels["was"], m.Taints = "x", taint("was")
		before = *m
	})[0]
	patchNode(t, k.Client, name, `{"metadata":{"labels":{"mine":"x"}},"spec":{"taints":[{"key":"was","effect":"NoSchedule"},{"key":"mine","effect":"NoSchedule"}]}}`)
	after := before
	after.Labels, after.Taints, after.KubeletVersion = map[string]string{"now": "x"}, taint("now"), "v1.35.0"
	must(t, k.Kubelet.UpdateNode(t.Context(), before, after))

	node := k.Node(name)
	if want := slices.Concat(taint("mine"), taint("now")); !slices.Equal(node.Spec.Taints, want) {
		t.Errorf("taints = %v, want %v", node.Spec.Taints, want)
	}
	if l := node.Labels; l["mine"] != "x" || l["now"] != "x" || l["was"] != "" {
		t.Errorf("labels = %v, want mine and now but not was", l)
	}
	if got := node.Status.NodeInfo.KubeletVersion; got != after.KubeletVersion {
		t.Errorf("kubelet version = %s", got)
	}
}

func TestDiskLeavesOneNodeBeforeItsPodStartsOnAnother(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{DetachDelay: time.Hour})
	attachments := func() []storagev1.VolumeAttachment {
		list, err := k.Client.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		return list.Items
	}
	from := k.AddNodes("old", "eastus-1", 1)[0]
	k.Deploy(workloads.WithDisks(workloads.StatefulSet("app", "db", 1), "eastus-1")...)
	if s := k.Node(from).Status; len(s.VolumesAttached) != 1 || len(s.VolumesInUse) != 1 {
		t.Errorf("attached %v and in use %v, want the disk in both", s.VolumesAttached, s.VolumesInUse)
	}
	k.AddNodes("new", "eastus-2", 1)
	to := k.AddNodes("new", "eastus-1", 1)[0]
	cordon(t, k.Client, from)
	must(t, evict(t, k.Client, "db-0"))
	k.Eventually("the detach begins", func() bool { return attachments()[0].DeletionTimestamp != nil })
	k.Eventually("the pod is scheduled in its disk's zone", podIs(k, "db", func(p *corev1.Pod) bool { return p.Spec.NodeName == to }))
	k.Deploy(workloads.Pod("app", "later")) // time enough for db-0, had it been free to start
	if phase, a := k.Pods("app", "db")[0].Status.Phase, attachments(); phase != corev1.PodPending || len(a) != 1 || a[0].Spec.NodeName != from {
		t.Errorf("pod is %s with attachments %v, want Pending and only the old one", phase, a)
	}

	k.Kubelet.SetDelays(kubelet.Delays{})
	k.Eventually("the pod is ready", podIs(k, "db", readyOn(to)))
	if a := attachments(); len(a) != 1 || a[0].Spec.NodeName != to || !a[0].Status.Attached || len(k.Node(from).Status.VolumesAttached) > 0 {
		t.Errorf("attachments = %v, want only one, on %s", a, to)
	}
}

func TestPDBReopensAfterEachStatefulSetEviction(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{})
	k.AddNodes("old", "", 1)
	k.Deploy(workloads.StatefulSet("app", "db", 2), workloads.MaxUnavailable("app", "db", "1"))
	for range 5 {
		evicted := k.Pods("app", "db")[1]
		k.Eventually("the eviction is accepted", func() bool { return evict(t, k.Client, evicted.Name) == nil })
		k.Eventually("the name is back", podIs(k, "db", func(p *corev1.Pod) bool {
			return p.Name == evicted.Name && p.UID != evicted.UID && kubelet.PodReady(p)
		}))
		pdb, err := k.Client.PolicyV1().PodDisruptionBudgets("app").Get(t.Context(), "db", metav1.GetOptions{})
		must(t, err)
		if len(pdb.Status.DisruptedPods) > 0 {
			t.Fatalf("the PDB still lists %v", pdb.Status.DisruptedPods)
		}
	}
}
