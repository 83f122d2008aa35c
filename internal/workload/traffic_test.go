package workload

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

func TestAReplicaSetWithNoPodIsStillToldApart(t *testing.T) {
	owned := func(name, colour, apiVersion, kind, owner string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": "web", "colour": colour},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner, Controller: new(true)}},
		}
	}
	for name, c := range map[string]struct {
		selector  map[string]string
		blueWants int32
		want      int
	}{
		"the Service selects the empty one": {map[string]string{"colour": "blue"}, 1, 2},
		"the Service selects the other":     {map[string]string{"colour": "green"}, 1, 2},
		"the Service selects both":          {map[string]string{"app": "web"}, 1, 0},
		"the empty one is scaled to zero":   {map[string]string{"colour": "green"}, 0, 0},
	} {
		pod := &corev1.Pod{ObjectMeta: owned("green-0", "green", "apps/v1", KindReplicaSet, "green")}
		x := NewIndex(&cluster.Objects{
			Pods: []*corev1.Pod{pod},
			ReplicaSets: []*appsv1.ReplicaSet{
				{ObjectMeta: owned("blue", "blue", "argoproj.io/v1alpha1", "Rollout", "web"), Spec: appsv1.ReplicaSetSpec{Replicas: &c.blueWants}},
				{ObjectMeta: owned("green", "green", "argoproj.io/v1alpha1", "Rollout", "web")},
			},
			Services: []*corev1.Service{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: corev1.ServiceSpec{Selector: c.selector}}},
		})
		if got := x.ReplicaSetsApart(x.Of(pod)); len(got) != c.want {
			t.Errorf("%s: got %v, want %d ReplicaSets", name, got, c.want)
		}
	}
}
