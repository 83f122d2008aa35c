package preflight

import (
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// Fit sums up the findings about capacity, allowed or not.
func (r Report) Fit() plan.Fit {
	fit := plan.Fits
	for _, f := range r.Findings {
		switch {
		case (f.ID == noCapacity || f.ID == workload.FindingPreemption) && f.Severity == Block:
			return plan.DoesNotFit
		case f.ID == tightFit:
			fit = plan.FitsTightly
		}
	}
	return fit
}
