package pool

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"
)

// Kind is the JSON type of a value.
type Kind int

// The kinds. A map has keys that the user chooses, and an object has fixed members.
const (
	KindUnknown Kind = iota // takes any value; Members has those that are known
	KindText
	KindInteger
	KindNumber
	KindBool
	KindList
	KindMap
	KindObject
)

// Schema is the type of a value in a pool document. It is read from the SDK's
// models, so that spelling and types need no second list.
type Schema struct {
	Kind    Kind
	Members map[string]*Schema // of an object
	Element *Schema            // of a list or map
	Values  []string           // of an enumeration
	// NewerValues are the values that Azure has added to the enumeration since the SDK's API version.
	NewerValues []string
	// Newer is set when the SDK's API version does not have the property at all.
	Newer bool
}

// AllValues lists the values of an enumeration, and is nil for any other type.
func (s *Schema) AllValues() []string { return slices.Concat(s.Values, s.NewerValues) }

// plainValues are fixed sets that the SDK lists only in its comments.
var plainValues = map[string][]string{
	"kubeletConfig.cpuManagerPolicy":           {"none", "static"},
	"kubeletConfig.topologyManagerPolicy":      {"none", "best-effort", "restricted", "single-numa-node"},
	"linuxOSConfig.transparentHugePageEnabled": {"always", "madvise", "never"},
	"linuxOSConfig.transparentHugePageDefrag":  {"always", "defer", "defer+madvise", "madvise", "never"},
}

// RootSchema returns the schema of a pool's "properties" object. Callers must not modify it.
var RootSchema = sync.OnceValue(func() *Schema {
	root := schemaOfType(reflect.TypeFor[aks.ManagedClusterAgentPoolProfileProperties](), enumerations())
	for path, property := range newerProperties {
		root.addNewer(path, property)
	}
	for path, values := range plainValues {
		root.at(path).Values = values
	}
	for path, values := range newerValues {
		root.at(path).NewerValues = values
	}
	return root
})

func enumerations() map[reflect.Type][]string {
	all := map[reflect.Type][]string{}
	for _, possible := range []any{
		aks.PossibleAgentPoolModeValues(), aks.PossibleAgentPoolSSHAccessValues(), aks.PossibleAgentPoolTypeValues(),
		aks.PossibleGPUDriverValues(), aks.PossibleGPUInstanceProfileValues(), aks.PossibleKubeletDiskTypeValues(),
		aks.PossibleOSDiskTypeValues(), aks.PossibleOSSKUValues(), aks.PossibleOSTypeValues(),
		aks.PossiblePodIPAllocationModeValues(), aks.PossibleProtocolValues(), aks.PossibleScaleDownModeValues(),
		aks.PossibleScaleSetEvictionPolicyValues(), aks.PossibleScaleSetPriorityValues(), aks.PossibleLocalDNSModeValues(),
		aks.PossibleUndrainableNodeBehaviorValues(), aks.PossibleWorkloadRuntimeValues(),
	} {
		list := reflect.ValueOf(possible)
		for _, value := range list.Seq2() {
			all[value.Type()] = append(all[value.Type()], value.String())
		}
	}
	return all
}

func schemaOfType(t reflect.Type, enums map[reflect.Type][]string) *Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOfType(t.Elem(), enums)
	case reflect.String:
		return &Schema{Kind: KindText, Values: enums[t]}
	case reflect.Int32, reflect.Int64:
		return &Schema{Kind: KindInteger}
	case reflect.Float32, reflect.Float64:
		return &Schema{Kind: KindNumber}
	case reflect.Bool:
		return &Schema{Kind: KindBool}
	case reflect.Slice:
		return &Schema{Kind: KindList, Element: schemaOfType(t.Elem(), enums)}
	case reflect.Map:
		return &Schema{Kind: KindMap, Element: schemaOfType(t.Elem(), enums)}
	case reflect.Struct:
		object := &Schema{Kind: KindObject, Members: map[string]*Schema{}}
		for i := range t.NumField() {
			// The status holds ARM's error type, which contains itself.
			if name := wireName(t, i); name == "status" {
				object.Members[name] = &Schema{Kind: KindUnknown}
			} else {
				object.Members[name] = schemaOfType(t.Field(i).Type, enums)
			}
		}
		return object
	default:
		return &Schema{Kind: KindUnknown}
	}
}

// wireName finds a field's JSON name by marshalling it alone: the SDK has no struct tags.
func wireName(t reflect.Type, index int) string {
	model := reflect.New(t).Elem()
	switch field := model.Field(index); field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
	case reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), 0, 0))
	default:
		field.Set(reflect.MakeMap(field.Type()))
	}
	var members map[string]json.RawMessage
	if body, err := json.Marshal(model.Interface()); err == nil && json.Unmarshal(body, &members) == nil {
		for name := range members {
			return name
		}
	}
	return t.Field(index).Name
}

// Member finds a key of an object or map in any letter case, and returns it as ARM spells it.
func (s *Schema) Member(key string) (string, *Schema) {
	for name, member := range s.Members {
		if strings.EqualFold(name, key) {
			return name, member
		}
	}
	switch s.Kind {
	case KindMap:
		return key, s.Element
	case KindUnknown:
		return key, anyValue
	default:
		return key, nil
	}
}

var anyValue = &Schema{Kind: KindUnknown, Newer: true}

// SchemaAt returns the schema of a path, or nil when no known API version has it.
func SchemaAt(path string) *Schema { return RootSchema().at(path) }

func (s *Schema) at(path string) *Schema {
	current := s
	for _, key := range SplitPath(path) {
		if _, current = current.Member(key); current == nil {
			return nil
		}
	}
	return current
}

// inSDK reports whether the SDK's models would keep the value.
func (s *Schema) inSDK(value any) bool {
	if s == nil || s.Newer || s.Kind == KindUnknown {
		return false
	}
	switch typed := value.(type) {
	case string:
		return s.Values == nil || typed == "" || indexFold(s.Values, typed) >= 0
	case []any:
		return !slices.ContainsFunc(typed, func(item any) bool { return !s.Element.inSDK(item) })
	case map[string]any:
		for key, item := range typed {
			if _, member := s.Member(key); !member.inSDK(item) {
				return false
			}
		}
	}
	return true
}

func indexFold(texts []string, text string) int {
	return slices.IndexFunc(texts, func(other string) bool { return strings.EqualFold(other, text) })
}
