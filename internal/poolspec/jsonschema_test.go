package poolspec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// schema is the part of JSON Schema that a pools file needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others any `json:"additionalProperties,omitempty"`
}

var schemaTypes = map[pool.Kind][]string{
	pool.KindText: {"string", "number", "boolean"}, pool.KindInteger: {"integer"}, pool.KindNumber: {"number"}, pool.KindBool: {"boolean"},
	pool.KindList: {"array"}, pool.KindMap: {"object"}, pool.KindObject: {"object"},
}

// FileSchema returns the JSON Schema of a pools file, for editors. It knows ARM's letter case only.
func FileSchema() ([]byte, error) {
	name := func(description string) *schema {
		return &schema{Description: description, Type: []string{"string"}, Pattern: pool.NamePattern.String()}
	}
	entry := schemaOf("", pool.RootSchema())
	entry.Required = []string{keyName}
	entry.Properties[keyName] = name("the pool to change, or to add if it is missing")
	entry.Properties[keyNewName] = name("a new name for the pool")
	entry.Properties[keyTempName] = name("the name of the temporary pool during a replacement")
	entry.Properties[keyNewer] = &schema{Description: "settings that are sent unchecked, by ARM path", Type: []string{"object"}}
	text, err := json.MarshalIndent(schema{
		Dialect:    "https://json-schema.org/draft/2020-12/schema",
		Title:      "aksrotate pools file",
		Type:       []string{"object"},
		Required:   []string{keyPools},
		Properties: map[string]*schema{keyPools: {Type: []string{"array"}, Items: entry}, keySchema: {Type: []string{"string"}}},
		Patterns:   map[string]*schema{"^" + anchorPrefix: {Description: "a place for YAML anchors"}},
		Others:     false,
	}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode the pools file's schema: %w", err)
	}
	return append(text, '\n'), nil
}

func schemaOf(path string, s *pool.Schema) *schema {
	result := &schema{Type: slices.Clone(schemaTypes[s.Kind])}
	for _, value := range s.AllValues() {
		result.Type, result.Enum = nil, append(result.Enum, value)
	}
	switch s.Kind {
	case pool.KindList:
		result.Items = schemaOf(path, s.Element)
	case pool.KindMap:
		result.Others = schemaOf(path, s.Element)
	case pool.KindObject:
		result.Others, result.Properties = false, map[string]*schema{}
		for name, member := range s.Members {
			if memberPath := strings.TrimPrefix(path+"."+name, "."); !pool.IsReadOnly(memberPath) {
				result.Properties[name] = memberSchema(memberPath, member)
			}
		}
	default:
	}
	return result
}

// memberSchema also allows null, which unsets the member.
func memberSchema(path string, s *pool.Schema) *schema {
	result := schemaOf(path, s)
	if result.Type != nil {
		result.Type = append(result.Type, "null")
	}
	if result.Enum != nil {
		result.Enum = append(result.Enum, nil)
	}
	if property, known := pool.Lookup(path); known && property.Path == path {
		result.Description = fmt.Sprintf("%s (effect: %s)", property.Help, property.Effect)
	}
	return result
}
