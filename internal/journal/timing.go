package journal

import (
	"time"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Totals add up all the processes that have worked on a run.
type Totals struct {
	// Duration leaves out the time for which the run was stopped.
	Duration  time.Duration `json:"durationNanoseconds"`
	PodsMoved int           `json:"podsMoved,omitempty"`
	// ToMove has, for each pool with a drain under way, how many pods that began with.
	ToMove map[string]int `json:"toMove,omitempty"`

	// Downtime is measured up to MeasuredUntil, when the workloads in StillDown were down.
	Downtime      map[workload.Key]time.Duration `json:"downtimeNanoseconds,omitempty"`
	MeasuredUntil time.Time                      `json:"measuredUntil,omitzero"`
	StillDown     []workload.Key                 `json:"stillDown,omitempty"`
}

// ExpectMoves records how many pods a pool's drain begins with. A process that is killed
// takes its count with it, so those that have left since the last call count as moved.
func (j *Journal) ExpectMoves(name string, pods int) {
	j.update(func(r *Record) {
		r.Totals.PodsMoved += max(0, r.Totals.ToMove[name]-pods)
		r.Totals.ToMove = cloneMap(r.Totals.ToMove)
		r.Totals.ToMove[name] = pods
	})
}

// RecordMoves records that a drain of some pools has ended, and how many pods it moved.
func (j *Journal) RecordMoves(moved int, pools []string) {
	j.update(func(r *Record) {
		r.Totals.PodsMoved += moved
		r.Totals.ToMove = cloneMap(r.Totals.ToMove)
		for _, name := range pools {
			delete(r.Totals.ToMove, name)
		}
	})
}

// RecordDowntime adds what has been measured since the last call.
func (j *Journal) RecordDowntime(more map[workload.Key]time.Duration, stillDown []workload.Key) {
	j.update(func(r *Record) {
		r.Totals.Downtime = cloneMap(r.Totals.Downtime)
		for key, downtime := range more {
			r.Totals.Downtime[key] += downtime
		}
		r.Totals.MeasuredUntil, r.Totals.StillDown = j.clock.Now().UTC(), stillDown
	})
}

// RecordOperation records how long Azure took for an operation.
func (j *Journal) RecordOperation(operation plan.Operation, took time.Duration) {
	j.update(func(r *Record) { r.History = r.History.With(operation, took) })
}

// RecordOverlap records whether Azure let operations on several pools run at once.
func (j *Journal) RecordOverlap(allowed bool) {
	j.update(func(r *Record) { r.History.NoOverlap = !allowed })
}
