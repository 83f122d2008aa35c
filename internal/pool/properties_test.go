package pool

import (
	"slices"
	"strings"
	"testing"
)

// leaves lists the paths at which the SDK's models hold a value.
func leaves(prefix string, s *Schema) []string {
	if s.Kind != KindObject {
		return []string{prefix}
	}
	var paths []string
	for name, member := range s.Members {
		paths = append(paths, leaves(strings.TrimPrefix(prefix+"."+name, "."), member)...)
	}
	return paths
}

// This fails when an SDK upgrade brings a property that nobody has classified.
func TestEveryPropertyOfTheSDKIsClassified(t *testing.T) {
	paths := leaves("", RootSchema())
	if len(paths) < 100 {
		t.Fatalf("only %d paths were read from the SDK's models", len(paths))
	}
	for _, path := range paths {
		if _, classified := Lookup(path); !classified && !SchemaAt(path).Newer &&
			!slices.ContainsFunc(readOnlyPaths, func(root string) bool { return Within(path, root) }) {
			t.Errorf("%s is in the SDK but not in the property table", path)
		}
	}
}

func TestEveryRowHasATypeAndItsOwnFlags(t *testing.T) {
	flags := map[string]bool{"": true}
	for _, property := range Properties() {
		if known := SchemaAt(property.Path); known == nil || known.Kind == KindUnknown {
			t.Errorf("%s has no type", property.Path)
		}
		for _, flag := range []string{property.Flag, property.OffFlag, property.Alias, property.Short, property.OffShort} {
			if flags[flag] && flag != "" {
				t.Errorf("%s is the flag of two properties", flag)
			}
			flags[flag] = true
		}
	}
}

func TestEffects(t *testing.T) {
	linux := parse(t, `{"osType":"Linux","osSKU":"Ubuntu","upgradeSettings":{"drainTimeoutInMinutes":5}}`)
	windows := parse(t, `{"osType":"Windows","osSKU":"Windows2019"}`)
	for _, c := range []struct {
		live Pool
		edit Edit
		want Effect
	}{
		{linux, Edit{Count, 4}, InPlace},
		{linux, Edit{Mode, System}, InPlace},
		{linux, Edit{"upgradeSettings.drainTimeoutInMinutes", 9}, InPlace},
		{linux, Edit{Path: "upgradeSettings.drainTimeoutInMinutes"}, Replace},
		{linux, Edit{OSSKU, "AzureLinux"}, Roll},
		{linux, Edit{"enableFIPS", true}, Roll},
		{linux, Edit{"localDNSProfile.mode", "Required"}, Roll},
		{windows, Edit{OSSKU, "Windows2022"}, Replace},
		{windows, Edit{"enableFIPS", true}, Replace},
		{windows, Edit{Version, "1.34"}, Roll},
		{linux, Edit{VMSize, "Standard_D8s_v5"}, Replace},
		{linux, Edit{"securityProfile.sshAccess", "Disabled"}, Replace},
		{linux, Edit{"kubeletConfig.failSwapOn", false}, Replace},
		{linux, Edit{"notYetInvented", 1}, Replace},
	} {
		changes := Diff(c.live, c.live.With(c.edit))
		if len(changes) != 1 || changes[0].Effect != c.want || changes[0].Property != c.edit.Path {
			t.Errorf("%v: got %+v, want one change with effect %s", c.edit, changes, c.want)
		}
	}
}

func TestDeeplyNestedValuesAreCompared(t *testing.T) {
	nested := func(value any) any {
		for range 64 {
			value = []any{value}
		}
		return value
	}
	if !Same("future", nested("a"), nested("a")) || Same("future", nested("a"), nested("b")) {
		t.Error("only the innermost value differs, and that was misjudged")
	}
}
