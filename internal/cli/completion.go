package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/render"
)

// completePools offers the cluster's pool names for some flags.
func (a *app) completePools(command *cobra.Command, target *azureOptions, flags ...string) {
	complete := func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 10*time.Second)
		defer cancel()
		var names []string
		for _, p := range a.poolsForCompletion(ctx, command, target) {
			names = append(names, cobra.CompletionWithDesc(p.Name, p.Properties.Text(pool.Mode)+" "+p.VMSize()))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	for _, flag := range flags {
		_ = command.RegisterFlagCompletionFunc(flag, complete)
	}
}

// poolsForCompletion has nowhere to show an error, so it offers nothing instead.
func (a *app) poolsForCompletion(ctx context.Context, command *cobra.Command, target *azureOptions) []pool.Pool {
	if a.loadSettings(command.Root(), command.Flags()) != nil || a.terminal.Configure(render.Options{Format: render.Text, Progress: render.ProgressNone}) != nil {
		return nil
	}
	client, _, err := a.connectAzure(target, cluster.ID{})
	if err != nil {
		return nil
	}
	_, pools, _ := client.Cluster(ctx)
	return pools
}
