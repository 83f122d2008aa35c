package azure

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

var (
	guidPattern = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	// segmentPattern matches the names of groups and resources. None ends in a dot, so none is "..".
	segmentPattern  = regexp.MustCompile(`^[-\pL\pN_.()]*[-\pL\pN_()]$`)
	poolNamePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)
)

const clusterType = "Microsoft.ContainerService/managedClusters"

// ParseClusterID reads a cluster's resource id, in any letter case.
func ParseClusterID(text string) (cluster.ID, error) {
	parsed, ok := parseResourceID("/"+strings.Trim(strings.TrimSpace(text), "/"), clusterType)
	if !ok {
		return cluster.ID{}, fmt.Errorf("%q is not a cluster id: it looks like %s, and az aks show --query id prints it",
			text, cluster.ID{Subscription: "ID", ResourceGroup: "GROUP", Name: "NAME"})
	}
	id := cluster.ID{Subscription: parsed.SubscriptionID, ResourceGroup: parsed.ResourceGroupName, Name: parsed.Name}
	return id, checkClusterID(id)
}

// parseResourceID accepts only the plain id of a resource of that type in a resource group.
// The SDK's parser also takes empty segments, and resources that extend others.
func parseResourceID(text, resourceType string) (*arm.ResourceID, bool) {
	id, err := arm.ParseResourceID(text)
	if err != nil || !strings.EqualFold(id.ResourceType.String(), resourceType) || id.ResourceGroupName == "" {
		return nil, false
	}
	const groupAndProviderSegments = 6
	return id, strings.Count(text, "/") == groupAndProviderSegments+2*len(id.ResourceType.Types)
}

// isResourceID reports whether text is the id of a resource of that type, and safe to put in a URL.
func isResourceID(text, resourceType string) bool {
	_, ok := parseResourceID(text, resourceType)
	return ok && !slices.ContainsFunc(strings.Split(text, "/")[1:], func(segment string) bool { return !segmentPattern.MatchString(segment) })
}

// checkScope checks the subscription, and the resource group if there is one.
func checkScope(id cluster.ID) error {
	switch {
	case !guidPattern.MatchString(id.Subscription):
		return fmt.Errorf("%q is not a subscription id: az account list shows yours", id.Subscription)
	case id.ResourceGroup != "" && !segmentPattern.MatchString(id.ResourceGroup):
		return fmt.Errorf("%q is not a resource group name", id.ResourceGroup)
	}
	return nil
}

func checkClusterID(id cluster.ID) error {
	switch err := checkScope(id); {
	case err != nil:
		return err
	case id.ResourceGroup == "":
		return fmt.Errorf("%q is not a resource group name", id.ResourceGroup)
	case !segmentPattern.MatchString(id.Name):
		return fmt.Errorf("%q is not a cluster name", id.Name)
	}
	return nil
}

// checkPoolName comes before every call on a pool, so that no name can turn its path into the cluster's.
func checkPoolName(action, name string) error {
	if !poolNamePattern.MatchString(name) {
		return refused(action, "%q is not a pool name", name)
	}
	return nil
}

func (c *Client) poolPath(action, name string) (string, error) {
	return c.id.String() + "/agentPools/" + name, checkPoolName(action, name)
}

func (c *Client) subscriptionPath() string { return "/subscriptions/" + c.id.Subscription }

func (c *Client) groupPath(group string) string {
	return c.subscriptionPath() + "/resourceGroups/" + group
}
