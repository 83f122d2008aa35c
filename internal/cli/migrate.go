package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
)

type migrateOptions struct {
	run            runOptions
	capacity       capacityOptions
	pool, tempName string
	toScaleSet     bool
}

func (a *app) newMigrate() *cobra.Command {
	var o migrateOptions
	command := &cobra.Command{
		Use:   string(plan.Migrate),
		Short: "Move a cluster off its AvailabilitySet",
		Long: `Migrate-availabilityset has AKS turn the cluster's pool into a VirtualMachines
pool, follows the migration and verifies nodes and workloads. The cluster is
down meanwhile, its egress address may change, and there is no rollback.`,
		Example: `  aksrotate migrate-availabilityset --dry-run
  aksrotate migrate-availabilityset --to-scale-set`,
		RunE: func(command *cobra.Command, _ []string) error { return a.runMigrate(command, &o) },
	}
	addFlags(command.Flags(), groupRequest, func(flags *pflag.FlagSet) {
		flags.BoolVar(&o.toScaleSet, "to-scale-set", false, "then rotate the pool into a scale set of the same name, which Terraform needs")
		flags.StringVarP(&o.pool, "pool", "n", "", "`NAME` of the pool, if a migrated cluster has several of that type")
		flags.StringVar(&o.tempName, "temp-name", "", "`NAME` for the temporary pool")
	})
	a.addRunFlags(command, &o.run)
	o.capacity.addFlags(command)
	a.completePools(command, &o.run.cluster.azure, "pool")
	return command
}

func (a *app) runMigrate(command *cobra.Command, o *migrateOptions) error {
	request := plan.Request{Command: plan.Migrate, Pool: poolName(o.pool), TempName: poolName(o.tempName), ToScaleSet: o.toScaleSet}
	if request.TempName != "" && !request.ToScaleSet {
		return errors.New("--temp-name needs --to-scale-set")
	}
	if err := o.capacity.applyTo(&request); err != nil {
		return err
	}
	return a.execute(command, &o.run, cluster.ID{}, proposing(request))
}
