package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// Clusters lists the clusters of the client's resource group, or without one of its subscription. The
// pages hold the pools too. If a later page fails, it returns the clusters so far with the error.
// Progress is told the number of clusters after each page.
func (c *Client) Clusters(ctx context.Context, progress func(clusters int)) ([]*cluster.Listing, error) {
	scope, action := c.subscriptionPath(), "list the clusters of subscription "+c.id.Subscription
	if c.id.ResourceGroup != "" {
		scope, action = c.groupPath(c.id.ResourceGroup), "list the clusters of resource group "+c.id.ResourceGroup
	}
	// Pages may overlap when clusters come and go meanwhile.
	listings := map[string]*cluster.Listing{}
	_, err := atVersion(c, pool.StableAPI, func(version string) ([]struct{}, error) {
		pager := newPager[json.RawMessage](c, action, c.url(scope+"/providers/"+clusterType, version))
		return readPages(ctx, c, action, pager, func(p page[json.RawMessage]) ([]struct{}, *string) {
			for _, body := range p.Value {
				listing := asListing(body)
				listings[strings.ToLower(listing.Cluster.ID.String())] = listing
			}
			progress(len(listings))
			return nil, &p.NextLink
		})
	})
	return slices.SortedFunc(maps.Values(listings), func(a, b *cluster.Listing) int {
		return strings.Compare(a.Cluster.ID.String(), b.Cluster.ID.String())
	}), err
}

// asListing keeps one odd cluster from hiding the others.
func asListing(body json.RawMessage) *cluster.Listing {
	var document managedCluster
	decodeErr := json.Unmarshal(body, &document) // It fills in what it can.
	id, idErr := ParseClusterID(document.ID)
	if idErr != nil {
		id.Name = oneLine(document.ID)
	}
	listing := &cluster.Listing{Cluster: document.asCluster(id)}
	pools, err := parsePools("", document.Properties.AgentPoolProfiles)
	if len(pools) == 0 && !listing.Cluster.Automatic && !listing.Cluster.AutoProvisioning {
		err = cmp.Or(err, errors.New("Azure lists none"))
	}
	if err = cmp.Or(decodeErr, idErr, err); err != nil {
		listing.Unread = withAction("read its pools", err).Error()
		return listing
	}
	listing.Pools = pools
	return listing
}
