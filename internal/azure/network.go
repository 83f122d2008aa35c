package azure

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

const networkAPIVersion = "2024-05-01"

// EgressAddresses returns the public addresses and ranges from which the cluster's traffic
// leaves, sorted. It is empty when AKS names none, as with a Basic load balancer.
func (c *Client) EgressAddresses(ctx context.Context, of cluster.Cluster) ([]string, error) {
	var addresses []string
	for _, id := range of.Network.OutboundIPs {
		action := "read egress address " + path.Base(id)
		if !isResourceID(id, "Microsoft.Network/publicIPAddresses") && !isResourceID(id, "Microsoft.Network/publicIPPrefixes") {
			return nil, refused(action, "%q is not the id of a public address or prefix", id)
		}
		reply, err := get[struct {
			Properties struct{ IPAddress, IPPrefix string }
		}](optional(ctx), c, action, c.url(id, networkAPIVersion))
		if err != nil {
			return nil, err
		}
		if address := cmp.Or(reply.Properties.IPAddress, reply.Properties.IPPrefix); address != "" {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return addresses, nil
}

// subnets returns those that it could read, and the first failure.
func (c *Client) subnets(ctx context.Context, ids []string) (map[string]cluster.Subnet, error) {
	subnets, tried := map[string]cluster.Subnet{}, map[string]bool{"": true}
	var failure error
	for _, id := range ids {
		key := strings.ToLower(id)
		if tried[key] {
			continue
		}
		tried[key] = true
		subnet, err := c.subnet(ctx, id)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		subnets[key] = subnet
	}
	return subnets, failure
}

func (c *Client) subnet(ctx context.Context, id string) (cluster.Subnet, error) {
	action := "read subnet " + path.Base(id)
	if !isResourceID(id, "Microsoft.Network/virtualNetworks/subnets") {
		return cluster.Subnet{}, refused(action, "%q is not the id of a subnet", id)
	}
	reply, err := get[struct {
		Properties struct {
			AddressPrefix    string
			AddressPrefixes  []string
			IPConfigurations []struct{}
		}
	}](ctx, c, action, c.url(id, networkAPIVersion))
	p := reply.Properties
	return cluster.Subnet{Ranges: ipv4Ranges(append(p.AddressPrefixes, p.AddressPrefix)), Used: len(p.IPConfigurations)}, err
}
