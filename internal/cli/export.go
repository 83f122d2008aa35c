package cli

import (
	"github.com/spf13/cobra"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

func (a *app) newExport() *cobra.Command {
	var target azureOptions
	command := &cobra.Command{
		Use:     "export",
		Short:   "Write the cluster's pools as a pools file",
		Long:    "Export prints the file that plan -f and rotate -f read: YAML, or JSON with\n-o json.",
		Example: "  aksrotate export > pools.yaml\n  aksrotate export -o table",
		RunE: func(command *cobra.Command, _ []string) error {
			client, _, err := a.connectAzure(&target, cluster.ID{})
			if err != nil {
				return err
			}
			a.start(command)
			_, pools, err := client.Cluster(command.Context())
			if err != nil {
				return err
			}
			a.document = nil
			return a.terminal.Export(poolspec.Export(pools))
		},
	}
	target.addFlags(command)
	return command
}
