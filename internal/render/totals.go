package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Totals sums up a whole run, across resumes.
type Totals struct {
	// Seconds leaves out the time for which the run was stopped.
	Seconds   int        `json:"seconds"`
	PodsMoved int        `json:"podsMoved"`
	Down      []Downtime `json:"down"`
}

// Downtime is how long a workload has had no Ready pod.
type Downtime struct {
	Workload string  `json:"workload"`
	Kind     string  `json:"kind"`
	Seconds  float64 `json:"seconds"`
}

func newTotals(t journal.Totals) *Totals {
	return &Totals{
		Seconds: wholeSeconds(t.Duration), PodsMoved: t.PodsMoved,
		Down: convert(slices.SortedFunc(maps.Keys(t.Downtime), workload.Key.Compare), func(key workload.Key) Downtime {
			return Downtime{Workload: nameOf(key), Kind: key.Kind, Seconds: math.Ceil(t.Downtime[key].Seconds()*10) / 10}
		}),
	}
}

func (d Downtime) describe() string {
	return fmt.Sprintf("%s (%s)", d.Workload, words.Duration(time.Duration(d.Seconds*float64(time.Second))))
}
