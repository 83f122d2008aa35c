package poolspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// Limits on a YAML or JSON file, counted with every alias expanded.
const (
	maxDepth    = 32
	maxValues   = 50_000
	maxTextSize = 2 << 20
)

// escapes matches \/ and a UTF-16 surrogate pair, and \\ so that what follows it is not mistaken for either.
var escapes = regexp.MustCompile(`(?i)\\[\\/]|\\ud[89ab]..\\ud[c-f]..`)

// parseTree reads one YAML or JSON document. It stays a tree of nodes, which keep
// their place in the file and their text: 1.30 is not the number 1.3.
func parseTree(text []byte) (*yaml.Node, error) {
	if json.Valid(text) {
		text = jsonAsYAML(text)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return root, new(treeSize).add(root, 1)
		case err != nil:
			return nil, fmt.Errorf("not YAML or JSON: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(text))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, at(document.Content[0], errors.New("a second document starts here: put everything in one"))
		default:
			root = document.Content[0]
		}
	}
}

var slashComment = regexp.MustCompile(`(?m)(^|\s)//`)

// likelyCause names what the parser's own message does not.
func likelyCause(text []byte) string {
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return " (save the file as UTF-8)"
	case bytes.ContainsRune(text, '\u00a0'):
		return " (the file has a no-break space: replace it with a plain one)"
	case slashComment.Match(text):
		return " (comments start with #, not //)"
	default:
		return ""
	}
}

// jsonAsYAML rewrites what JSON allows and the YAML parser does not: tabs and two escapes.
func jsonAsYAML(text []byte) []byte {
	return escapes.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(escape []byte) []byte {
		var character string
		if escape[1] == '\\' || json.Unmarshal(slices.Concat([]byte(`"`), escape, []byte(`"`)), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// treeSize is the size of a tree so far.
type treeSize struct{ values, textSize int }

// add stops at the first limit, so an alias bomb or cycle costs no more than a file of legal size.
func (e *treeSize) add(node *yaml.Node, depth int) error {
	target := resolve(node)
	e.values++
	e.textSize += len(target.Value)
	switch {
	case depth > maxDepth:
		return at(node, fmt.Errorf("nested more than %d levels deep", maxDepth))
	case e.values > maxValues:
		return fmt.Errorf("the file has more than %d keys and values, with its aliases expanded", maxValues)
	case e.textSize > maxTextSize:
		return fmt.Errorf("the file has more than %d MiB of text, with its aliases expanded", maxTextSize>>20)
	}
	for _, child := range target.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func at(node *yaml.Node, err error) error {
	return fmt.Errorf("line %d, column %d: %w", node.Line, node.Column, err)
}

// field is one key of a mapping, with its value.
type field struct{ key, value *yaml.Node }

// decoder turns nodes into edits. It goes on after a mistake, to report them all.
type decoder struct{ problems []problem }

type problem struct {
	node *yaml.Node
	err  error
}

func (d *decoder) fail(node *yaml.Node, format string, args ...any) {
	d.problems = append(d.problems, problem{node, fmt.Errorf(format, args...)})
}

// err lists the mistakes in the file's order, once each although aliases repeat them.
func (d *decoder) err() error {
	slices.SortStableFunc(d.problems, func(a, b problem) int {
		return slices.Compare([]int{a.node.Line, a.node.Column}, []int{b.node.Line, b.node.Column})
	})
	var errs []error
	for _, p := range slices.CompactFunc(d.problems, func(a, b problem) bool { return a.node == b.node }) {
		errs = append(errs, at(p.node, p.err))
	}
	return errors.Join(errs...)
}

// fields returns a mapping's keys, followed by those that it merges in with "<<" and does not override.
// With fold, keys that differ only in letter case are the same key.
func (d *decoder) fields(node *yaml.Node, fold bool) []field {
	var found, merged []field
	seen := map[string]*yaml.Node{}
	add := func(f field) (earlier *yaml.Node) {
		name := f.key.Value
		if fold {
			name = strings.ToLower(name)
		}
		if seen[name] != nil {
			return seen[name]
		}
		seen[name], found = f.key, append(found, f)
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.ShortTag() == "!!merge" {
			merged = append(merged, d.mergedFields(value, fold)...)
		} else if key.Kind != yaml.ScalarNode {
			d.fail(key, "a key must be text")
		} else if earlier := add(field{key, value}); earlier != nil {
			d.fail(key, "%q is given twice: see line %d", key.Value, earlier.Line)
		}
	}
	for _, f := range merged {
		add(f)
	}
	return found
}

func (d *decoder) mergedFields(node *yaml.Node, fold bool) []field {
	var found []field
	switch node.Kind {
	case yaml.MappingNode:
		found = d.fields(node, fold)
	case yaml.SequenceNode:
		for _, item := range node.Content {
			found = append(found, d.mergedFields(resolve(item), fold)...)
		}
	default:
		d.fail(node, "<< needs an alias of an object")
	}
	return found
}

// memberEdits returns the edits for some keys of the object at a path.
func (d *decoder) memberEdits(path string, parent *pool.Schema, fields []field) []pool.Edit {
	var edits []pool.Edit
	for _, f := range fields {
		memberPath, member, err := memberOf(path, parent, f.key.Value)
		switch {
		case err != nil:
			d.fail(f.key, "%w", err)
		case member.Kind == pool.KindObject && f.value.Kind == yaml.MappingNode:
			edits = append(edits, d.memberEdits(memberPath, member, d.fields(f.value, true))...)
		default:
			value, err := convert(memberPath, member, d.value(f.value, member))
			if err != nil {
				d.fail(f.value, "%w", err)
			}
			edits = append(edits, pool.Edit{Path: memberPath, Value: value})
		}
	}
	return edits
}

var unknownSchema = &pool.Schema{Kind: pool.KindUnknown}

// value returns a node as the values of encoding/json. Where ARM wants text, a scalar stays as written.
func (d *decoder) value(node *yaml.Node, s *pool.Schema) any {
	if s == nil {
		s = unknownSchema
	}
	switch node.Kind {
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, d.value(resolve(item), s.Element))
		}
		return items
	case yaml.MappingNode:
		object := map[string]any{}
		for _, f := range d.fields(node, s.Kind == pool.KindObject) {
			if s.Kind == pool.KindMap && s.Element.Kind == pool.KindText && isNull(f.value) {
				d.fail(f.key, `%q has no value: write "" for an empty one, or leave the key out`, f.key.Value)
			}
			_, member := s.Member(f.key.Value)
			object[f.key.Value] = d.value(f.value, member)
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
	case isNull(node):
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
	root, err := parseTree([]byte(text))
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the file must hold one JSON object")
	}
	var d decoder
	edits := d.memberEdits(path, pool.SchemaAt(path), d.fields(root, true))
	if err := d.err(); err != nil {
		return nil, err
	}
	if len(edits) == 0 {
		return nil, errors.New("the file holds no settings")
	}
	return sortedByPath(edits), nil
}

// sortedByPath makes the order of a file's keys irrelevant.
func sortedByPath(edits []pool.Edit) []pool.Edit {
	slices.SortFunc(edits, func(a, b pool.Edit) int { return strings.Compare(a.Path, b.Path) })
	return edits
}
