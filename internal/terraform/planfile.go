// Package terraform reads pool changes from a Terraform plan, and says what to edit
// and run so that Terraform agrees with a cluster after a change. It runs nothing.
package terraform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

const howToShow = "run terraform plan -out=tfplan, then terraform show -json tfplan > tf.json"

// planFile is the part of a plan that matters here. A plan holds credentials, so
// no error or note may quote a value from it other than a pool's own settings.
type planFile struct {
	FormatVersion string                   `json:"format_version"`
	Errored       bool                     `json:"errored"`
	Changes       []*tfjson.ResourceChange `json:"resource_changes"`
	Configuration struct {
		Root *module `json:"root_module"`
	} `json:"configuration"`

	// These only tell a plan from a state.
	PlannedValues *struct{} `json:"planned_values"`
	Values        *struct{} `json:"values"`
	Lineage       string    `json:"lineage"`
}

func parsePlan(text []byte) (*planFile, error) {
	var plan planFile
	text = bytes.TrimSpace(text)
	if err := json.Unmarshal(text, &plan); err != nil {
		return nil, fmt.Errorf("%s: %s", describeUnreadable(text, err), howToShow)
	}
	major, _, _ := strings.Cut(plan.FormatVersion, ".")
	switch {
	case plan.Lineage != "" || plan.Values != nil:
		return nil, errors.New("this is a Terraform state, not a plan: " + howToShow)
	case plan.PlannedValues == nil && plan.Changes == nil:
		return nil, errors.New("this JSON is not a Terraform plan: " + howToShow)
	case !slices.Contains([]string{"", "0", "1"}, major):
		return nil, errors.New("the plan's format_version is newer than 1.x, which is the last that this release reads")
	case plan.Errored:
		return nil, errors.New("the plan is incomplete, as Terraform stopped with an error: fix that and plan again")
	case slices.ContainsFunc(plan.Changes, func(r *tfjson.ResourceChange) bool { return r == nil || r.Change == nil }):
		return nil, errors.New("the plan has a resource without its change: " + howToShow)
	}
	return &plan, nil
}

// describeUnreadable does not pass on the decoder's message, which may quote the input.
func describeUnreadable(text []byte, err error) string {
	firstLine, _, _ := bytes.Cut(text, []byte("\n"))
	var syntax *json.SyntaxError
	switch {
	case len(text) == 0:
		return "the plan is empty"
	case bytes.HasPrefix(text, []byte("PK\x03\x04")):
		return "this is Terraform's binary plan file"
	case bytes.Contains(firstLine, []byte(`"@level"`)):
		return "this is the log that terraform plan -json prints, not a plan"
	case bytes.HasPrefix(text, []byte("[command]")):
		return "the plan is mixed with a wrapper's output (in setup-terraform, set terraform_wrapper: false)"
	case !errors.As(err, &syntax):
		return "this JSON is not a Terraform plan"
	case text[0] == '{' && text[len(text)-1] != '}' && syntax.Offset >= int64(len(text)):
		return "the plan is cut short"
	default:
		return fmt.Sprintf("the plan is not JSON, or is nested too deeply, at byte %d", syntax.Offset)
	}
}

// resources returns the changes to the managed resources that match.
func (p *planFile) resources(matches func(resource) bool) []resource {
	var found []resource
	for _, change := range p.Changes {
		if r := (resource{change}); r.Mode != tfjson.DataResourceMode && matches(r) {
			found = append(found, r)
		}
	}
	return found
}

// Clusters lists the existing clusters that a plan mentions.
func Clusters(planJSON []byte) ([]cluster.ID, error) {
	plan, err := parsePlan(planJSON)
	if err != nil {
		return nil, err
	}
	return plan.clusters(), nil
}

func (p *planFile) clusters() []cluster.ID {
	var ids []cluster.ID
	for _, r := range p.resources(func(r resource) bool { return r.isCluster() || r.isPool() || r.isClusterUpdate() }) {
		parsed, err := arm.ParseResourceID(r.clusterID())
		if err != nil {
			continue // a cluster that is still to be created has no id
		}
		id := cluster.ID{Subscription: parsed.SubscriptionID, ResourceGroup: parsed.ResourceGroupName, Name: parsed.Name}
		if !slices.ContainsFunc(ids, func(other cluster.ID) bool { return other.Is(id.String()) }) {
			ids = append(ids, id)
		}
	}
	return ids
}

// member returns a key of a JSON object, in any letter case, or nil.
func member(object any, key string) any {
	members, _ := object.(map[string]any)
	if value, found := members[key]; found {
		return value
	}
	for name, value := range members {
		if strings.EqualFold(name, key) {
			return value
		}
	}
	return nil
}

func text(value any) string {
	typed, _ := value.(string)
	return typed
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

// first returns the object of a block that appears at most once.
func first(block any) any {
	if items := list(block); len(items) > 0 {
		return items[0]
	}
	return nil
}

// isUnset reports whether a value is one of the provider's many spellings of unset.
func isUnset(value any) bool {
	switch typed := value.(type) {
	case []any:
		return len(typed) == 0
	case map[string]any:
		return len(typed) == 0
	default:
		return value == nil || value == "" || value == false || value == 0.0
	}
}

// hasUnknown reports whether any part of a value of after_unknown is true.
func hasUnknown(value any) bool {
	switch typed := value.(type) {
	case []any:
		return slices.ContainsFunc(typed, hasUnknown)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(typed)), hasUnknown)
	default:
		return value == true
	}
}
