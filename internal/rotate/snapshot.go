package rotate

import (
	"context"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// Snapshot reads what a plan would, for a command that makes none. Of a stopped cluster it has only Azure's side.
func (r *Proposer) Snapshot(ctx context.Context) (*cluster.Snapshot, error) {
	r.progress("Reading the cluster")
	snapshot, err := r.readAzure(ctx)
	if err != nil {
		return nil, err
	}
	if !snapshot.Cluster.Stopped {
		if err := r.connect(ctx); err != nil {
			return nil, err
		}
	}
	return snapshot, r.complete(ctx, snapshot, nil)
}

// Invalid returns a [RequestError].
func Invalid(err error) error { return RequestError{err} }
