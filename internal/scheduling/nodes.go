package scheduling

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// SetAutomatically reports whether AKS, the kubelet or a common node agent puts a label or taint on every new node that needs it.
func SetAutomatically(key string) bool {
	domain, name, prefixed := strings.Cut(key, "/")
	switch {
	case !prefixed:
		return slices.Contains([]string{
			cluster.LegacyPoolLabel, "storageprofile", "storagetier", "accelerator",
			"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler",
		}, key)
	case domain == "node-role.kubernetes.io":
		return name == "agent"
	case domain == "node-restriction.kubernetes.io":
		return false
	default:
		return slices.ContainsFunc([]string{".kubernetes.io", ".k8s.io", ".azure.com", ".nvidia.com", ".aksrotate.io"},
			func(suffix string) bool { return strings.HasSuffix("."+domain, suffix) })
	}
}

// PoolTaints lists the taints in a pool's settings.
func PoolTaints(p pool.Pool) []corev1.Taint {
	var taints []corev1.Taint
	for _, text := range p.Properties.Strings(pool.Taints) {
		// A request's taints were checked, and Azure checked the others.
		if taint, err := pool.ParseTaint(text); err == nil {
			taints = append(taints, taint)
		}
	}
	return taints
}

// HasTaint compares key, value and effect.
func HasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
}

func modeOf(p pool.Pool) string {
	if p.IsSystem() {
		return "system"
	}
	return "user"
}

func osOf(p pool.Pool) string {
	if p.IsWindows() {
		return "windows"
	}
	return "linux"
}

// AfterUpdate returns a node as it will be once its pool's labels, taints and mode have changed in place.
func AfterUpdate(node *corev1.Node, before, after pool.Pool) *corev1.Node {
	changed := *node
	changed.Labels = maps.Clone(node.Labels)
	for key := range before.Properties.StringMap(pool.Labels) {
		if !slices.Contains(cluster.PoolLabels, key) {
			delete(changed.Labels, key)
		}
	}
	maps.Copy(changed.Labels, after.Properties.StringMap(pool.Labels))
	changed.Labels[cluster.ModeLabel] = modeOf(after)
	defined := PoolTaints(before)
	others := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return HasTaint(defined, t) })
	changed.Spec.Taints = slices.Concat(others, lastingTaints(after, node, before))
	return &changed
}

// lastingTaints leaves out of a pool's taints those that an agent lifts once a node
// has started, which shows in a live node lacking one that its own pool has.
func lastingTaints(p pool.Pool, live *corev1.Node, livePool pool.Pool) []corev1.Taint {
	return slices.DeleteFunc(PoolTaints(p), func(t corev1.Taint) bool {
		return HasTaint(PoolTaints(livePool), t) && !HasTaint(live.Spec.Taints, t)
	})
}
