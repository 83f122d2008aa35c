package lifecycle

import (
	"regexp"
	"time"
)

// Series is a family of VM sizes that Azure retires.
type Series struct {
	Name string
	// Retires is the day on which Azure deallocates the machines.
	Retires time.Time
	// NoMoreQuota is set when Azure refuses to raise the series' quota.
	NoMoreQuota bool

	sizes           *regexp.Regexp
	publicCloudOnly bool
}

var (
	// constrainedVCPUs is the -4 of Standard_E16-4s_v3, which belongs to the series of Standard_E16s_v3.
	constrainedVCPUs = regexp.MustCompile(`-\d+`)
	sovereignRegion  = regexp.MustCompile(`(?i)^(china|us ?(gov|dod|nat|sec))`)
)

// SeriesOf returns the series of a VM size, if that is retiring or retired in a region.
func SeriesOf(size, location string) (series Series, retiring bool) {
	size = constrainedVCPUs.ReplaceAllString(size, "")
	for _, series := range retiringSeries {
		if series.sizes.MatchString(size) && (!series.publicCloudOnly || !sovereignRegion.MatchString(location)) {
			return series, true
		}
	}
	return Series{}, false
}
