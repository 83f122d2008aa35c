package terraform

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// removedBlock stands for a block that the configuration must lose.
type removedBlock struct{}

// changedAttributes returns the attributes to set so that a configuration of from describes to.
func changedAttributes(from, to values) values {
	changed := values{}
	for name, value := range to {
		if !isDefaultValue(name, value) && from[name] == nil || from[name] != nil && !reflect.DeepEqual(from[name], value) {
			changed[name] = value
		}
	}
	for name, old := range from {
		switch block := missingBlock(name, to); {
		case to[name] != nil || isDefaultValue(name, old):
		case block != "":
			changed[block] = removedBlock{}
		default:
			changed[name] = cleared(old)
		}
	}
	return changed
}

func isDefaultValue(name string, value any) bool {
	path, _ := settingOf(name)
	property, _ := pool.Lookup(path)
	// Azure reports an eviction policy only when it has one, and the provider has no default for it.
	return property.Default != nil && path != pool.EvictionPolicy && path != noOutbound && pool.Same(path, nil, value)
}

// missingBlock returns the outermost block around an attribute that has nothing left in it.
func missingBlock(name string, v values) string {
	block := ""
	for step := range strings.SplitSeq(name, ".") {
		block = strings.TrimPrefix(block+"."+step, ".")
		if isBlock(block) && !slices.ContainsFunc(slices.Collect(maps.Keys(v)), func(other string) bool { return pool.Within(other, block) }) {
			return block
		}
	}
	return ""
}

// cleared returns the value that unsets an attribute. A null map would leave node_labels as they are.
func cleared(old any) any {
	switch old.(type) {
	case map[string]any:
		return map[string]any{}
	case []values:
		return removedBlock{}
	default:
		return nil
	}
}

// hclLines writes the attributes below a block's prefix: the name, the other attributes, then blocks.
func hclLines(v values, prefix string) []string {
	var plain, blocks []string
	for _, name := range childNames(v, prefix) {
		full := prefix + name
		switch value := v[full].(type) {
		case removedBlock:
			blocks = append(blocks, "# remove the "+name+" block")
		case []values:
			for _, block := range value {
				blocks = append(blocks, hclBlock(name, hclLines(block, ""))...)
			}
		default:
			if isBlock(full) {
				blocks = append(blocks, hclBlock(name, hclLines(v, full+"."))...)
			} else if line := name + " = " + hclValue(value) + olderName(full); full == nameName {
				plain = slices.Insert(plain, 0, line)
			} else {
				plain = append(plain, line)
			}
		}
	}
	return append(plain, blocks...)
}

func childNames(v values, prefix string) []string {
	var names []string
	for full := range v {
		if rest, below := strings.CutPrefix(full, prefix); below {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// propertyLines writes the top-level ARM properties that must change for an azapi body of from to describe to.
func propertyLines(from, to pool.Pool) []string {
	from, to = from.UserSettings(), to.UserSettings()
	var lines []string
	for _, change := range pool.Diff(from, to) {
		name := pool.SplitPath(change.Property)[0]
		value := to.Properties[name]
		if value == nil {
			value = emptied(from.Properties[name])
		}
		if !identifier.MatchString(name) {
			name = hclString(name)
		}
		lines = append(lines, name+" = "+hclValue(value))
	}
	return slices.Compact(lines)
}

var identifier = regexp.MustCompile(`^[A-Za-z]\w*$`)

// emptied returns the value that says "none" in an azapi body, where null only says "don't care".
func emptied(old any) any {
	if _, isList := old.([]any); isList {
		return []any{}
	}
	return cleared(old)
}

// azapiLines writes the attributes to set in an azapi resource of the pool type.
func azapiLines(from, to pool.Pool) []string {
	var lines []string
	if from.Name != to.Name {
		lines = []string{nameName + " = " + hclString(to.Name)}
	}
	if properties := propertyLines(from, to); len(properties) > 0 {
		lines = append(lines, hclBlock("body =", hclBlock("properties =", properties))...)
	}
	return lines
}

func hclBlock(header string, body []string) []string {
	return slices.Concat([]string{header + " {"}, indented(body), []string{"}"})
}

func indented(lines []string) []string {
	result := make([]string, len(lines))
	for i, line := range lines {
		result[i] = "  " + line
	}
	return result
}

func olderName(name string) string {
	for _, a := range attributes {
		if a.Names[0] == name && len(a.Names) > 1 {
			return " # in older providers: " + a.Names[1][strings.LastIndex(a.Names[1], ".")+1:]
		}
	}
	return ""
}

func hclValue(value any) string {
	var parts []string
	switch typed := value.(type) {
	case string:
		return hclString(typed)
	case float64:
		return strconv.FormatFloat(typed, 'f', -1, 64)
	case bool:
		return strconv.FormatBool(typed)
	case []any:
		for _, item := range typed {
			parts = append(parts, hclValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		if len(typed) == 0 {
			return "{}"
		}
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			parts = append(parts, hclString(key)+" = "+hclValue(typed[key]))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	default:
		return "null"
	}
}

// hclString quotes text so that Terraform reads it back as it is, and never as a template.
func hclString(literal string) string {
	var quoted strings.Builder
	for i, character := range literal {
		switch {
		case character == '"' || character == '\\':
			quoted.WriteString(`\` + string(character))
		case (character == '$' || character == '%') && strings.HasPrefix(literal[i+1:], "{"):
			quoted.WriteString(strings.Repeat(string(character), 2))
		case unicode.IsPrint(character):
			quoted.WriteRune(character)
		default:
			fmt.Fprintf(&quoted, `\U%08x`, character)
		}
	}
	return `"` + quoted.String() + `"`
}
