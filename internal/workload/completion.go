package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A restartPolicy other than Always usually marks work that ends, but some operators use it
// for pods that they restart themselves. The ending of the owner's kind tells most of them apart.
var (
	// As in PyTorchJob, TaskRun, Workflow, SparkApplication and EphemeralRunner.
	workKinds = []string{"Job", "Run", "Workflow", "Application", "Runner", "Task", "Build"}
	// As in Longhorn's InstanceManager and ShareManager, ARC's AutoscalingListener, and KubeVirt's VirtualMachineInstance.
	serviceKinds = []string{"Manager", "Listener", "VirtualMachineInstance"}
)

// RunsToCompletion reports whether a pod is a piece of work that ends by itself. In doubt it is, as waiting loses nothing.
func (x *Index) RunsToCompletion(pod *corev1.Pod) bool {
	kind := x.Of(pod).Key.Kind
	switch {
	case kind == KindJob:
		return true
	case kind == KindPod, !restartedByOwner(pod), endsInAny(kind, serviceKinds):
		return false
	case endsInAny(kind, workKinds):
		return true
	}
	// Storage operators guard their daemons with a PDB that allows nothing, which would protect a piece of work too.
	return !slices.ContainsFunc(x.PDBsOf(pod), x.NeverAllows)
}

func restartedByOwner(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

func endsInAny(kind string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(kind, ending) })
}
