package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// requireFinding looks for a finding whose "severity id object" starts with the headline, and checks its reason and fix.
func (d document) requireFinding(t *testing.T, headline string, parts ...string) {
	t.Helper()
	for _, f := range d.Findings {
		if strings.HasPrefix(f.Severity+" "+f.ID+" "+f.Object+" ", headline+" ") {
			requireContains(t, f.Reason+" "+f.Fix, parts...)
			return
		}
	}
	t.Errorf("no finding %q among %+v", headline, d.Findings)
}

// controlledBy names an owner whose kind the cluster lacks, which the garbage collector leaves alone.
func controlledBy(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(kind + name), Controller: new(true)}}
}

// neverRestarted are pods of a custom resource with restartPolicy Never.
func neverRestarted(apiVersion, kind, name string, count int) (pods []runtime.Object) {
	for i := range count {
		pod := workloads.Pod("shop", name)
		pod.Name, pod.OwnerReferences, pod.Spec.RestartPolicy = fmt.Sprint(name, "-", i), controlledBy(apiVersion, kind, name), corev1.RestartPolicyNever
		pods = append(pods, pod)
	}
	return pods
}

// The objects' status comes from the real controllers, and the program reads them as it would anywhere.
func TestThePlanNamesWhatWouldStallOrBeLost(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 2).With(`{"maxPods":30,"kubeletConfig":{"allowedUnsafeSysctls":["net.*"]}}`))
	volume, claim := workloads.Disk("shop", "data", "")
	volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/mnt/data"}}
	vault := workloads.StatefulSet("shop", "vault", 2)
	vault.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	metrics := workloads.StatefulSet("shop", "metrics", 1)
	metrics.OwnerReferences = controlledBy("monitoring.coreos.com/v1", "Prometheus", "metrics")
	objects := slices.Concat(
		neverRestarted("argoproj.io/v1alpha1", "Workflow", "etl", 3), neverRestarted("actions.github.com/v1alpha1", "AutoscalingListener", "listener", 1),
		[]runtime.Object{
			workloads.MinAvailable("shop", "etl", "1"), vault, metrics, workloads.MinAvailable("shop", "metrics", "1"),
			volume, claim, workloads.StatefulSet("shop", "db", 1, workloads.Claim("data")),
			workloads.Deployment("shop", "mysql", 1, func(t *corev1.PodTemplateSpec) {
				t.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/mysql"}}}}
				t.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/var/lib/mysql"}}
			}),
			workloads.Deployment("shop", "proxy", 2, func(t *corev1.PodTemplateSpec) {
				t.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.core.somaxconn", Value: "1024"}}}
			}),
			workloads.Deployment("shop", "large", 1, workloads.Requests("100m", "13Gi")),
		})
	for i := range 15 {
		objects = append(objects, workloads.Deployment("scratch", fmt.Sprint("app", i), 1, workloads.EmptyDir()))
	}
	w.Apply(workloads.Deployment("shop", "crashing", 2, workloads.NeverReady()), workloads.MaxUnavailable("shop", "crashing", "1"),
		workloads.DaemonSet("shop", "agent", workloads.NeverReadyOn("agentpool=work")))
	w.Deploy(objects...)
	sets := w.Client.AppsV1().StatefulSets("shop")
	if _, err := sets.Patch(t.Context(), "vault", types.MergePatchType, []byte(`{"spec":{"template":{"metadata":{"annotations":{"version":"2"}}}}}`), metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	w.Eventually("the revision is staged", func() bool {
		set, err := sets.Get(t.Context(), "vault", metav1.GetOptions{})
		return err == nil && set.Status.UpdateRevision != set.Status.CurrentRevision
	})
	w.Eventually("Kubernetes refuses to evict an unready pod", func() bool {
		pods := w.Pods("shop", "crashing")
		pdb, err := w.Client.PolicyV1().PodDisruptionBudgets("shop").Get(t.Context(), "crashing", metav1.GetOptions{})
		return err == nil && pdb.Status.ExpectedPods == 2 && len(pods) == 2 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return !apierrors.IsTooManyRequests(w.Client.CoreV1().Pods("shop").EvictV1(t.Context(), &policyv1.Eviction{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
			}))
		})
	})

	kubelet := w.file("kubelet.json", `{"allowedUnsafeSysctls":["kernel.shm*"],"kubeReserved":{"memoryMB":2048},"hardEvictionThreshold":{"memoryAvailable":"25%"}}`)
	run := w.run(blocked, "plan -o json -n work --new-name next --kubelet-config", kubelet)
	plan := run.json()
	plan.requireFinding(t, "block local-volume shop-data", "/mnt/data")
	plan.requireFinding(t, "warn local-volume shop/mysql", "/srv/mysql")
	plan.requireFinding(t, "warn budget-closed shop/crashing", "unhealthyPodEvictionPolicy: AlwaysAllow")
	plan.requireFinding(t, "block budget-never-opens shop/metrics")
	plan.requireFinding(t, "warn staged-revision shop/vault", "2 pods")
	plan.requireFinding(t, "block no-matching-node shop/proxy", "net.core.somaxconn")
	plan.requireFinding(t, "block no-room work", "shop/large", "too little memory")
	plan.requireFinding(t, "warn broken-daemonset shop/agent")
	plan.requireFinding(t, "warn waits-for-pods work", "the pods of shop/etl to finish")
	requireContains(t, w.run(blocked, "plan -n work --details --recreate").stdout.String(), "is down already")
	for i := range 15 {
		// In the finding's objects, and as a forecast.
		if name := fmt.Sprintf(`"scratch/app%d"`, i); strings.Count(run.stdout.String(), name) < 2 {
			t.Errorf("the finding about emptyDir lacks %s", name)
		}
	}
}

func TestRetiringAPoolDoesNotPreemptABystander(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("work", oldSize, 1), arm.UserPool("rest", oldSize, 1))
	w.Apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1000})
	w.Deploy(workloads.Deployment("shop", "cart", 1, workloads.Requests("3", "1Gi"), workloads.NodeSelector("agentpool", "rest")), workloads.MinAvailable("shop", "cart", "1"))
	w.Deploy(workloads.Deployment("shop", "web", 2, workloads.Requests("1", "1Gi"), func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = "high" }))
	w.requireNoWrite(func() {
		w.run(blocked, "retire -y -o json -n work").json().requireFinding(t, "block preemption shop/cart", "shop/web-")
	})
}
