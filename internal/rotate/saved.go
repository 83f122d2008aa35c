package rotate

import (
	"context"
	"errors"
	"fmt"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/words"
	"github.com/aksrotate/aksrotate/internal/workload"
)

// SavedPlanVersion is the format of SavedPlan that this release writes.
const SavedPlanVersion = 2

// SavedPlan is a reviewed plan, to be run later.
type SavedPlan struct {
	Version  int               `json:"version"`
	Cluster  cluster.ID        `json:"cluster"`
	Settings settings.Settings `json:"settings"`
	Plan     *plan.Plan        `json:"plan"`
	// Promises is what the reviewer saw about each workload.
	Promises workload.Promises `json:"promises,omitempty"`
	// Format1Down is all that format 1 kept of those.
	Format1Down []workload.Key `json:"down,omitempty"`
}

// Saved returns the proposal for --plan, or nil for a command that has no such flag.
func (p *Proposal) Saved() *SavedPlan {
	if p.Plan.Request.Command != plan.Rotate {
		return nil
	}
	return &SavedPlan{Version: SavedPlanVersion, Cluster: p.cluster, Settings: p.Settings, Plan: p.Plan, Promises: p.promises()}
}

// Validate refuses a saved plan that is damaged or from a newer release.
func (s *SavedPlan) Validate() error {
	switch {
	case s.Version > SavedPlanVersion:
		return fmt.Errorf("it has format %d and this release reads up to %d, so upgrade aksrotate", s.Version, SavedPlanVersion)
	case s.Version < 1 || s.Plan == nil || s.Plan.Request.Command != plan.Rotate || s.Cluster.Name == "" || s.Settings.Validate() != nil:
		return errors.New("its savedPlan is damaged")
	default:
		return s.Plan.Validate()
	}
}

// ErrStalePlan refuses a saved plan that does not describe the cluster.
var ErrStalePlan = errors.New("the saved plan does not apply")

// ProposeSaved plans the saved request again, and refuses if that gives anything but the saved
// steps. So the checks are fresh, and a step that was edited in the file is never run.
func (r *Proposer) ProposeSaved(ctx context.Context, saved *SavedPlan) (*Proposal, error) {
	chosen := r.config.Choices.Over(saved.Settings)
	if saved.Version == 1 {
		chosen = chosen.WithoutSurge()
	}
	proposal, err := r.propose(ctx, saved.Plan.Request, chosen)
	switch {
	case r.cluster.ID.Name != "" && !r.cluster.ID.Is(saved.Cluster.String()):
		return nil, fmt.Errorf("%w: it was made for %s", ErrStalePlan, saved.Cluster)
	case err != nil || proposal.Plan.Empty():
		return proposal, err
	}
	proposal.Report = proposal.Report.WithOverrides(r.config.Choices.Overrides(saved.Settings), proposal.Settings.Allow)
	if proposal.Resumes {
		return proposal, nil
	}
	outdated := saved.Plan.Outdated
	if saved.Version == 1 {
		outdated = saved.Plan.OutdatedFormat1
	}
	if difference := outdated(proposal.Plan); difference != "" {
		return nil, fmt.Errorf("%w: %s; run aksrotate plan again", ErrStalePlan, difference)
	}
	reviewed := saved.Promises
	if proposal.fromFormat1 = saved.Version == 1; proposal.fromFormat1 {
		reviewed = journal.Format1Promises(saved.Format1Down)
	}
	for _, forecast := range proposal.Report.Forecasts {
		key := forecast.Key
		// Format 1 does not say which outages last until a later step.
		worse := forecast.Down && !reviewed[key].Down || forecast.Pending && !reviewed[key].Pending && !proposal.fromFormat1
		if worse && !proposal.Settings.Allow.Accepts(workload.FindingDowntime, key.Namespace, key.Name) && !proposal.Report.Blocked() {
			return nil, fmt.Errorf("%w: %s would now be down; run aksrotate plan again, or add --allow %s",
				ErrStalePlan, key, words.ForShell(workload.FindingDowntime+"="+key.Namespace+"/"+key.Name))
		}
	}
	proposal.reviewed = reviewed
	return proposal, nil
}
