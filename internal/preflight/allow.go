package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/words"
)

// allowFlag quotes for the shell, as a workload's name can come from an ownerReference, which is free text.
func allowFlag(id, object string) string { return "--allow " + words.ForShell(id+"="+object) }

// ParseAllow checks the values of --allow, and returns them sorted and without repeats.
func ParseAllow(values []string) (settings.Allow, error) {
	var allow settings.Allow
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
