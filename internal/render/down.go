package render

import (
	"time"

	"github.com/fatih/color"

	"github.com/aksrotate/aksrotate/internal/drain"
)

// Down is a workload of the run that has no Ready pod.
type Down struct {
	// Workload is NAMESPACE/NAME.
	Workload string    `json:"workload"`
	Kind     string    `json:"kind"`
	Since    time.Time `json:"since,omitzero"`
	Cause    string    `json:"cause"`
	// Fix is the command to type.
	Fix string `json:"fix"`
}

func newDown(d drain.Down) Down {
	return Down{
		Workload: nameOf(d.Workload), Kind: d.Workload.Kind,
		Since: d.Since.UTC().Truncate(time.Second), Cause: d.Cause, Fix: d.Fix,
	}
}

func (d Down) text() string {
	text := d.Kind + " " + d.Workload
	if !d.Since.IsZero() {
		text += ", since " + d.Since.Format(time.RFC3339)
	}
	return clean(text + ": " + d.Cause)
}

// down comes before anything else that a stop or status says.
func (p *page) down(d *Document) {
	for _, down := range d.Down {
		advice := "\nType:"
		if d.Status == Running {
			advice = "\nThe run is waiting for it. To act yourself, stop the run and type:"
		}
		p.item("Down: ", down.text()+advice+"\n  "+down.Fix, color.FgRed)
		p.gap()
	}
}
