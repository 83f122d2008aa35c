package rotate

import (
	"context"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// specOf returns the pool that a step creates. In a plan of the first release, that lacks settings which the pool it replaces still has.
func (x *executor) specOf(ctx context.Context, s step) (pool.Pool, error) {
	planned := x.record().Plan
	name, replaces := planned.SourceOf(s.index)
	if !x.record().FromFormat1 || !replaces {
		return *s.Spec, nil
	}
	source, err := x.observePool(name)(ctx)
	return planned.Format1Spec(s.index, source.Pool), err
}
