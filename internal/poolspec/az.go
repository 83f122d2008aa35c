package poolspec

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/yamlfile"
)

// az aks nodepool show prints a pool's properties beside the resource's own members, with a
// null for each one that is not set. Its letter case is not ARM's, which does not matter here.
const (
	// keyAzType is az's name for the pool's type, since "type" is the resource's.
	keyAzType     = "typePropertiesType"
	keyProperties = "properties"
)

// resourceKeys describe the resource and not the pool.
var resourceKeys = []string{"id", "resourceGroup", "systemData"}

// lookup returns the value of a key of a mapping, in any letter case, or nil.
func lookup(node *yaml.Node, key string) *yaml.Node {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return yamlfile.Resolve(pair[1])
		}
	}
	return nil
}

// isFromAzure reports whether a pool has members that only Azure or az would write.
func isFromAzure(node *yaml.Node) bool {
	return slices.ContainsFunc([]string{"id", "provisioningState", keyAzType, keyProperties}, func(key string) bool {
		return lookup(yamlfile.Resolve(node), key) != nil
	})
}

// azPools returns the pools in the output of az aks nodepool show or list, or of the same GETs with az rest.
func (d *decoder) azPools(root *yaml.Node) (pools []*yaml.Node, found bool) {
	if list := lookup(root, "value"); list != nil {
		root = list
	}
	switch properties := lookup(root, keyProperties); {
	case root.Kind == yaml.SequenceNode:
		return root.Content, slices.ContainsFunc(root.Content, isFromAzure)
	case lookup(root, "agentPoolProfiles") != nil, properties != nil && lookup(properties, "agentPoolProfiles") != nil:
		d.Fail(root, "this is a whole cluster: give the output of az aks nodepool list, or of aksrotate export")
		return nil, true
	default:
		return []*yaml.Node{root}, lookup(root, keyPools) == nil && isFromAzure(root)
	}
}

// writableMembers rewrites a pool from Azure as an entry of a pools file.
func (d *decoder) writableMembers(node *yaml.Node) *yaml.Node {
	entry := *node
	entry.Content = nil
	for _, f := range d.Fields(node, true) {
		is := func(key string) bool { return strings.EqualFold(f.Key.Value, key) }
		switch {
		case slices.ContainsFunc(resourceKeys, is), is(pool.Type) && strings.Contains(f.Value.Value, "/"):
		case is(keyProperties) && f.Value.Kind == yaml.MappingNode:
			entry.Content = append(entry.Content, f.Value.Content...)
		case is(keyAzType):
			key := *f.Key
			key.Value = pool.Type
			entry.Content = append(entry.Content, &key, f.Value)
		default:
			entry.Content = append(entry.Content, f.Key, f.Value)
		}
	}
	return d.withoutUnset("", pool.RootSchema(), &entry)
}

// withoutUnset copies a value without the members that are read-only or not set.
func (d *decoder) withoutUnset(path string, s *pool.Schema, node *yaml.Node) *yaml.Node {
	kept := *node
	kept.Content = nil
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			kept.Content = append(kept.Content, d.withoutUnset(path, orUnknown(s.Element), yamlfile.Resolve(item)))
		}
	}
	if node.Kind != yaml.MappingNode {
		return &kept
	}
	for _, f := range d.Fields(node, s.Kind == pool.KindObject) {
		name, member := s.Member(f.Key.Value)
		memberPath := strings.TrimPrefix(path+"."+name, ".")
		value := d.withoutUnset(memberPath, orUnknown(member), f.Value)
		switch {
		case pool.IsReadOnly(memberPath), yamlfile.IsNull(value):
		case s.Kind != pool.KindMap && value.Kind == yaml.ScalarNode && value.Value == "":
		case value.Kind == yaml.MappingNode && len(value.Content) == 0 && orUnknown(member).Kind != pool.KindMap:
		// A newer or older az has switches that this release does not. One that is off asks for nothing.
		case member == nil && value.ShortTag() == "!!bool" && strings.EqualFold(value.Value, "false") && nearestMember(s, name) == "":
		default:
			kept.Content = append(kept.Content, f.Key, value)
		}
	}
	return &kept
}
