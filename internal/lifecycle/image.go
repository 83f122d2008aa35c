package lifecycle

import (
	"regexp"
	"strings"
	"time"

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

// ImageDate returns the day on which a node image was built, or zero. A Linux release
// starts with it, as in 202612.08.0, and a Windows one ends with it, as in 20348.5702.261208.
func ImageDate(image string) time.Time {
	_, release := SplitImage(image)
	last := strings.LastIndex(release, ".")
	date, err := time.Parse("060102", release[last+1:])
	if err != nil && last >= 0 {
		date, _ = time.Parse("200601.02", release[:last])
	}
	return date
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
