package cluster

import (
	"slices"
)

// OwnWrite is the API server's answer to a dry run of one of a run's own writes.
type OwnWrite struct {
	Purpose               WritePurpose
	Kind, Namespace, Name string
	Admission
}

// WritePurpose says what a run writes.
type WritePurpose string

// The purposes.
const (
	Taint   WritePurpose = "taint"
	Cordon  WritePurpose = "cordon"
	Journal WritePurpose = "journal"
	Lease   WritePurpose = "lock"
)

// RefusesTaint reports whether a policy keeps a run from tainting nodes.
func (s *Snapshot) RefusesTaint() bool {
	return slices.ContainsFunc(s.OwnWrites, func(w OwnWrite) bool { return w.Purpose == Taint && w.Result == AdmissionRefused })
}
