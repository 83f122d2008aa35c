package preflight

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/scheduling"
	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Allow is the former name of [settings.Allow].
type Allow = settings.Allow

// ParseAllow checks the values of --allow, and returns them sorted and without repeats.
func ParseAllow(values []string) (Allow, error) {
	var allow Allow
	for _, value := range values {
		id, object, narrowed := strings.Cut(strings.ToLower(value), "=")
		id, object = strings.TrimSpace(id), strings.TrimSpace(object)
		if err := CheckAllowable(id); err != nil {
			return nil, fmt.Errorf("--allow %q: %w", value, err)
		}
		if parts := strings.Split(object, "/"); narrowed && (len(parts) > 2 || slices.Contains(parts, "")) {
			return nil, fmt.Errorf("--allow %q: write ID, ID=NAME or ID=NAMESPACE/NAME, with the object as the finding prints it", value)
		}
		if narrowed {
			id += "=" + object
		}
		allow = append(allow, id)
	}
	slices.Sort(allow)
	return slices.Compact(allow), nil
}

// FindingPoolChanged is the former name of [plan.FindingPoolChanged].
const FindingPoolChanged = plan.FindingPoolChanged

// Stranded is the former name of [scheduling.Stranded].
func Stranded(step plan.Step, allow Allow, nodes []*corev1.Node) func(*corev1.Pod) bool {
	if !step.Returns {
		return nil
	}
	return scheduling.Stranded(step.Pool, nodes, func(namespace, name string) bool { return allow.Accepts(workload.FindingPinnedToPool, namespace, name) })
}
