package drain

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/internal/kube"
	"github.com/aksrotate/aksrotate/internal/workload"
	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func TestClusterSettlingEvictsOrReattachesEachDetachedPod(t *testing.T) {
	t.Parallel()
	k, ctx := sandbox.NewKube(t, sandbox.KubeOptions{}), t.Context()
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	oldNode := k.AddNodes("old", "", 1)[0]
	k.Deploy(
		workloads.Deployment("shop", "replaced", 1), workloads.Deployment("shop", "unready", 1, workloads.NeverReadyOn("agentpool=new")),
		workloads.Deployment("shop", "unproven", 3), workloads.Deployment("shop", "orphaned", 1),
		workloads.Deployment("shop", "guarded", 1), workloads.MinAvailable("shop", "guarded", "2"),
	)
	k.AddNodes("new", "", 1)
	check(k.Client.CoreV1().Nodes().Patch(ctx, oldNode, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{}))
	// Its replacement is Ready and not Available. Left to itself, the ReplicaSet would delete a pod of the more crowded node.
	check(k.Client.AppsV1().Deployments("shop").Patch(ctx, "unproven", types.MergePatchType, []byte(`{"spec":{"minReadySeconds":500}}`), metav1.PatchOptions{}))

	old := map[string]*corev1.Pod{}
	for _, name := range []string{"replaced", "unready", "unproven", "orphaned", "guarded"} {
		before := k.Pods("shop", name)
		old[name] = &before[0]
		check(nil, kube.Detach(ctx, k.Client, old[name]))
		k.Eventually(name+" has a replacement", func() bool {
			return slices.ContainsFunc(k.Pods("shop", name), func(pod corev1.Pod) bool {
				return pod.Spec.NodeName != oldNode && pod.Status.Phase == corev1.PodRunning && workload.Serving(&pod) == (name != "unready")
			})
		})
	}
	orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	check(nil, k.Client.AppsV1().Deployments("shop").Delete(ctx, "orphaned", orphan))
	k.Eventually("the pod has no owner", func() bool {
		_ = k.Client.AppsV1().ReplicaSets("shop").Delete(ctx, old["orphaned"].OwnerReferences[0].Name, orphan)
		return !slices.ContainsFunc(k.Pods("shop", "orphaned"), func(pod corev1.Pod) bool { return len(pod.OwnerReferences) > 0 })
	})

	if found, err := SettleDetached(ctx, k.Client); err != nil || found != len(old) {
		t.Fatalf("found %d: %v", found, err)
	}
	for name, want := range map[string]int{"replaced": 1, "unready": 1, "unproven": 3, "orphaned": 2, "guarded": 1} {
		var pods []corev1.Pod
		k.Eventually(name+" has its own number of pods", func() bool {
			pods = k.Pods("shop", name)
			return len(pods) == want
		})
		for _, pod := range pods {
			if pod.Labels[workload.HashLabel] == "" || pod.Annotations[workload.DetachedAnnotation]+pod.Annotations[corev1.PodDeletionCost] != "" {
				t.Errorf("pod %s has labels %v and annotations %v", pod.Name, pod.Labels, pod.Annotations)
			}
			if name != "orphaned" && (pod.Spec.NodeName == oldNode) == (name == "replaced") {
				t.Errorf("%s kept the wrong pod, on %s", name, pod.Spec.NodeName)
			}
		}
	}
}
