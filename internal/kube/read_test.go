package kube

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func withPassword(t *corev1.PodTemplateSpec) {
	t.Annotations = map[string]string{"example.com/key": "hunter2", "karpenter.sh/do-not-disrupt": "true"}
	t.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
	t.Spec.Containers[0].Args = []string{"--password=hunter2"}
}

func TestClusterReadTrimsAndWritesNothing(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{})
	k.AddNodes("old", "", 1)
	k.Deploy(workloads.Deployment("shop", "web", 2, withPassword, workloads.EmptyDir()), workloads.MaxUnavailable("shop", "web", "1"))
	var s cluster.Snapshot
	if err := Read(t.Context(), kubernetes.NewForConfigOrDie(k.Config), &s, metav1.NamespaceSystem); err != nil {
		t.Fatal(err)
	}
	o := s.Objects
	if len(o.Nodes) != 1 || len(o.Pods) != 2 || len(o.Deployments) != 1 || len(o.ReplicaSets) != 1 || len(o.PDBs) != 1 || o.ReadAt.IsZero() {
		t.Fatalf("read %+v", o)
	}
	text, _ := json.Marshal(s.Objects)
	for word, want := range map[string]bool{"hunter2": false, "managedFields": false, "do-not-disrupt": true, "emptyDir": true, `"cpu":"50m"`: true} {
		if strings.Contains(string(text), word) != want {
			t.Errorf("the snapshot holds %s: %v", word, !want)
		}
	}
	again := o.Pods[0].DeepCopy()
	if Trim(again); !reflect.DeepEqual(again, o.Pods[0]) {
		t.Error("a second trim changed the pod")
	}
	requests := k.Proxy.Requests()
	if writes := requests.Where(controlplane.Request.IsWrite); len(writes) > 0 || requests.Counts()["create selfsubjectaccessreviews"] != 1 {
		t.Errorf("an administrator's read sent %v", requests.Counts())
	}
}

func TestSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	first, second := workloads.Pod("shop", "web"), workloads.Pod("shop", "web", workloads.Label("role", "primary"))
	want := second.DeepCopy()
	shareWithSibling(second, first)
	if &second.Spec.Containers[0] != &first.Spec.Containers[0] || !equality.Semantic.DeepEqual(second, want) {
		t.Errorf("the second pod is now %+v", second)
	}
}

func TestClusterReadFollowsPagesAndKeepsNoPartOfAList(t *testing.T) {
	k := sandbox.NewKube(t, sandbox.KubeOptions{})
	const overOnePage = 501
	var pdbs []runtime.Object
	for i := range overOnePage {
		pdbs = append(pdbs, workloads.MaxUnavailable("shop", fmt.Sprint("web-", i), "1"))
	}
	k.Apply(pdbs...)
	client := kubernetes.NewForConfigOrDie(k.Config)
	var whole, cut cluster.Snapshot
	if err := Read(t.Context(), client, &whole, metav1.NamespaceSystem); err != nil || len(whole.Objects.PDBs) != overOnePage {
		t.Fatalf("error %v, %d PDBs", err, len(whole.Objects.PDBs))
	}

	var pages atomic.Int32
	k.Proxy.Before(func(r controlplane.Request) controlplane.Fault {
		if r.Resource == "poddisruptionbudgets" && pages.Add(1) > 1 {
			return controlplane.Fault{Status: http.StatusInternalServerError}
		}
		return controlplane.Fault{}
	})
	if err := Read(t.Context(), client, &cut, metav1.NamespaceSystem); err != nil || len(cut.Objects.PDBs) > 0 || cut.Unread["poddisruptionbudgets"] == "" {
		t.Errorf("with a failed second page: error %v, %d PDBs, unread %q", err, len(cut.Objects.PDBs), cut.Unread)
	}
}
