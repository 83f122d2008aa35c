package arm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

const clustersPerPage = 25

// OtherCluster is a further cluster in the subscription. It has no nodes, and can only be listed
// and asked for its pools' upgrade profiles.
type OtherCluster struct {
	Name string
	// Group and Location are those of the main cluster by default.
	Group, Location string
	// Cluster and Pools are as in Options.
	Cluster string
	Pools   []Pool
	// Forbidden refuses every request about it, although it is listed.
	Forbidden bool
}

type otherCluster struct {
	OtherCluster
	id    string
	state *Server // never started
}

// AddCluster adds a cluster to the subscription.
func (s *Server) AddCluster(ctx context.Context, other OtherCluster) error {
	other.Group, other.Location = cmp.Or(other.Group, ResourceGroup), cmp.Or(other.Location, Location)
	options := Options{Cluster: other.Cluster, Pools: other.Pools, Access: s.access}
	state := newState(options)
	state.ctx = s.ctx
	if err := state.seed(ctx, options); err != nil {
		return fmt.Errorf("add cluster %s: %w", other.Name, err)
	}
	id := SubscriptionScope + "/resourcegroups/" + other.Group + "/providers/" + aksProvider + "/managedClusters/" + other.Name
	state.cluster.document.merge(Document{"id": id, "name": other.Name, "location": other.Location})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.others = append(s.others, &otherCluster{other, id, state})
	return nil
}

func (s *Server) otherClusterAt(path string) *otherCluster {
	if i := slices.IndexFunc(s.others, func(other *otherCluster) bool { return within(path, other.id) }); i >= 0 {
		return s.others[i]
	}
	return nil
}

func (s *Server) listClusters(c *call) (reply, error) {
	scope, states := SubscriptionScope, map[string]*Server{}
	if group := segmentAfter(c.Path, "resourceGroups"); group != "" {
		scope += "/resourceGroups/" + group
	}
	if s.cluster != nil {
		states[ClusterID] = s
	}
	for _, other := range s.others {
		states[other.id] = other.state
	}
	var ids []Document
	for id := range states {
		if within(id, scope) {
			ids = append(ids, Document{"id": id})
		}
	}
	if len(ids) == 0 && !within(ResourceGroupID, scope) {
		return reply{}, groupNotFound(c.Path)
	}
	// Only the clusters on this page are worth the cost of showing.
	items, nextLink := s.pageOf(c, ids, clustersPerPage)
	for i, item := range items {
		items[i] = states[item.Text("id")].showCluster(c.APIVersion)
	}
	return pageReply(items, nextLink)
}
