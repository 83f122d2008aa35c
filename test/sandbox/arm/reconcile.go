package arm

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reconcile brings a pool's machines to what its properties say. It starts from whatever is
// there, so a later PUT completes an operation that failed.
func (s *Server) reconcile(ctx context.Context, p *pool, request *Request) error {
	return firstError(
		func() error { return s.step(ctx, func() error { return s.scaleOut(p, request) }) },
		func() error { return s.scaleIn(ctx, p) },
		func() error { return s.roll(ctx, p, request) },
		func() error { return s.locked(func() error { p.provisioned = true; return nil }) },
	)
}

// scaleOut also relabels the nodes, and restarts deallocated machines before it makes new ones.
func (s *Server) scaleOut(p *pool, request *Request) error {
	p.onNodes = p.spec
	if p.spec.ScaleDownMode != "Deallocate" {
		p.machines = p.running()
	}
	missing, _ := p.difference()
	for _, m := range p.machines {
		if m.Deallocated && len(missing) > 0 {
			m.Deallocated, missing = false, missing[1:]
		}
	}
	return s.allocate(p, missing, p.nextZones(len(missing)), request)
}

func (s *Server) scaleIn(ctx context.Context, p *pool) error {
	s.mu.Lock()
	var surplusMachines []*machine
	_, surplus := p.difference()
	for group, count := range surplus {
		surplusMachines = append(surplusMachines, victims(p.runningIn(group), count)...)
	}
	abrupt := p.spec.stopped() || p.spec.Type == virtualMachines && s.behaviour.ManualScaleSkipsDrain
	s.mu.Unlock()

	if !abrupt {
		if err := s.drain(ctx, surplusMachines, metav1.NamespaceAll); err != nil {
			return drainFailure("ScaleVMSSAgentPoolFailed", err)
		}
	}
	return s.step(ctx, func() error {
		for _, m := range surplusMachines {
			m.Deallocated = true
		}
		if p.spec.ScaleDownMode != "Deallocate" {
			p.remove(surplusMachines)
		}
		return nil
	})
}

// rollBatch is one round of AKS's own roll.
type rollBatch struct {
	machines     []*machine
	sizes, zones []string
	surges       bool // replacements come first
	drains       bool
	forces       bool // a drain that times out does not stop it
}

func (s *Server) nextRollBatch(p *pool) rollBatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	sp, running, template := p.spec, p.running(), p.template()
	surge, unavailable := nodesOf(sp.UpgradeSettings.MaxSurge, len(running)), nodesOf(sp.UpgradeSettings.MaxUnavailable, len(running))
	stale := slices.DeleteFunc(running, func(m *machine) bool { return m.template == template })
	batch := rollBatch{machines: stale[:min(max(surge, unavailable, 1), len(stale))], surges: !sp.spot() && unavailable == 0, drains: !sp.spot()}
	for _, m := range batch.machines {
		size := pick(sp.Type == virtualMachines, m.Size, sp.VMSize)
		batch.sizes, batch.zones = append(batch.sizes, size), append(batch.zones, m.Zone)
		batch.forces = batch.forces || !strings.EqualFold(size, m.Size)
	}
	return batch
}

// roll replaces outdated machines. Only PDBs slow it: it never waits for a moved pod.
func (s *Server) roll(ctx context.Context, p *pool, request *Request) error {
	for batch := s.nextRollBatch(p); len(batch.machines) > 0; batch = s.nextRollBatch(p) {
		add := func() error {
			return s.step(ctx, func() error { return s.allocate(p, batch.sizes, batch.zones, request) })
		}
		retire := func() error { return s.retire(ctx, p, batch) }
		if err := firstError(pick(batch.surges, add, retire), pick(batch.surges, retire, add)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) retire(ctx context.Context, p *pool, batch rollBatch) error {
	if batch.drains {
		if err := s.drain(ctx, batch.machines, metav1.NamespaceAll); err != nil && !batch.forces {
			return drainFailure("UpgradeFailed", err)
		}
	}
	return s.step(ctx, func() error { p.remove(batch.machines); return nil })
}
