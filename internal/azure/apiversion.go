package azure

import (
	"errors"
	"fmt"
	"regexp"
)

// readVersion is the API version at which the cluster and its pools are read.
func (c *Client) readVersion() string {
	if c.newerRefused.Load() != nil {
		return SDKAPIVersion
	}
	return c.newerVersion
}

// versionPattern finds a refused API version, for which there is no single code.
var versionPattern = regexp.MustCompile(`(?i)api[- ]?version|NoRegisteredProviderFound|InvalidResourceType`)

// atNewestVersion reads at the newer API version. A region or cloud that does not have it
// yet is read at the SDK's from then on.
func atNewestVersion[T any](c *Client, readAt func(version string) (T, error)) (T, error) {
	version := c.readVersion()
	result, err := readAt(version)
	e, failed := errors.AsType[*Error](err)
	if !failed || c.versionGiven || version == SDKAPIVersion ||
		(e.Class != Refused && e.Class != NotFound) || !versionPattern.MatchString(e.Code+" "+e.Message) {
		return result, err
	}
	if result, err = readAt(SDKAPIVersion); err == nil {
		c.newerRefused.Store(new(fmt.Sprintf("Azure refused API version %s (%s)", version, e.Code)))
	}
	return result, err
}
