package poolspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/yamlfile"
)

// ErrUnknownProperty marks a path that no known API version has.
var ErrUnknownProperty = errors.New("unknown property")

// Edits checks a value that a user gave for a path, and returns edits in ARM's
// spelling and types. An object gives one edit per member, so that the members
// it leaves out are left alone. The empty path stands for the whole document.
func Edits(path string, value any) ([]pool.Edit, error) {
	var keys []string
	if path != "" {
		keys = pool.SplitPath(path)
	}
	current, canonicalPath := pool.RootSchema(), ""
	for _, key := range keys {
		var err error
		if canonicalPath, current, err = memberOf(canonicalPath, current, key); err != nil {
			return nil, err
		}
	}
	return editsAt(canonicalPath, current, value)
}

// memberOf returns the path, as ARM spells it, and the schema of one key of the object at a path.
func memberOf(path string, parent *pool.Schema, key string) (string, *pool.Schema, error) {
	name, member := parent.Member(key)
	full := strings.TrimPrefix(path+"."+name, ".")
	if member == nil || key == "" {
		if near := nearestMember(parent, key); near != "" {
			return "", nil, fmt.Errorf("%w %q: did you mean %q?", ErrUnknownProperty, full, near)
		}
		return "", nil, fmt.Errorf("%w %q", ErrUnknownProperty, full)
	}
	if pool.IsReadOnly(full) {
		return "", nil, fmt.Errorf("%s is set by Azure and cannot be changed here", full)
	}
	return full, member, nil
}

func nearestMember(parent *pool.Schema, key string) string {
	return pool.Nearest(key, slices.Sorted(maps.Keys(parent.Members)))
}

func isPath(path string) bool {
	keys := pool.SplitPath(path)
	return len(keys) <= yamlfile.MaxDepth && !slices.Contains(keys, "")
}

// CheckDepth refuses a JSON value that is nested more deeply than a pools file may be.
func CheckDepth(value any) error {
	if deeperThan(yamlfile.MaxDepth, value) {
		return fmt.Errorf("the value is nested more than %d levels deep", yamlfile.MaxDepth)
	}
	return nil
}

func deeperThan(levels int, value any) bool {
	children, _ := value.([]any)
	if object, isObject := value.(map[string]any); isObject {
		children = slices.Collect(maps.Values(object))
	}
	return levels == 0 || slices.ContainsFunc(children, func(child any) bool { return deeperThan(levels-1, child) })
}

func editsAt(path string, s *pool.Schema, value any) ([]pool.Edit, error) {
	object, isObject := value.(map[string]any)
	if s.Kind != pool.KindObject || !isObject {
		converted, err := convert(path, s, pool.Normalize(value))
		return []pool.Edit{{Path: path, Value: converted}}, err
	}
	var edits []pool.Edit
	err := eachMember(path, s, object, func(_, memberPath string, member *pool.Schema, item any) error {
		more, err := editsAt(memberPath, member, item)
		edits = append(edits, more...)
		return err
	})
	return edits, err
}

func eachMember(path string, s *pool.Schema, object map[string]any, visit func(name, path string, s *pool.Schema, value any) error) error {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		memberPath, member, err := memberOf(path, s, key)
		if err != nil {
			return err
		}
		if seen[memberPath] {
			return fmt.Errorf("%s is given twice, in different letter case", memberPath)
		}
		seen[memberPath] = true
		name, _ := s.Member(key)
		if err := visit(name, memberPath, member, object[key]); err != nil {
			return err
		}
	}
	return nil
}

// convert gives a value the type that ARM expects, where its meaning is plain: 1 for "1", "true" for true.
func convert(path string, s *pool.Schema, value any) (any, error) {
	if object, isObject := value.(map[string]any); isObject && s.Members != nil {
		return convertMembers(path, s, object)
	}
	if value == nil || s.Kind == pool.KindUnknown {
		return value, nil
	}
	switch typed := value.(type) {
	case map[string]any:
		if s.Kind == pool.KindMap {
			return convertMembers(path, s, typed)
		}
	case []any:
		if s.Kind == pool.KindList {
			return convertItems(path, s, typed)
		}
	case string:
		return convertText(path, s, typed)
	case float64:
		return convertText(path, s, strconv.FormatFloat(typed, 'f', -1, 64))
	case bool:
		return convertText(path, s, strconv.FormatBool(typed))
	}
	return nil, fmt.Errorf("%s must be %s", path, kindNames[s.Kind])
}

var kindNames = map[pool.Kind]string{
	pool.KindText: "a single value", pool.KindInteger: "a whole number", pool.KindNumber: "a number", pool.KindBool: "true or false",
	pool.KindList: "a list", pool.KindMap: "a map of keys to values", pool.KindObject: "an object",
}

func convertMembers(path string, s *pool.Schema, object map[string]any) (any, error) {
	converted := map[string]any{}
	err := eachMember(path, s, object, func(name, memberPath string, member *pool.Schema, item any) (err error) {
		converted[name], err = convert(memberPath, member, item)
		return err
	})
	return converted, err
}

func convertItems(path string, s *pool.Schema, items []any) (any, error) {
	converted, seen := []any{}, map[string]bool{}
	for _, item := range items {
		if item == nil {
			return nil, fmt.Errorf("%s has an empty item", path)
		}
		value, err := convert(path, s.Element, item)
		if err != nil {
			return nil, err
		}
		if key, _ := json.Marshal(value); !seen[string(key)] {
			converted, seen[string(key)] = append(converted, value), true
		}
	}
	return converted, nil
}

func convertText(path string, s *pool.Schema, text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	switch s.Kind {
	case pool.KindText:
		if s.Values == nil {
			if pool.Within(path, pool.Tags) {
				return text, nil
			}
			return trimmed, nil
		}
		values := s.AllValues()
		if index := slices.IndexFunc(values, func(value string) bool { return strings.EqualFold(value, trimmed) }); index >= 0 {
			return values[index], nil
		}
		return nil, fmt.Errorf("%s cannot be %q: use one of %s", path, text, strings.Join(values, ", "))
	case pool.KindInteger:
		if number, err := strconv.ParseInt(trimmed, 10, 32); err == nil {
			return float64(number), nil
		}
	case pool.KindNumber:
		if number, err := strconv.ParseFloat(trimmed, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number, nil
		}
	case pool.KindBool:
		if flag, err := strconv.ParseBool(strings.ToLower(trimmed)); err == nil {
			return flag, nil
		}
	default:
	}
	return nil, fmt.Errorf("%s must be %s, not %q", path, kindNames[s.Kind], text)
}
