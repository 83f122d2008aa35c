// Package poolspec turns what a user writes about pools into requests and edits: the pools
// file, the files and values of pool flags, and --set. It also writes the pools file.
package poolspec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/yamlfile"
)

// The keys of a pools file that are not ARM's.
const (
	keyPools    = "pools"
	keySchema   = "$schema"
	keyName     = "name"
	keyNewName  = "newName"
	keyTempName = "tempName"
	// keyNewer holds settings that are sent unchecked, by ARM path, so that elsewhere a misspelt key can be an error.
	keyNewer = "newerProperties"
	// anchorPrefix starts a top-level key that only holds YAML anchors.
	anchorPrefix = "x-"
)

// Limits that no real file comes near. Planning time grows with the square of either.
const (
	maxPools    = 200
	maxSettings = 500
)

// ParseFile reads a pools file, or what az prints about pools, in YAML or JSON. The requests
// are sorted by pool name. The error lists the mistakes, each with its line and column.
func ParseFile(text []byte) ([]pool.Request, error) {
	root, err := yamlfile.Parse(text)
	if err != nil {
		return nil, err
	}
	var d decoder
	var requests []pool.Request
	names := map[string]*yaml.Node{}
	nodes := d.poolNodes(root)
	if len(nodes) > maxPools {
		return nil, fmt.Errorf("the file has %d pools, and the limit is %d", len(nodes), maxPools)
	}
	for _, node := range nodes {
		requests = append(requests, d.request(yamlfile.Resolve(node), names))
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	if len(requests) == 0 {
		return nil, errors.New(`the file has no pools: list them under "pools"`)
	}
	slices.SortFunc(requests, func(a, b pool.Request) int { return strings.Compare(a.Pool, b.Pool) })
	return requests, nil
}

func (d *decoder) poolNodes(root *yaml.Node) []*yaml.Node {
	if nodes, fromAz := d.azPools(root); fromAz {
		return nodes
	}
	if root.Kind != yaml.MappingNode {
		d.Fail(root, `the file must have a "pools" key with a list of pools: aksrotate export writes an example`)
		return nil
	}
	var nodes []*yaml.Node
	for _, f := range d.Fields(root, true) {
		switch key := strings.ToLower(f.Key.Value); {
		case key == keySchema || strings.HasPrefix(key, anchorPrefix):
		case key != keyPools:
			d.Fail(f.Key, "unknown key %q: the top of the file has only %q", f.Key.Value, keyPools)
		case f.Value.Kind == yaml.SequenceNode:
			nodes = f.Value.Content
		case !yamlfile.IsNull(f.Value):
			d.Fail(f.Value, `%s must be a list: start each pool with "- name: NAME"`, keyPools)
		}
	}
	return nodes
}

// request reads one pool. names has the pool names that the file has used so far.
func (d *decoder) request(node *yaml.Node, names map[string]*yaml.Node) pool.Request {
	if node.Kind != yaml.MappingNode {
		d.Fail(node, "a pool must be an object with a name")
		return pool.Request{}
	}
	if isFromAzure(node) {
		node = d.writableMembers(node)
	}
	var request pool.Request
	var properties []yamlfile.Field
	var newer *yaml.Node
	for _, f := range d.Fields(node, true) {
		switch key := f.Key.Value; {
		case strings.EqualFold(key, keyName):
			request.Pool = d.uniqueName(f, names)
		case strings.EqualFold(key, keyNewName):
			request.NewName = d.uniqueName(f, names)
		case strings.EqualFold(key, keyTempName):
			request.TempName = d.name(f)
		case strings.EqualFold(key, keyNewer):
			newer = f.Value
		default:
			properties = append(properties, f)
		}
	}
	if request.Pool == "" {
		d.Fail(node, "the pool has no name")
	}
	request.Edits = d.memberEdits("", pool.RootSchema(), properties)
	if newer != nil && !yamlfile.IsNull(newer) {
		request.Edits = append(request.Edits, d.newerEdits(newer, request)...)
	}
	if err := checkSize(request.Edits); err != nil {
		d.Fail(node, "%v", err)
	}
	// A pool that has been renamed must not come back under its old name.
	request.Add = request.NewName == ""
	request.Edits = sortedByPath(pool.WithFlatScale(request.Edits))
	return withInitialCount(request)
}

// checkSize matters for the settings that are sent unchecked, which can be any number.
func checkSize(edits []pool.Edit) error {
	if max(len(edits), len(pool.Pool{}.With(edits...).Properties.Paths())) > maxSettings {
		return fmt.Errorf("the pool has more than %d settings", maxSettings)
	}
	return nil
}

func (d *decoder) name(f yamlfile.Field) string {
	if yamlfile.IsNull(f.Value) {
		return ""
	}
	name := strings.ToLower(strings.TrimSpace(f.Value.Value))
	if !pool.NamePattern.MatchString(name) {
		d.Fail(f.Value, "%s: %v", f.Key.Value, pool.CheckName(name, false))
	}
	return name
}

func (d *decoder) uniqueName(f yamlfile.Field, names map[string]*yaml.Node) string {
	name := d.name(f)
	if earlier := names[name]; earlier != nil {
		d.Fail(f.Value, "the pool name %q is given twice: see line %d", name, earlier.Line)
	} else if name != "" {
		names[name] = f.Value
	}
	return name
}

func (d *decoder) newerEdits(node *yaml.Node, checked pool.Request) []pool.Edit {
	if node.Kind != yaml.MappingNode {
		d.Fail(node, "%s must be a map of ARM paths to values", keyNewer)
		return nil
	}
	var edits []pool.Edit
	for _, f := range d.Fields(node, true) {
		path := f.Key.Value
		switch {
		case !isPath(path):
			d.Fail(f.Key, "%q is not an ARM path", path)
		case pool.IsReadOnly(path):
			d.Fail(f.Key, "%s is set by Azure and cannot be changed here", path)
		case checked.Names(path):
			d.Fail(f.Key, "%s is given both inside and outside %s", path, keyNewer)
		default:
			edits = append(edits, pool.Edit{Path: path, Value: d.value(f.Value, pool.SchemaAt(path))})
		}
	}
	return edits
}

// withInitialCount leaves the count of an autoscaled pool to the autoscaler, once the pool exists.
func withInitialCount(request pool.Request) pool.Request {
	index := slices.IndexFunc(request.Edits, func(e pool.Edit) bool { return e.Path == pool.Count })
	if index >= 0 && (pool.Pool{}).With(request.Edits...).Autoscaled() {
		request.Initial = []pool.Edit{request.Edits[index]}
		request.Edits = slices.Delete(request.Edits, index, index+1)
	}
	return request
}
