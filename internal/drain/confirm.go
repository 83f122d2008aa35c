package drain

import "context"

// Confirm reads the cluster afresh and returns nil only if the spec's From nodes are safe to delete: they are closed
// to new pods and hold no workload pod or volume, and each workload of the baseline has as many Available pods as
// it had in the plan or the baseline, unless it now wants fewer. Otherwise it returns a [*NotEmptyError].
//
// Exempt are stranded pods, pods that go down with the node or are left terminating by consent, and
// replacements that only the deletion of drained nodes will let be scheduled.
func (d *Drainer) Confirm(ctx context.Context, spec Spec) error {
	var v *view
	err := d.retry(ctx, func() (err error) {
		v, err = d.freshView(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return confirm(d.newStatus(v, newExpectations(1), specs{spec}))
}

func confirm(s *drainStatus) error {
	s.oneOff = true
	if s.compute(); newGuard(s).mayDelete() {
		return nil
	}
	for _, w := range s.workloads {
		for _, pod := range w.leaving {
			s.wait("pod is still on a drained node", nameOf(pod))
		}
	}
	return &NotEmptyError{Waiting: s.result.waiting.lines()}
}

// AwaitWorkloads waits until each workload has as many Available pods as [Drainer.Confirm] asks for.
func (d *Drainer) AwaitWorkloads(ctx context.Context, baseline Baseline) error {
	d.downtime.watch(baseline)
	expect := newExpectations(1)
	return d.until(ctx, d.options.Timeout, func(v *view) (passResult, error) {
		s := d.newStatus(v, expect, specs{{Baseline: baseline}})
		s.compute()
		s.result.done = s.result.outstanding == 0
		return s.result, nil
	})
}
