package rotate

import (
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/journal"
	"github.com/aksrotate/aksrotate/internal/pool"
)

func TestDriftIsOnlyWhatOthersChanged(t *testing.T) {
	seen := pool.Pool{Name: "apps"}.With(set(pool.Count, 2), set(pool.Mode, pool.User), set(pool.MaxCount, 5))
	label, promote, filledIn := set("nodeLabels.a", "b"), set(pool.Mode, pool.System), set(pool.MaxPods, 30)
	updating := func(name string, edits ...pool.Edit) *journal.Intent {
		return &journal.Intent{Action: journal.ActionUpdate, Pool: name, Edits: edits}
	}
	for name, c := range map[string]struct {
		live   []pool.Edit
		intent *journal.Intent
		want   []string
	}{
		"count and state":               {[]pool.Edit{set(pool.Count, 7), set("provisioningState", pool.Failed)}, nil, nil},
		"a setting":                     {[]pool.Edit{promote, label}, nil, []string{pool.Mode, pool.Labels}},
		"our write, not yet applied":    {nil, updating("apps", promote), nil},
		"our write, applied":            {[]pool.Edit{promote, label}, updating("apps", promote, label), nil},
		"our write to another pool":     {[]pool.Edit{promote}, updating("other", promote), []string{pool.Mode}},
		"a default that our write drew": {[]pool.Edit{promote, filledIn}, updating("apps", promote), nil},
		"that setting with no write":    {[]pool.Edit{filledIn}, nil, []string{pool.MaxPods}},
		"a label beside our write":      {[]pool.Edit{promote, label}, updating("apps", promote), []string{pool.Labels}},
		"a bound beside our write":      {[]pool.Edit{set(pool.MaxCount, 9)}, updating("apps", promote), []string{pool.MaxCount}},
		"what Azure adds on a create":   {[]pool.Edit{label, filledIn}, &journal.Intent{Action: journal.ActionCreate, Pool: "apps"}, nil},
	} {
		var got []string
		for _, change := range drift(seen, seen.With(c.live...), c.intent) {
			got = append(got, change.Property)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
