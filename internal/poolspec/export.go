package poolspec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// File is a pools file. Its JSON is what ParseFile reads.
type File struct {
	Pools []Entry `json:"pools"`
}

// Entry is one pool of a File.
type Entry struct {
	Name string
	// Settings are those that this release can check, and Newer the rest, by ARM path.
	Settings pool.Document
	Newer    map[string]any
}

// MarshalJSON puts the name first and the settings beside it.
func (e Entry) MarshalJSON() ([]byte, error) {
	objects := []map[string]any{{keyName: e.Name}, e.Settings}
	if len(e.Newer) > 0 {
		objects = append(objects, map[string]any{keyNewer: e.Newer})
	}
	var members []string
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("encode pool %s: %w", e.Name, err)
		}
		if len(object) > 0 {
			members = append(members, string(text[1:len(text)-1]))
		}
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// Export describes live pools, sorted by name, as a file that asks for no change.
func Export(pools []pool.Pool) File {
	file := File{Pools: []Entry{}}
	for _, p := range pools {
		entry := Entry{Name: p.Name, Settings: pool.Document{}, Newer: map[string]any{}}
		entry.addMembers("", pool.RootSchema(), p.UserSettings().Properties)
		file.Pools = append(file.Pools, entry)
	}
	slices.SortFunc(file.Pools, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return file
}

// addMembers puts each member under Settings if ParseFile would read it back unchanged, and else under Newer.
func (e Entry) addMembers(prefix string, parent *pool.Schema, object map[string]any) {
	for key, value := range object {
		path, member := prefix+key, parent.Members[key]
		child, nested := value.(map[string]any)
		switch {
		case pool.IsEmpty(value):
		case member != nil && member.Kind == pool.KindObject && nested:
			e.addMembers(path+".", member, child)
		case member != nil && readsBack(path, member, value):
			e.Settings.Set(path, value)
		default:
			e.Newer[path] = value
		}
	}
}

func readsBack(path string, s *pool.Schema, value any) bool {
	converted, err := convert(path, s, value)
	return err == nil && pool.Same(path, value, converted)
}
