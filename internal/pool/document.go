package pool

import (
	"maps"
	"slices"
	"strings"
)

// Document is the "properties" object of a pool as ARM sends it. It is untyped
// so that settings newer than the SDK survive. Values are those of encoding/json.
type Document map[string]any

// SplitPath cuts a dotted path. Label and tag keys hold dots themselves, so
// everything after those two maps is one key.
func SplitPath(path string) []string {
	if head, key, nested := strings.Cut(path, "."); nested && (strings.EqualFold(head, Labels) || strings.EqualFold(head, Tags)) {
		return []string{head, key}
	}
	return strings.Split(path, ".")
}

// Get returns the value at a dotted path, or nil when it is unset.
func (d Document) Get(path string) any {
	var value any = map[string]any(d)
	for _, key := range SplitPath(path) {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// Text returns the string at a path, or "".
func (d Document) Text(path string) string {
	text, _ := d.Get(path).(string)
	return text
}

// Int returns the number at a path, or 0.
func (d Document) Int(path string) int {
	number, _ := d.Get(path).(float64)
	return int(number)
}

// Bool returns the boolean at a path, or false.
func (d Document) Bool(path string) bool {
	flag, _ := d.Get(path).(bool)
	return flag
}

// Strings returns the list of strings at a path.
func (d Document) Strings(path string) []string {
	items, _ := d.Get(path).([]any)
	var texts []string
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// StringMap returns a copy of the map of strings at a path.
func (d Document) StringMap(path string) map[string]string {
	object, _ := d.Get(path).(map[string]any)
	texts := make(map[string]string, len(object))
	for key, value := range object {
		texts[key], _ = value.(string)
	}
	return texts
}

// Set stores a value. Nil removes the path, and the objects that this leaves empty.
func (d Document) Set(path string, value any) {
	setKeys(d, SplitPath(path), Normalize(value))
}

func setKeys(object map[string]any, keys []string, value any) {
	key := keys[0]
	if len(keys) > 1 {
		child, ok := object[key].(map[string]any)
		if !ok {
			child = map[string]any{}
		}
		if value == nil && child[keys[1]] == nil {
			return
		}
		setKeys(child, keys[1:], value)
		value = nil
		if len(child) > 0 {
			value = child
		}
	}
	if value == nil {
		delete(object, key)
		return
	}
	object[key] = value
}

// Normalize makes a deep copy without null members, in which int, []string and
// map[string]string have become the types of encoding/json.
func Normalize(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(typed))
		for key, member := range typed {
			if member != nil {
				object[key] = Normalize(member)
			}
		}
		return object
	case map[string]string:
		object := make(map[string]any, len(typed))
		for key, text := range typed {
			object[key] = text
		}
		return object
	case []any:
		return copyList(typed)
	case []string:
		return copyList(typed)
	case int:
		return float64(typed)
	}
	return value
}

func copyList[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = Normalize(item)
	}
	return list
}

func (d Document) clone() Document {
	object, _ := Normalize(map[string]any(d)).(map[string]any)
	return object
}

// Paths lists the settings that the document holds, sorted. Lists, labels and
// tags count as one setting each, as ARM replaces them whole.
func (d Document) Paths() []string {
	return appendPaths(nil, "", d)
}

func appendPaths(paths []string, prefix string, object map[string]any) []string {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		path := prefix + key
		child, nested := object[key].(map[string]any)
		if nested && !isUserKeyedMap(path) {
			paths = appendPaths(paths, path+".", child)
		} else if object[key] != nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// isUserKeyedMap reports whether a path holds a map whose keys the user chooses.
func isUserKeyedMap(path string) bool {
	known := SchemaAt(path)
	return known != nil && known.Kind == KindMap
}

// Within reports whether path is root or lies below it.
func Within(path, root string) bool {
	return path == root || strings.HasPrefix(path, root+".")
}
