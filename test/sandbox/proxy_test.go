package sandbox_test

import (
	"maps"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/kubelet"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// listNodes makes exactly one attempt.
func listNodes(t *testing.T, config *rest.Config) error {
	t.Helper()
	return kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Get().Resource("nodes").MaxRetries(0).Do(t.Context()).Error()
}

func TestProxyLogsRequestsByUser(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	k.AddNodes("old", "", 1)
	k.Deploy(workloads.Deployment("app", "web", 2), workloads.MinAvailable("app", "web", "1"))
	k.Kubelet.SetDelays(kubelet.Delays{Start: time.Hour})
	client := kubernetes.NewForConfigOrDie(k.Config)
	pods := k.Pods("app", "web")
	must(t, evict(t, client, pods[0].Name))
	if err := evict(t, client, pods[1].Name); !apierrors.IsTooManyRequests(err) {
		t.Errorf("second eviction: %v, want the PDB's refusal", err)
	}
	must(t, listNodes(t, k.Config))
	if err := listNodes(t, k.Proxy.Config(controlplane.Limited1)); !apierrors.IsForbidden(err) {
		t.Errorf("user without rights: %v, want Forbidden", err)
	}

	log := k.Proxy.Requests().By(controlplane.Operator)
	if got, want := log.Counts(), map[string]int{"create pods/eviction": 2, "list nodes": 1}; !maps.Equal(got, want) {
		t.Errorf("counts = %v, want %v", got, want)
	}
	if got, want := log.Where(controlplane.Request.IsEviction).Statuses(), map[int]int{201: 1, 429: 1}; !maps.Equal(got, want) {
		t.Errorf("eviction statuses = %v, want %v", got, want)
	}
	if writes := log.Where(controlplane.Request.IsWrite); len(writes) != 2 || writes[0].Namespace != "app" || writes[0].Name != pods[0].Name {
		t.Errorf("writes = %v, want the two evictions", writes)
	}
}

func TestProxyMapsTokens(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	k.Proxy.MapTokens(func(token string) (controlplane.User, bool) { return controlplane.Operator, token == "good" })
	config := rest.CopyConfig(k.Config)
	config.BearerToken = "good"
	must(t, listNodes(t, config))
	config.BearerToken = "expired"
	if err := listNodes(t, config); !apierrors.IsUnauthorized(err) {
		t.Errorf("unknown token: %v, want Unauthorized", err)
	}
}

func TestProxyInjectsFaults(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	inject := func(fault controlplane.Fault) {
		k.Proxy.Before(func(controlplane.Request) controlplane.Fault { return fault })
	}
	const delay = 100 * time.Millisecond
	inject(controlplane.Fault{Delay: delay, Status: http.StatusTooManyRequests, RetryAfterSeconds: 7})
	began := time.Now()
	err := listNodes(t, k.Config)
	if seconds, _ := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || seconds != 7 || time.Since(began) < delay {
		t.Errorf("got %v with Retry-After %d after %s", err, seconds, time.Since(began))
	}

	inject(controlplane.Fault{LoseReply: true})
	answers := make(chan int, 1)
	k.Proxy.After(func(r controlplane.Request) { answers <- r.Status })
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "made"}}
	if _, err := kubernetes.NewForConfigOrDie(k.Config).CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}); err == nil {
		t.Error("the lost reply arrived")
	}
	if status := <-answers; status != http.StatusCreated {
		t.Errorf("the API server answered %d, want the write applied", status)
	}
}

func TestProxyStreamsAndBreaksWatches(t *testing.T) {
	k := sandbox.NewKube(t, quick)
	k.AddNodes("old", "", 1)
	breaks := func(cut func()) {
		w, err := kubernetes.NewForConfigOrDie(k.Config).CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
		must(t, err)
		defer w.Stop()
		if event := <-w.ResultChan(); event.Type != watch.Added {
			t.Errorf("first event = %v, want the node", event)
		}
		cut()
		k.Eventually("the watch ends", func() bool {
			select {
			case _, open := <-w.ResultChan():
				return !open
			default:
				return false
			}
		})
	}
	breaks(func() { k.Proxy.CutWatches() })
	breaks(func() { k.Proxy.SetOutage(true) })
	if listNodes(t, k.Config) == nil {
		t.Error("a request got through the outage")
	}
	k.Proxy.SetOutage(false)
	k.Eventually("requests get through again", func() bool { return listNodes(t, k.Config) == nil })
}
