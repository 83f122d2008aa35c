package cluster

import "k8s.io/apimachinery/pkg/util/version"

// MinorVersion is 33 for Kubernetes 1.33.4, or 0 when the text is no version.
func MinorVersion(text string) int {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return 0
	}
	return int(parsed.Minor())
}
