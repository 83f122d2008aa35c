package kube

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/aksrotate/aksrotate/internal/workload"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// clientAnswering has a server that answers each request with an object, or fails it with a Status.
func clientAnswering(t *testing.T, answer func(*http.Request) runtime.Object) kubernetes.Interface {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		object := answer(r)
		w.Header().Set("Content-Type", "application/json")
		if status, failed := object.(*metav1.Status); failed {
			status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
			w.WriteHeader(int(status.Code))
		}
		_ = json.NewEncoder(w).Encode(object)
	}))
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
}

func replicaSetPod() *corev1.Pod {
	pod := workloads.Pod("shop", "app", workloads.Label(workload.HashLabel, "1"))
	pod.ResourceVersion = "7"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app-1", UID: "1", Controller: new(true)}}
	return pod
}

func TestADetachThatAWebhookUndoesLeavesNoAnnotation(t *testing.T) {
	stored := replicaSetPod()
	stored.Annotations, stored.OwnerReferences[0].Controller = map[string]string{workload.DetachedAnnotation: "1"}, new(false)
	patches := make(chan string, 2)
	client := clientAnswering(t, func(r *http.Request) runtime.Object {
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
		return stored
	})
	if err := Detach(t.Context(), client, replicaSetPod()); !errors.Is(err, ErrDetachUndone) || len(patches) != 2 {
		t.Fatalf("%d patches: %v", len(patches), err)
	}
	<-patches
	if last := <-patches; !strings.Contains(last, `"`+workload.DetachedAnnotation+`":null`) || strings.Contains(last, "resourceVersion") {
		t.Errorf("the last patch is %s", last)
	}
}
