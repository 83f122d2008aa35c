package terraform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	tfjson "github.com/hashicorp/terraform-json"
)

// The resource types that this package reads.
const (
	clusterType = "azurerm_kubernetes_cluster"
	poolType    = "azurerm_kubernetes_cluster_node_pool"
	// defaultPool is the block of clusterType that holds the cluster's first pool.
	defaultPool = "default_node_pool"

	azapiType = "azapi_resource"
	// azapiUpdateType merges its body into an object that it neither creates nor deletes.
	azapiUpdateType = "azapi_update_resource"
)

// The ARM types of a cluster and a pool.
const (
	armCluster = "Microsoft.ContainerService/managedClusters"
	armPool    = armCluster + "/agentPools"
)

// resource is the planned change to one resource instance.
type resource struct{ *tfjson.ResourceChange }

func (r resource) isAzapi() bool { return r.Type == azapiType || r.Type == azapiUpdateType }

// hasARMType looks at an azapi resource's type attribute, which is "TYPE@API-VERSION".
func (r resource) hasARMType(want string) bool {
	return slices.ContainsFunc([]any{r.Change.Before, r.Change.After}, func(object any) bool {
		armType, _, _ := strings.Cut(text(member(object, "type")), "@")
		return strings.EqualFold(armType, want)
	})
}

// isCluster reports whether the resource owns a cluster, so that destroying it destroys the cluster.
func (r resource) isCluster() bool {
	return r.Type == clusterType || r.Type == azapiType && r.hasARMType(armCluster)
}

// isPool reports whether the resource owns or updates one pool.
func (r resource) isPool() bool { return r.Type == poolType || r.isAzapi() && r.hasARMType(armPool) }

func (r resource) isClusterUpdate() bool {
	return r.Type == azapiUpdateType && r.hasARMType(armCluster)
}

func (r resource) does(action tfjson.Action) bool { return slices.Contains(r.Change.Actions, action) }

func (r resource) creates() bool { return r.does(tfjson.ActionCreate) }

func (r resource) deletes() bool { return r.does(tfjson.ActionDelete) }

// replaces is also true when the old object is only forgotten, as the new one takes its name.
func (r resource) replaces() bool { return r.creates() && r.Change.Before != nil }

func (r resource) isUnknown(attribute string) bool {
	return member(r.Change.AfterUnknown, attribute) == true
}

// forcedBy says why a resource is replaced when no attribute is the cause.
func (r resource) forcedBy() string {
	return map[tfjson.ActionReason]string{
		tfjson.ActionReasonReplaceBecauseTainted: "tainted",
		tfjson.ActionReasonReplaceByRequest:      "-replace",
		tfjson.ActionReasonReplaceByTriggers:     "replace_triggered_by",
	}[r.ActionReason]
}

// replacePaths lists the attributes that force a replacement, dotted and without list indexes.
// For an azapi body it lists the replace_triggers_refs that changed, if it can tell.
func (r resource) replacePaths() []string {
	var paths []string
	for _, path := range r.Change.ReplacePaths {
		var names []string
		for _, step := range list(path) {
			if name, named := step.(string); named {
				names = append(names, name)
			}
		}
		if dotted := strings.Join(names, "."); r.isAzapi() && dotted == bodyName {
			paths = append(paths, r.changedTriggers()...)
		} else {
			paths = append(paths, dotted)
		}
	}
	return paths
}

// clusterAttribute is the attribute that names the cluster of a resource that is not one itself.
func (r resource) clusterAttribute() string {
	if r.isAzapi() {
		return "parent_id"
	}
	return clusterIDName
}

// clusterID is the cluster that a resource is, or that it belongs to. It is empty when unknown.
func (r resource) clusterID() string {
	if r.isCluster() || r.Change.After == nil || r.isUnknown(r.clusterAttribute()) && member(r.Change.After, "resource_id") == nil {
		return r.oldClusterID()
	}
	return r.clusterIn(r.Change.After)
}

func (r resource) oldClusterID() string { return r.clusterIn(r.Change.Before) }

// clusterIn finds the cluster's id in the resource's attributes before or after the change.
func (r resource) clusterIn(object any) string {
	parent := text(member(object, r.clusterAttribute()))
	switch {
	case r.Type == clusterType:
		return text(member(object, "id"))
	case r.Type == poolType, r.isPool() && parent != "":
		return parent
	}
	if id := azapiID(object); id != nil && r.isPool() {
		return id.Parent.String()
	} else if id != nil {
		return id.String()
	}
	if name := text(member(object, nameName)); parent != "" && name != "" {
		return parent + "/providers/" + armCluster + "/" + name
	}
	return ""
}

// azapiID returns the id of the object that an azapi resource stands for, or nil.
func azapiID(object any) *arm.ResourceID {
	id, _, _ := strings.Cut(cmp.Or(text(member(object, "resource_id")), text(member(object, "id"))), "?")
	parsed, err := arm.ParseResourceID(id)
	if err != nil || parsed.Parent == nil {
		return nil
	}
	return parsed
}

// poolNames returns the name of the resource's pool before and after the change, each "" when there is none.
func (r resource) poolNames() (before, after string) {
	name := func(object any) string {
		if id := azapiID(object); r.isAzapi() && r.isPool() && member(object, nameName) == nil && id != nil {
			return strings.ToLower(id.Name)
		}
		return strings.ToLower(text(member(r.poolPart(object), nameName)))
	}
	return name(r.Change.Before), name(r.Change.After)
}

// poolPart returns the part of the resource's attributes that describes its one pool.
func (r resource) poolPart(object any) any {
	switch {
	case r.Type == clusterType:
		return first(member(object, defaultPool))
	case r.isPool():
		return object
	default:
		return nil
	}
}

// beforeAndAfter returns the attributes of an azurerm resource's pool before and after the change.
func (r resource) beforeAndAfter() (before, after values) {
	return flatten(r.poolPart(r.Change.Before)), flatten(r.poolPart(r.Change.After))
}

// typeInAddress returns the resource type in an address such as module.aks.azapi_resource.this[0].
func typeInAddress(address string) string {
	steps := strings.Split(instanceKey.ReplaceAllString(address, ""), ".")
	return steps[max(0, len(steps)-2)]
}
