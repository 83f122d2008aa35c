package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/preflight"
	"github.com/aksrotate/aksrotate/internal/settings"
)

// runOptions are the flags of every command that makes a plan.
type runOptions struct {
	cluster clusterOptions
	// settings has the value of each flag, whether or not it was given.
	settings                      settings.Settings
	yes, dryRun, stopBeforeDelete bool
}

// addPlanFlags adds the flags of a command that only plans.
func (a *app) addPlanFlags(command *cobra.Command, o *runOptions) {
	o.cluster.addFlags(command)
	a.addDetailedExitCode(command, groupRun, "a plan has changes")
	addFlags(command.Flags(), groupRun, o.settings.AddFlags)
	for _, flag := range settings.Flags() {
		if !flag.FlagOnly {
			markAsSetting(command.Flags(), flag.Name)
		}
		if len(flag.Values) > 0 {
			completeWith(command, flag.Name, flag.Values)
		}
	}
	completeWith(command, "allow", preflight.IDs())
	completeWith(command, "fail-on", preflight.IDs())
}

// addRunFlags adds the flags of a command that plans and then runs.
func (a *app) addRunFlags(command *cobra.Command, o *runOptions) {
	addFlags(command.Flags(), groupRun, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
		flags.BoolVar(&o.dryRun, "dry-run", false, "print the plan and stop")
		flags.BoolVar(&o.stopBeforeDelete, "stop-before-delete", false, "pause with exit code 4 before deleting anything")
	})
	a.addPlanFlags(command, o)
}

// choices checks the run settings, and returns those that the user gave.
func (a *app) choices(o *runOptions) (settings.Choices, error) {
	choices, err := settings.Choose(o.settings, a.sources)
	if err != nil {
		return choices, err
	}
	given := choices.Over(settings.Settings{})
	return choices, errors.Join(checkIDs("allow", given.Allow.IDs(), preflight.CheckAllowable), checkIDs("fail-on", given.FailOn, preflight.CheckID))
}

func checkIDs(flag string, ids []string, check func(string) error) error {
	for _, id := range ids {
		if err := check(id); err != nil {
			return fmt.Errorf("--%s %q: %w", flag, id, err)
		}
	}
	return nil
}

// capacityOptions limit the extra nodes of a replacement.
type capacityOptions struct {
	batchSize    string
	moveMaxCount int
}

func (o *capacityOptions) addFlags(command *cobra.Command) {
	addSettings(command.Flags(), groupRun, func(flags *pflag.FlagSet) {
		flags.StringVar(&o.batchSize, "batch-size", "100%", "most extra nodes at a time, as `N` or P%")
		flags.IntVar(&o.moveMaxCount, "move-max-count", 0, "let a new pool autoscale to at most `N` nodes while the old one exists")
	})
}

func (o *capacityOptions) applyTo(request *plan.Request) (err error) {
	if o.moveMaxCount < 0 {
		return errors.New("--move-max-count cannot be negative")
	}
	request.MoveMaxCount = o.moveMaxCount
	request.BatchSize, err = plan.ParseBatchSize(o.batchSize)
	return err
}
