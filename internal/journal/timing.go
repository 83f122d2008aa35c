package journal

import (
	"time"

	"github.com/aksrotate/aksrotate/internal/plan"
)

// Totals add up all the processes that have worked on a run.
type Totals struct {
	// Duration leaves out the time for which the run was stopped.
	Duration time.Duration `json:"durationNanoseconds"`
}

// RecordOperation records how long Azure took for an operation.
func (j *Journal) RecordOperation(operation plan.Operation, took time.Duration) {
	j.update(func(r *Record) { r.History = r.History.With(operation, took) })
}

// RecordOverlap records whether Azure let operations on several pools run at once.
func (j *Journal) RecordOverlap(allowed bool) {
	j.update(func(r *Record) { r.History.NoOverlap = !allowed })
}
