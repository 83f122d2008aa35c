package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/words"
)

// Limits on what Err prints.
const (
	maxProblems    = 30
	maxProblemSize = 500
)

// Field is one key of a mapping, with its value.
type Field struct{ Key, Value *yaml.Node }

// Reader walks a parsed file. It goes on after a mistake, to report them together.
type Reader struct{ problems []problem }

type problem struct {
	node *yaml.Node
	text string
}

// Fail records a mistake at a node.
func (r *Reader) Fail(node *yaml.Node, format string, args ...any) {
	r.problems = append(r.problems, problem{node, words.Shortened(fmt.Sprintf(format, args...), maxProblemSize)})
}

// Err lists the mistakes in the file's order, once each although aliases repeat them.
func (r *Reader) Err() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int {
		return slices.Compare([]int{a.node.Line, a.node.Column}, []int{b.node.Line, b.node.Column})
	})
	var errs []error
	problems := slices.CompactFunc(r.problems, func(a, b problem) bool { return a.node == b.node })
	for _, p := range problems[:min(len(problems), maxProblems)] {
		errs = append(errs, At(p.node, errors.New(p.text)))
	}
	if len(problems) > maxProblems {
		errs = append(errs, fmt.Errorf("and %s", words.Counted(len(problems)-maxProblems, "more mistake")))
	}
	return errors.Join(errs...)
}

// Fields returns a mapping's keys, followed by those that it merges in with "<<" and does not override.
// With fold, keys that differ only in letter case are the same key.
func (r *Reader) Fields(node *yaml.Node, fold bool) []Field {
	var found, merged []Field
	seen := map[string]*yaml.Node{}
	add := func(f Field) (earlier *yaml.Node) {
		name := f.Key.Value
		if fold {
			name = strings.ToLower(name)
		}
		if seen[name] != nil {
			return seen[name]
		}
		seen[name], found = f.Key, append(found, f)
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := Resolve(pair[0]), Resolve(pair[1])
		if key.ShortTag() == "!!merge" {
			merged = append(merged, r.mergedFields(value, fold)...)
		} else if key.Kind != yaml.ScalarNode {
			r.Fail(key, "a key must be text")
		} else if key.Style == 0 && strings.HasPrefix(key.Value, "//") {
			r.Fail(key, "this looks like a comment: delete it, or start it with #")
		} else if earlier := add(Field{key, value}); earlier != nil {
			r.Fail(key, "%q is given twice: see line %d", key.Value, earlier.Line)
		}
	}
	for _, f := range merged {
		add(f)
	}
	return found
}

func (r *Reader) mergedFields(node *yaml.Node, fold bool) []Field {
	var found []Field
	switch node.Kind {
	case yaml.MappingNode:
		found = r.Fields(node, fold)
	case yaml.SequenceNode:
		for _, item := range node.Content {
			found = append(found, r.mergedFields(Resolve(item), fold)...)
		}
	default:
		r.Fail(node, "<< needs an alias of an object")
	}
	return found
}
