package plan

import (
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// ControlPlane is the Kubernetes version that stands for the control plane's, whichever that is when the request is planned.
const ControlPlane = "control-plane"

func isControlPlane(edit pool.Edit) bool {
	text, _ := edit.Value.(string)
	return edit.Path == pool.Version && strings.EqualFold(text, ControlPlane)
}

// withControlPlaneVersion resolves [ControlPlane]. A pool that already runs that version keeps its spelling, which may be an alias such as 1.34.
func (p *planner) withControlPlaneVersion(request pool.Request) pool.Request {
	index := slices.IndexFunc(request.Edits, isControlPlane)
	if index < 0 {
		return request
	}
	request.Edits = slices.Clone(request.Edits)
	if live, _ := pool.Find(p.snapshot.Pools, request.Pool); live.Version() == p.snapshot.Cluster.Version {
		request.Edits = slices.Delete(request.Edits, index, index+1)
	} else {
		request.Edits[index].Value = p.snapshot.Cluster.Version
	}
	return request
}

// controlPlaneMovedOn reports whether [ControlPlane] has come to mean a version that the pool lacks, so that the same words ask for more.
func (p *planner) controlPlaneMovedOn(name string) bool {
	live, exists := pool.Find(p.snapshot.Pools, name)
	return exists && live.Version() != p.snapshot.Cluster.Version && slices.ContainsFunc(p.plan.Request.Pools, func(r pool.Request) bool {
		return r.Pool == name && slices.ContainsFunc(r.Edits, isControlPlane)
	})
}
