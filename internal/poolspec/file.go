// Package poolspec turns what a user writes about pools into requests and edits: the pools
// file, the files and values of pool flags, and --set. It also writes the pools file.
package poolspec

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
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

// ParseFile reads a pools file, in YAML or JSON. The requests are sorted by pool
// name. The error has every mistake in the file, each with its line and column.
func ParseFile(text []byte) ([]pool.Request, error) {
	root, err := parseTree(text)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, at(root, errors.New(`the file must have a "pools" key with a list of pools: aksrotate export writes an example`))
	}
	var d decoder
	var requests []pool.Request
	names := map[string]*yaml.Node{}
	for _, node := range d.poolNodes(root) {
		requests = append(requests, d.request(resolve(node), names))
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	if len(requests) == 0 {
		return nil, errors.New(`the file has no pools: list them under "pools"`)
	}
	slices.SortFunc(requests, func(a, b pool.Request) int { return strings.Compare(a.Pool, b.Pool) })
	return requests, nil
}

func (d *decoder) poolNodes(root *yaml.Node) []*yaml.Node {
	var nodes []*yaml.Node
	for _, f := range d.fields(root, true) {
		switch key := strings.ToLower(f.key.Value); {
		case key == keySchema || strings.HasPrefix(key, anchorPrefix):
		case key != keyPools:
			d.fail(f.key, "unknown key %q: the top of the file has only %q", f.key.Value, keyPools)
		case f.value.Kind == yaml.SequenceNode:
			nodes = f.value.Content
		case !isNull(f.value):
			d.fail(f.value, `%s must be a list: start each pool with "- name: NAME"`, keyPools)
		}
	}
	return nodes
}

// request reads one pool. names has the pool names that the file has used so far.
func (d *decoder) request(node *yaml.Node, names map[string]*yaml.Node) pool.Request {
	if node.Kind != yaml.MappingNode {
		d.fail(node, "a pool must be an object with a name")
		return pool.Request{}
	}
	var request pool.Request
	var properties []field
	var newer *yaml.Node
	for _, f := range d.fields(node, true) {
		switch key := f.key.Value; {
		case strings.EqualFold(key, keyName):
			request.Pool = d.uniqueName(f, names)
		case strings.EqualFold(key, keyNewName):
			request.NewName = d.uniqueName(f, names)
		case strings.EqualFold(key, keyTempName):
			request.TempName = d.name(f)
		case strings.EqualFold(key, keyNewer):
			newer = f.value
		default:
			properties = append(properties, f)
		}
	}
	if request.Pool == "" {
		d.fail(node, "the pool has no name")
	}
	request.Edits = d.memberEdits("", pool.RootSchema(), properties)
	if newer != nil && !isNull(newer) {
		request.Edits = append(request.Edits, d.newerEdits(newer, request)...)
	}
	// A pool that has been renamed must not come back under its old name.
	request.Add = request.NewName == ""
	request.Edits = sortedByPath(pool.WithFlatScale(request.Edits))
	return withInitialCount(request)
}

func (d *decoder) name(f field) string {
	if isNull(f.value) {
		return ""
	}
	name := strings.ToLower(strings.TrimSpace(f.value.Value))
	if !pool.NamePattern.MatchString(name) {
		d.fail(f.value, "%s: %w", f.key.Value, pool.CheckName(name, false))
	}
	return name
}

func (d *decoder) uniqueName(f field, names map[string]*yaml.Node) string {
	name := d.name(f)
	if earlier := names[name]; earlier != nil {
		d.fail(f.value, "the pool name %q is given twice: see line %d", name, earlier.Line)
	} else if name != "" {
		names[name] = f.value
	}
	return name
}

func (d *decoder) newerEdits(node *yaml.Node, checked pool.Request) []pool.Edit {
	if node.Kind != yaml.MappingNode {
		d.fail(node, "%s must be a map of ARM paths to values", keyNewer)
		return nil
	}
	var edits []pool.Edit
	for _, f := range d.fields(node, true) {
		path := f.key.Value
		switch {
		case slices.Contains(pool.SplitPath(path), ""):
			d.fail(f.key, "%q is not an ARM path", path)
		case pool.IsReadOnly(path):
			d.fail(f.key, "%s is set by Azure and cannot be changed here", path)
		case checked.Names(path):
			d.fail(f.key, "%s is given both inside and outside %s", path, keyNewer)
		default:
			edits = append(edits, pool.Edit{Path: path, Value: d.value(f.value, pool.SchemaAt(path))})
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
