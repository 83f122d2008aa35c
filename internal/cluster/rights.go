package cluster

import "slices"

// Right is one Kubernetes permission.
type Right struct {
	Verb string
	// Resource is the plural, with any subresource, as in pods/eviction.
	Resource string
	// Namespace is empty for a right in every namespace.
	Namespace string
	Use       RightUse
}

// RightUse says when a right is needed.
type RightUse int

// The uses of a right.
const (
	// Always rights are needed by every run.
	Always RightUse = iota
	// ToDrain rights are needed only by a run that moves pods or removes its taints.
	ToDrain
	// Optional rights turn on a feature, which falls back or reports unknown without them.
	Optional
)

// String is as in "create leases in kube-system".
func (r Right) String() string {
	text := r.Verb + " " + r.Resource
	if r.Namespace != "" {
		text += " in " + r.Namespace
	}
	return text
}

// Denies reports whether the caller is known to lack a right.
func (s *Snapshot) Denies(verb, resource string) bool {
	return slices.ContainsFunc(s.Denied, func(r Right) bool { return r.Verb == verb && r.Resource == resource })
}
