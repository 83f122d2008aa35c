package kube

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func TestClusterDryRunOfAReplacement(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{})
	k.AddNodes("old", "", 1)
	// The mount is invalid unless the replacement has its claim's volume.
	mounts := func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	custom := workloads.Pod("custom", "app")
	custom.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.test/v1", Kind: "Database", Name: "app", UID: "1", Controller: new(true)}}
	k.Deploy(append(workloads.WithDisks(workloads.StatefulSet("disk", "app", 1, mounts), ""),
		workloads.Deployment("full", "app", 1), workloads.Deployment("over", "app", 1),
		workloads.StatefulSet("limits", "app", 1), workloads.Deployment("restricted", "app", 1), custom)...)

	limits := workloads.PodQuota("limits", 5)
	limits.Spec.Hard[corev1.ResourceLimitsCPU] = apiresource.MustParse("4")
	full := workloads.PodQuota("full", 1)
	full.Spec.Hard[corev1.ResourceRequestsCPU] = apiresource.MustParse("60m")
	k.Deploy(full, workloads.PodQuota("over", 0), limits)
	enforce := []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	if _, err := k.Client.CoreV1().Namespaces().Patch(t.Context(), "restricted", types.MergePatchType, enforce, metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}

	client, err := (&Connection{config: k.Config, log: slog.New(slog.DiscardHandler)}).Client(func(context.Context) error { return errors.New("no lock") })
	if err != nil {
		t.Fatal(err)
	}
	objects, err := List(t.Context(), client)
	if err != nil || len(objects.Pods) != 6 {
		t.Fatalf("List: %v", err)
	}
	want := map[string]cluster.Admission{
		"disk":       {Result: cluster.Admitted},
		"full":       {Result: cluster.Admitted},
		"over":       {Result: cluster.AdmissionRefused, Reason: "exceeded quota: pods"},
		"limits":     {Result: cluster.AdmissionRefused, Reason: "must specify limits.cpu"},
		"restricted": {Result: cluster.AdmissionRefused, Reason: "violates PodSecurity"},
		"custom":     {Result: cluster.AdmissionUnknown, Reason: "Database"},
	}
	for _, pod := range objects.Pods {
		// Admission plugins read quotas and namespaces from watches of their own.
		k.Eventually("the dry run in namespace "+pod.Namespace+" gives "+want[pod.Namespace].Reason, func() bool {
			var s cluster.Snapshot
			DryRunReplacements(t.Context(), client, []*corev1.Pod{pod}, &s)
			got := s.Admissions[pod.UID]
			return got.Result == want[pod.Namespace].Result && strings.Contains(got.Reason, want[pod.Namespace].Reason)
		})
	}
	if writes := k.Proxy.Requests().Where(controlplane.Request.IsWrite); len(writes) > 0 {
		t.Errorf("the dry runs wrote %v", writes.Counts())
	}

	limited := documentedRoles(t, controlplane.Limited1).grant(t, k, controlplane.Limited1)
	for _, pod := range objects.Pods {
		if got, err := DryRunReplacement(t.Context(), limited, pod); pod.Namespace == "disk" && (err != nil || got.Result != cluster.AdmissionNotPermitted) {
			t.Errorf("without the optional role: %+v, %v", got, err)
		}
	}
}

func TestRepliesToADryRun(t *testing.T) {
	const quota = `pods "app-x" is forbidden: exceeded quota: q, `
	for _, c := range []struct {
		err      error
		want     cluster.AdmissionResult
		answered bool
	}{
		{reply(http.StatusForbidden, quota+"requested: requests.cpu=50m, used: requests.cpu=1, limited: requests.cpu=1"), cluster.Admitted, true},
		{reply(http.StatusForbidden, quota+"requested: requests.cpu=80m, used: requests.cpu=1, limited: requests.cpu=1"), cluster.AdmissionRefused, true},
		{reply(http.StatusBadRequest, `admission webhook "policy" denied the request`), cluster.AdmissionRefused, true},
		{reply(http.StatusInternalServerError, `Internal error occurred: failed calling webhook "inject"`), cluster.AdmissionRefused, true},
		{reply(http.StatusBadRequest, `admission webhook "old" does not support dry run`), cluster.AdmissionUnknown, true},
		{reply(http.StatusInternalServerError, "etcd is down"), cluster.AdmissionUnknown, false},
		{errors.New("connection refused"), cluster.AdmissionUnknown, false},
	} {
		if got, answered := judgeAdmission(c.err, workloads.Pod("shop", "app")); got.Result != c.want || answered != c.answered {
			t.Errorf("%v: %+v, answered %v", c.err, got, answered)
		}
	}
}

func TestAFullQuotaDoesNotHideOneThatIsExceeded(t *testing.T) {
	otherQuota := func(hard string) runtime.Object {
		return &corev1.ResourceQuotaList{Items: []corev1.ResourceQuota{{
			ObjectMeta: metav1.ObjectMeta{Name: "compute"},
			Status:     corev1.ResourceQuotaStatus{Hard: parseAmounts("requests.cpu=" + hard), Used: parseAmounts("requests.cpu=2")},
		}}}
	}
	for name, c := range map[string]struct {
		quotas runtime.Object
		want   cluster.AdmissionResult
	}{
		"exceeded": {otherQuota("1"), cluster.AdmissionRefused},
		"full":     {otherQuota("2"), cluster.Admitted},
		"no right": {&metav1.Status{Code: http.StatusForbidden}, cluster.Admitted},
	} {
		client := clientAnswering(t, func(r *http.Request) runtime.Object {
			switch {
			case strings.HasSuffix(r.URL.Path, "/replicasets"):
				return &appsv1.ReplicaSetList{Items: make([]appsv1.ReplicaSet, 1)}
			case strings.HasSuffix(r.URL.Path, "/resourcequotas"):
				return c.quotas
			default:
				return &metav1.Status{Code: http.StatusForbidden, Message: "exceeded quota: count, requested: pods=1, used: pods=3, limited: pods=3"}
			}
		})
		if got, err := DryRunReplacement(t.Context(), client, replicaSetPod()); err != nil || got.Result != c.want {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}
