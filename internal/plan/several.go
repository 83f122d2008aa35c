package plan

import (
	"slices"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// forAllPools gives the request of --all-pools to each pool that AKS does not run itself.
func (p *planner) forAllPools(each pool.Request) []pool.Request {
	var requests []pool.Request
	for _, live := range p.snapshot.Pools {
		if p.snapshot.Cluster.Owns(live) {
			p.note("Pool %s is left out: AKS runs it itself.", live.Name)
			continue
		}
		each.Pool = live.Name
		requests = append(requests, each)
	}
	return requests
}

// skipsStopped keeps a stopped pool, which has no nodes to replace, from blocking the rest of --all-pools.
func (p *planner) skipsStopped(live pool.Pool) bool {
	if p.plan.Request.AllPools == nil || !live.Stopped() {
		return false
	}
	p.note("Pool %s is left out: it is stopped. Start it with az aks nodepool start, and repeat this command.", live.Name)
	return true
}

// position is a pool's place in --pools. Other requests have no order of their own.
func (r Request) position(name string) int {
	if !r.InOrder {
		return 0
	}
	return slices.IndexFunc(r.Pools, func(asked pool.Request) bool { return asked.Pool == name })
}
