package azure

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aksrotate/aksrotate/internal/pool"
)

const (
	// SDKAPIVersion is the version of the models that the property table is checked against.
	SDKAPIVersion = "2025-10-01"
	// StableAPIVersion is the version at which clusters are read, to see settings that the SDK's lacks.
	StableAPIVersion = "2026-09-01"
	// PreviewAPIVersion is the version at which pools are read, as only a preview shows all their settings.
	PreviewAPIVersion = "2026-08-02-preview"
)

var (
	apiVersionPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-[a-z]+)?$`)
	previewPattern    = regexp.MustCompile(`\d{4}-\d\d-\d\d-preview`)
	// refusalPattern finds a refused API version, for which there is no single code.
	refusalPattern = regexp.MustCompile(`(?i)api[- ]?version|NoRegisteredProviderFound|InvalidResourceType`)
)

// apiVersions remembers which versions Azure has refused. A cloud can lag behind, and previews are withdrawn in time.
type apiVersions struct {
	// given is --api-version, which replaces all but the SDK's and has no fallback.
	given string

	mu      sync.Mutex
	preview string
	// refused has Azure's error code by version.
	refused map[string]string
}

// of returns the version to use for a generation of the API, or for the one before if that was refused.
func (v *apiVersions) of(api pool.API) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	served := func(version string) bool { _, refused := v.refused[version]; return !refused }
	switch {
	case api == pool.SDKAPI:
		return SDKAPIVersion
	case v.given != "":
		return v.given
	case api == pool.PreviewAPI && served(v.preview):
		return v.preview
	case served(StableAPIVersion):
		return StableAPIVersion
	default:
		return SDKAPIVersion
	}
}

// recordRefusal reports whether an error refuses a version for which there is a fallback.
func (v *apiVersions) recordRefusal(version string, err error) bool {
	e, failed := errors.AsType[*Error](err)
	if !failed || v.given != "" || version == SDKAPIVersion || e.Status == 0 ||
		e.Class != Refused && e.Class != NotFound || !refusalPattern.MatchString(e.Code+" "+e.Message) {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.refused[version] = e.Code
	// ARM's refusal lists the versions that it serves, which may include a later preview.
	if version == PreviewAPIVersion {
		v.preview = slices.Max(append(previewPattern.FindAllString(e.body, -1), v.preview))
	}
	return true
}

// whyNoPreview is empty while pools are read at a preview version.
func (v *apiVersions) whyNoPreview() string {
	version := v.of(pool.PreviewAPI)
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case strings.HasSuffix(version, "preview"):
		return ""
	case v.given != "":
		return fmt.Sprintf("--api-version %s is not a preview", v.given)
	case version == SDKAPIVersion:
		return fmt.Sprintf("Azure refused API versions %s and %s (%s)", v.preview, StableAPIVersion, v.refused[v.preview])
	default:
		return fmt.Sprintf("Azure refused API version %s (%s)", v.preview, v.refused[v.preview])
	}
}

// atVersion reads at a generation of the API, or at the newest before it that Azure serves.
func atVersion[T any](c *Client, api pool.API, readAt func(version string) (T, error)) (T, error) {
	for {
		version := c.apiVersions.of(api)
		if result, err := readAt(version); !c.apiVersions.recordRefusal(version, err) {
			return result, err
		}
	}
}

// forWrite returns the oldest served version that has a generation's settings, or else the newest.
func (v *apiVersions) forWrite(api pool.API) string {
	if version := v.of(api); api != pool.StableAPI || version != SDKAPIVersion {
		return version
	}
	return v.of(pool.PreviewAPI)
}
