package drain

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/scheduling"
)

// capacity is what is free on the live nodes outside the drain, once the replacements on
// their way have landed. It is costly to work out, so that is done on first use, and most passes never do.
type capacity struct {
	status         *drainStatus
	built          *scheduling.Simulator
	lowestPriority *int32
}

func (c *capacity) simulator() *scheduling.Simulator {
	if c.built != nil {
		return c.built
	}
	s := c.status
	open := NodeSet(func(node *corev1.Node) bool { return !s.isDrained(node.Name) && cluster.NodeReady(node) })
	c.built = scheduling.NewSimulator(s.view.objects, open.of(s.view.objects.Nodes))
	for _, w := range s.workloads {
		for _, pod := range w.live.Pods {
			// A Deployment's replacement exists as soon as the pod is terminating; a StatefulSet's only once it is gone.
			unplaced := pod.Spec.NodeName == "" || pod.DeletionTimestamp == nil && s.isEvicting(pod) ||
				pod.DeletionTimestamp != nil && !w.live.Stateless
			if unplaced && !w.noReplacement {
				c.built.Place(pod)
			}
		}
	}
	return c.built
}

// reserve accounts for the replacement of a pod that this pass moves.
func (c *capacity) reserve(pod *corev1.Pod) {
	if c.built != nil {
		c.built.Place(pod)
	}
}

func (c *capacity) fitsBeside(pod *corev1.Pod) bool { return c.simulator().FitsBeside(pod) }

// whyNoFit is empty if the replacements of the pods would all get a node.
func (c *capacity) whyNoFit(states []*podState) string {
	sim := c.simulator()
	if len(states) == 1 {
		fits, reason := sim.Fits(states[0].pod)
		// It may still preempt placeholders, which are there for that.
		if fits || sim.Schedulable(states[0].pod) {
			return ""
		}
		return reason
	}
	pods := make([]*corev1.Pod, len(states))
	for i, state := range states {
		pods[i] = state.pod
	}
	c.built = nil // Pack leaves the pods where it put them.
	if shortage := sim.Pack(pods); shortage != nil {
		return shortage.Reason
	}
	return ""
}

// victims lists the pods that the scheduler would preempt for the pod's replacement.
func (c *capacity) victims(pod *corev1.Pod) []*corev1.Pod {
	if scheduling.Priority(pod) <= 0 {
		return nil // It can preempt only placeholders.
	}
	if c.lowestPriority == nil {
		c.lowestPriority = new(int32(math.MaxInt32))
		for _, other := range c.status.view.objects.Pods {
			if !scheduling.Placeholder(other) {
				*c.lowestPriority = min(*c.lowestPriority, scheduling.Priority(other))
			}
		}
	}
	if scheduling.Priority(pod) <= *c.lowestPriority {
		return nil
	}
	return c.simulator().Victims(pod)
}
