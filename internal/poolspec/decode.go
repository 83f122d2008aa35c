package poolspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/yamlfile"
)

// decoder turns the nodes of a file into edits.
type decoder struct{ yamlfile.Reader }

// memberEdits returns the edits for some keys of the object at a path.
func (d *decoder) memberEdits(path string, parent *pool.Schema, fields []yamlfile.Field) []pool.Edit {
	var edits []pool.Edit
	for _, f := range fields {
		memberPath, member, err := memberOf(path, parent, f.Key.Value)
		switch {
		case err != nil:
			d.Fail(f.Key, "%v", err)
		case member.Kind == pool.KindObject && f.Value.Kind == yaml.MappingNode:
			edits = append(edits, d.memberEdits(memberPath, member, d.Fields(f.Value, true))...)
		default:
			value, err := convert(memberPath, member, d.value(f.Value, member))
			if err != nil {
				d.Fail(f.Value, "%v", err)
			}
			edits = append(edits, pool.Edit{Path: memberPath, Value: value})
		}
	}
	return edits
}

func orUnknown(s *pool.Schema) *pool.Schema { return cmp.Or(s, &pool.Schema{Kind: pool.KindUnknown}) }

// value returns a node as the values of encoding/json. Where ARM wants text, a scalar stays as written.
func (d *decoder) value(node *yaml.Node, s *pool.Schema) any {
	s = orUnknown(s)
	switch node.Kind {
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, d.value(yamlfile.Resolve(item), s.Element))
		}
		return items
	case yaml.MappingNode:
		object := map[string]any{}
		for _, f := range d.Fields(node, s.Kind == pool.KindObject) {
			if s.Kind == pool.KindMap && s.Element.Kind == pool.KindText && yamlfile.IsNull(f.Value) {
				d.Fail(f.Key, `%q has no value: write "" for an empty one, or leave the key out`, f.Key.Value)
			}
			_, member := s.Member(f.Key.Value)
			object[f.Key.Value] = d.value(f.Value, member)
		}
		return object
	default:
		return scalar(node, s.Kind)
	}
}

func scalar(node *yaml.Node, wanted pool.Kind) any {
	var flag bool
	var number json.Number
	tag := node.ShortTag()
	switch {
	case yamlfile.IsNull(node):
		return nil
	case wanted == pool.KindText:
		return node.Value
	case (wanted == pool.KindBool || tag == "!!bool") && node.Decode(&flag) == nil:
		return flag
	case (tag == "!!int" || tag == "!!float") && json.Unmarshal([]byte(node.Value), &number) == nil:
		// Only JSON's spellings count as numbers, since YAML would read 010 as 8.
		if value, err := number.Float64(); err == nil {
			return value
		}
	}
	return node.Value
}

// membersEdits reads a file that holds the members of the object at a path, as --kubelet-config takes.
func membersEdits(path, text string) ([]pool.Edit, error) {
	root, err := yamlfile.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the file must hold one JSON object")
	}
	var d decoder
	edits := d.memberEdits(path, pool.SchemaAt(path), d.Fields(root, true))
	if err := d.Err(); err != nil {
		return nil, err
	}
	if len(edits) == 0 {
		return nil, errors.New("the file holds no settings")
	}
	return sortedByPath(edits), checkSize(edits)
}

// sortedByPath makes the order of a file's keys irrelevant.
func sortedByPath(edits []pool.Edit) []pool.Edit {
	slices.SortFunc(edits, func(a, b pool.Edit) int { return strings.Compare(a.Path, b.Path) })
	return edits
}
