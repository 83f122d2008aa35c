package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

const (
	locksPath             = "/providers/Microsoft.Authorization/locks"
	locksAPIVersion       = "2016-09-01"
	permissionsAPIVersion = "2022-04-01"
)

func (c *Client) permissions(ctx context.Context) ([]cluster.Permission, error) {
	return readNonEmptyList[cluster.Permission](ctx, c, "list its own permissions",
		c.url(c.id.String()+"/providers/Microsoft.Authorization/permissions", permissionsAPIVersion))
}

type lockResource struct {
	ID, Name   string
	Properties struct{ Level string }
}

// locks returns the locks that could stop a run. The subscription's list has them all; an
// identity that may not read it gets those of the two resource groups.
func (c *Client) locks(ctx context.Context, nodeGroup string) ([]cluster.Lock, error) {
	list := func(where, scope string) ([]lockResource, error) {
		return readList[lockResource](ctx, c, "list the locks of "+where, c.url(scope+locksPath, locksAPIVersion))
	}
	all, err := list("the subscription", c.subscriptionPath())
	if isForbidden(err) {
		own, ownErr := list("resource group "+c.id.ResourceGroup, c.groupPath(c.id.ResourceGroup))
		nodes, nodesErr := list("resource group "+nodeGroup, c.groupPath(nodeGroup))
		all, err = slices.Concat(own, nodes), cmp.Or(ownErr, nodesErr)
	}
	var locks []cluster.Lock
	for _, found := range all {
		id, parseErr := arm.ParseResourceID(found.ID)
		if parseErr != nil || id.Parent == nil {
			err = cmp.Or(err, error(refused("list locks", "%q is not the id of a lock", found.ID)))
			continue
		}
		scope := id.Parent.String()
		applies := within(c.id.String(), scope) || within(scope, c.id.String()) || within(scope, c.groupPath(nodeGroup))
		if lock := (cluster.Lock{ID: found.ID, Name: found.Name, Level: found.Properties.Level}); applies && !slices.Contains(locks, lock) {
			locks = append(locks, lock)
		}
	}
	return locks, err
}

// within reports whether a resource id is the scope or lies below it.
func within(id, scope string) bool {
	return strings.HasPrefix(strings.ToLower(id)+"/", strings.ToLower(scope)+"/")
}
