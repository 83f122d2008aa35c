package drain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aksrotate/aksrotate/internal/workload"
)

func containerIn(state corev1.ContainerState, restarts int32) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{State: state, RestartCount: restarts}}}
}

func crashLooping() corev1.PodStatus {
	return containerIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}, 1)
}

func TestAFailureThatComesAndGoesEndsInAPutBack(t *testing.T) {
	// Each case changes a crash-looping replacement in every other pass.
	for name, change := range map[string]func(*scene, *corev1.Pod){
		"it exits with 0": func(_ *scene, pod *corev1.Pod) {
			pod.Status = containerIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}, 1)
		},
		"it is Ready between crashes": func(s *scene, pod *corev1.Pod) {
			pod.Status = containerIn(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, 1)
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.now)}}
		},
		"the kubelet rejects it and another is created": func(s *scene, pod *corev1.Pod) {
			pod.UID, pod.Status = types.UID(fmt.Sprint(s.now.Unix())), corev1.PodStatus{Phase: corev1.PodPending}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.single("db", "N")
			s.StatefulSets[0].Spec.MinReadySeconds = 15
			const step = 10 * time.Second
			for elapsed := time.Duration(0); elapsed <= DefaultPutBackAfter; elapsed, s.now = elapsed+step, s.now.Add(step) {
				if s.pod("db-0").Status = crashLooping(); elapsed/step%2 == 1 {
					change(s, s.pod("db-0"))
				}
				if _, p := s.pass(); (len(p.decision.failed) > 0) != (elapsed == DefaultPutBackAfter) {
					t.Fatalf("after %s, failed: %v", elapsed, p.decision.failed)
				}
			}
		})
	}
}

func TestWorkloadsThatShareADiskGoBackTogetherOrNotAtAll(t *testing.T) {
	s := newScene()
	s.single("a", "n")
	s.single("b", "N")
	s.shareDisk("a-0", "b-0")
	s.pod("b-0").Status = crashLooping()
	s.pdb("b", 0, 0)
	s.Nodes[0].Spec.Unschedulable = false
	status := s.status()
	keys := []workload.Key{key(workload.KindStatefulSet, "a"), key(workload.KindStatefulSet, "b")}
	b := &putBack{specs: s.specs, keys: keys, refused: map[workload.Key]string{}}

	if requests, result := b.next(status.view); len(requests) > 0 || !result.done || len(b.refused) != 2 {
		t.Errorf("got %d requests and refusals %v, although a PDB keeps the disk on the new node", len(requests), b.refused)
	}
	if command := putBackCommand(status.view, keys[1]); !strings.HasSuffix(command, "kubectl delete pod -n shop a-0 b-0") {
		t.Errorf("the command is %q", command)
	}
}
