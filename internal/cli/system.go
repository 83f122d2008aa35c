package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
)

var errNoPool = errors.New("name the pool with --pool")

type promoteOptions struct {
	run        runOptions
	pool, from string
	deleteOld  bool
}

func (a *app) newPromote() *cobra.Command {
	var o promoteOptions
	command := &cobra.Command{
		Use:   string(plan.Promote),
		Short: "Make a pool a System pool",
		Long: `Promote-system makes a pool System, after checking that Azure would accept it
and that the add-ons can run there. With --from it also demotes another pool and
moves the system pods over, which Azure does not do.`,
		Example: `  aksrotate promote-system --pool sys2
  aksrotate promote-system --pool sys2 --from default --delete-old`,
		RunE: func(command *cobra.Command, _ []string) error {
			request := plan.Request{Command: plan.Promote, Pool: poolName(o.pool), From: poolName(o.from), DeleteOld: o.deleteOld}
			switch {
			case request.Pool == "":
				return errNoPool
			case request.DeleteOld && request.From == "":
				return errors.New("--delete-old needs --from to name the pool to delete")
			}
			return a.execute(command, &o.run, cluster.ID{}, proposing(request))
		},
	}
	addFlags(command.Flags(), groupRequest, func(flags *pflag.FlagSet) {
		flags.StringVarP(&o.pool, "pool", "n", "", "`NAME` of the pool to promote")
		flags.StringVar(&o.from, "from", "", "`NAME` of the pool to demote and take the system pods from")
		flags.BoolVar(&o.deleteOld, "delete-old", false, "also drain and delete that pool")
	})
	a.addRunFlags(command, &o.run)
	a.completePools(command, &o.run.cluster.azure, "pool", "from")
	return command
}

type retireOptions struct {
	run  runOptions
	pool string
}

func (a *app) newRetire() *cobra.Command {
	var o retireOptions
	command := &cobra.Command{
		Use:     string(plan.Retire),
		Short:   "Drain a pool and delete it",
		Long:    "Retire moves a pool's pods onto the other pools and deletes it. It refuses the\nlast System pool.",
		Example: "  aksrotate retire --pool old",
		RunE: func(command *cobra.Command, _ []string) error {
			request := plan.Request{Command: plan.Retire, Pool: poolName(o.pool)}
			if request.Pool == "" {
				return errNoPool
			}
			return a.execute(command, &o.run, cluster.ID{}, proposing(request))
		},
	}
	addFlags(command.Flags(), groupRequest, func(flags *pflag.FlagSet) {
		flags.StringVarP(&o.pool, "pool", "n", "", "`NAME` of the pool to retire")
	})
	a.addRunFlags(command, &o.run)
	a.completePools(command, &o.run.cluster.azure, "pool")
	return command
}
