package lifecycle

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// imagePattern splits AKSUbuntu-2204gen2containerd-202410.27.0 into family and release.
// The SecurityPatch channel appends the date of its last patch.
var imagePattern = regexp.MustCompile(`^(.+?)-(\d+\.\d+\.\d+)(-[\d.]+)?$`)

// SplitImage returns the family and the release of a node image. A name of another form is all family.
func SplitImage(image string) (family, release string) {
	if parts := imagePattern.FindStringSubmatch(image); parts != nil {
		return parts[1], parts[2]
	}
	return image, ""
}

// NewerImage reports whether a new node would get a newer image than the current one. A pool can
// be ahead of its region's latest, as when AKS has withdrawn a release.
func NewerImage(latest, current string) bool {
	latestFamily, latestRelease := SplitImage(latest)
	family, release := SplitImage(current)
	offered, offeredErr := version.ParseGeneric(latestRelease)
	running, err := version.ParseGeneric(release)
	if offeredErr != nil || err != nil || !strings.EqualFold(latestFamily, family) {
		return latest != "" && !strings.EqualFold(latest, current)
	}
	return running.LessThan(offered)
}
