package rotate

import "context"

// recordHiddenSettings completes a plan of the first release, while the pools that it replaces still exist.
func (x *executor) recordHiddenSettings(ctx context.Context) error {
	if !x.record().FromFormat1 {
		return nil
	}
	_, pools, err := x.reads.Cluster(ctx)
	if err == nil {
		x.journal.RecordHiddenSettings(pools)
	}
	return err
}
