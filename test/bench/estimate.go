package main

import (
	"context"
	"fmt"
	"strings"
	"time"
)

func (b *windowBenches) estimateSmallMoves(ctx context.Context) error {
	if err := b.estimateMoves(ctx, shop, quickStart, ""); err != nil {
		return err
	}
	return b.estimateMoves(ctx, stateless, statelessStart, "--surge-pods always", "")
}

// estimateMoves moves a workload's pool once, and then once more for each set of flags.
func (b *windowBenches) estimateMoves(ctx context.Context, scenario string, start time.Duration, variants ...string) error {
	starting.Lock()
	box, err := prepare(ctx, trial{Scenario: scenario, Start: start, Method: aksrotate})
	starting.Unlock()
	if err != nil {
		return err
	}
	defer box.Stop()
	s := &site{box, b.binary, b.log}
	names, sizes := []string{oldPool, newPool}, []string{oldSize, newSize}
	for i, flags := range append(variants[:1:1], variants...) {
		from, to := i%2, (i+1)%2
		command := fmt.Sprintf("rotate --pool %s --vm-size %s --new-name %s --allow system-pool-identity --yes %s", names[from], sizes[to], names[to], flags)
		run, err := s.aksrotate(ctx, strings.Fields(command), "")
		if err = run.requireDone(err); err != nil {
			return fmt.Errorf("%s: %w", scenario, err)
		}
		if run.Workload, run.How = scenario, "default settings"; flags != "" {
			run.How = "`" + flags + "`"
		}
		if i > 0 {
			b.note(func() { b.estimates = append(b.estimates, run) }, "%s", run)
		}
	}
	return nil
}
