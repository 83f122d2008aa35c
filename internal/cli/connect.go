package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/azure"
	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/rotate"
)

// azureOptions name a cluster and say how to reach Azure.
type azureOptions struct {
	subscription, resourceGroup, clusterName, clusterID string
	cloud, armEndpoint, caBundle, apiVersion            string
}

func (o *azureOptions) addFlags(command *cobra.Command) {
	addSettings(command.Flags(), groupTarget, func(flags *pflag.FlagSet) {
		flags.StringVar(&o.subscription, "subscription", "", "subscription `ID` or name (default az's)")
		flags.StringVarP(&o.resourceGroup, "resource-group", "g", "", "`NAME` of the resource group (default az's)")
		flags.StringVar(&o.clusterName, "cluster-name", "", "`NAME` of the cluster")
		flags.StringVar(&o.clusterID, "cluster-id", "", "resource `ID` of the cluster, in place of the three above")
	})
	addSettings(command.Flags(), groupConnection, func(flags *pflag.FlagSet) {
		flags.StringVar(&o.cloud, "cloud", "", "`NAME` of the cloud: AzureCloud, AzureUSGovernment, AzureChinaCloud (default az's)")
		flags.StringVar(&o.armEndpoint, "arm-endpoint", "", "`URL` of Resource Manager in any other cloud")
		flags.StringVar(&o.caBundle, "ca-bundle", "", "PEM `FILE` of certificates to trust beside the system's")
		flags.StringVar(&o.apiVersion, "api-version", "", "newer API `VERSION` at which to read pools")
	})
}

// givenTarget returns the parts of the target that the user's settings give. Between --cluster-id
// and a single part, the one from the stronger source wins.
func (a *app) givenTarget(o *azureOptions) (cluster.ID, error) {
	id := cluster.ID{Subscription: o.subscription, ResourceGroup: o.resourceGroup, Name: o.clusterName}
	if o.clusterID == "" {
		return id, nil
	}
	whole, err := azure.ParseClusterID(o.clusterID)
	if err != nil {
		return cluster.ID{}, err
	}
	for _, part := range []struct {
		flag   string
		value  *string
		fromID string
	}{
		{"subscription", &id.Subscription, whole.Subscription},
		{"resource-group", &id.ResourceGroup, whole.ResourceGroup},
		{"cluster-name", &id.Name, whole.Name},
	} {
		switch {
		case a.sources[part.flag] < a.sources["cluster-id"]:
			*part.value = part.fromID
		case a.sources[part.flag] == a.sources["cluster-id"] && !strings.EqualFold(*part.value, part.fromID):
			return cluster.ID{}, fmt.Errorf("--cluster-id and --%s disagree: give one or the other", part.flag)
		}
	}
	return id, nil
}

// connectAzure resolves the target and builds its client, without using the network.
// The fallback is the cluster that an input file names, if it names one.
func (a *app) connectAzure(o *azureOptions, fallback cluster.ID) (*azure.Client, cluster.ID, error) {
	id, err := a.givenTarget(o)
	if err != nil {
		return nil, id, err
	}
	home, _ := os.UserHomeDir()
	defaults, err := azure.ReadDefaults(os.Getenv, home)
	if err != nil {
		a.terminal.Warn(fmt.Errorf("az's defaults are not used: %w", err))
	}
	id = cluster.ID{
		Subscription:  cmp.Or(id.Subscription, fallback.Subscription, os.Getenv("AZURE_SUBSCRIPTION_ID"), defaults.Subscription),
		ResourceGroup: cmp.Or(id.ResourceGroup, fallback.ResourceGroup, defaults.ResourceGroup),
		Name:          cmp.Or(id.Name, fallback.Name),
	}
	switch {
	case id.Name == "" || id.ResourceGroup == "":
		return nil, id, errors.New("name the cluster with --resource-group and --cluster-name, or with --cluster-id")
	case id.Subscription == "":
		return nil, id, errors.New("no subscription is known: run az login, or give --subscription")
	}
	options := azure.Options{
		Cloud: cmp.Or(o.cloud, defaults.Cloud), Endpoint: o.armEndpoint, APIVersion: o.apiVersion,
		UserAgent: userAgent(), Log: a.logger(),
		Waiting: func(reason string) {
			a.terminal.Report(rotate.Event{Type: rotate.Progress, Message: "Waiting for Azure", Waiting: []string{reason}})
		},
	}
	if id.Subscription, options.Tenant, err = defaults.Resolve(id.Subscription); err != nil {
		return nil, id, err
	}
	if o.caBundle != "" {
		if options.CABundle, err = a.readText(o.caBundle, 16*mebibyte); err != nil {
			return nil, id, fmt.Errorf("--ca-bundle: %w", err)
		}
	}
	options.Cluster = id
	client, err := azure.Connect(options)
	return client, id, err
}
