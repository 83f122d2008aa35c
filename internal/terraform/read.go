package terraform

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// Result is what a Terraform plan asks of one cluster's pools.
type Result struct {
	// Pools is sorted by name, and empty when there are Refusals.
	Pools    []pool.Request
	Refusals []Refusal
	Notes    []string
}

// Refusal is a reason for Terraform to destroy the cluster that no rotation avoids.
type Refusal struct {
	Address string `json:"address"`
	// Attribute is a dotted path, or another cause in parentheses.
	Attribute string `json:"attribute"`
}

type reader struct {
	plan *planFile
	id   cluster.ID
	// clusters are the resources that are this cluster, and pools those that are or were its pools.
	clusters, pools []resource
	result          Result
	problems        []error
}

// ReadPlan takes the changes to a cluster's pools from the output of terraform show -json.
func ReadPlan(planJSON []byte, id cluster.ID) (Result, error) {
	plan, err := parsePlan(planJSON)
	if err != nil {
		return Result{}, err
	}
	r := &reader{plan: plan, id: id}
	r.findResources()
	if len(r.clusters)+len(r.pools) == 0 && len(r.problems) == 0 {
		return r.readUnrelated()
	}
	for _, c := range r.clusters {
		r.findRefusals(c)
	}
	if len(r.result.Refusals) > 0 {
		return r.result, nil
	}
	for _, c := range r.clusters {
		r.readCluster(c)
	}
	for _, p := range r.pools {
		r.readPool(p)
	}
	r.sortPools()
	if err := errors.Join(r.problems...); err != nil {
		return Result{}, err
	}
	return r.result, nil
}

func (r *reader) note(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

func (r *reader) findResources() {
	// A pool's cluster id is unknown while any cluster is new or replaced.
	ours, others := false, false
	for _, c := range r.plan.resources(clusterType) {
		if r.id.Is(c.clusterID()) {
			r.clusters, ours = append(r.clusters, c), ours || c.creates()
		} else {
			others = others || c.creates()
		}
	}
	for _, p := range r.plan.resources(poolType) {
		switch {
		case p.DeposedKey != "":
		case r.id.Is(p.clusterID()), r.id.Is(text(member(p.Change.Before, clusterIDName))):
			r.pools = append(r.pools, p)
		case p.clusterID() != "", others && !ours:
		case ours && !others:
			r.pools = append(r.pools, p)
		default:
			r.problems = append(r.problems, unknownValue(p, clusterIDName))
		}
	}
}

// readUnrelated keeps a check in CI from passing because it was aimed at the wrong cluster.
func (r *reader) readUnrelated() (Result, error) {
	var others []string
	for _, other := range r.plan.clusters() {
		others = append(others, other.String())
	}
	switch {
	case len(others) > 0:
		return Result{}, fmt.Errorf("the plan does not mention cluster %s, only %s", r.id, strings.Join(others, ", "))
	case len(r.plan.resources(clusterType)) > 0:
		return Result{}, fmt.Errorf("the plan creates a cluster and does not know %s: plan with the state that holds it, or import it", r.id.Name)
	}
	r.note("The Terraform plan has no AKS cluster or node pool.")
	return r.result, nil
}

func (r *reader) findRefusals(c resource) {
	var causes []string
	switch {
	case !c.deletes() && !c.replaces():
	case !c.creates():
		causes = []string{"(destroyed and not created again)"}
	case c.forcedBy() != "":
		causes = []string{"(" + c.forcedBy() + ")"}
	case len(c.replacePaths()) == 0:
		causes = []string{"(the plan names no attribute)"}
	default:
		causes = slices.DeleteFunc(c.replacePaths(), func(path string) bool { return r.rotatable(c, path) })
	}
	for _, cause := range slices.Compact(causes) {
		r.result.Refusals = append(r.result.Refusals, Refusal{c.Address, cause})
	}
}

// rotatable reports whether a new default pool would satisfy a change that Terraform replaces the cluster for.
func (r *reader) rotatable(c resource, path string) bool {
	name, inPool := strings.CutPrefix(path, defaultPool+".")
	if !inPool {
		return false
	}
	before, after := c.beforeAndAfter()
	setting, known := settingOf(name)
	switch {
	case name == nameName:
		// With its own pool gone, the provider takes any System pool for the default one.
		return !slices.ContainsFunc(r.pools, func(p resource) bool {
			return flatten(p.Change.Before).poolName(nameName) == before.poolName(nameName)
		})
	case setting == pool.Type:
		return after[name] != pool.AvailabilitySet
	default:
		return known || isBlock(name)
	}
}

// beforeAndAfter returns the attributes of the resource's pool before and after the change.
func (r resource) beforeAndAfter() (before, after values) {
	return flatten(r.poolPart(r.Change.Before)), flatten(r.poolPart(r.Change.After))
}

func (r resource) poolPart(object any) any {
	if r.Type == clusterType {
		return first(member(object, defaultPool))
	}
	return object
}

func (r *reader) readCluster(c resource) {
	if c.Change.After == nil || c.Change.Actions.NoOp() {
		return
	}
	if c.replaces() {
		r.note("Terraform would destroy the cluster (%s) because of %s. A rotation makes that change instead: do not apply this Terraform plan.",
			c.Address, strings.Join(c.replacePaths(), ", "))
	} else if names := changedBesidesPool(c); len(names) > 0 {
		r.note("The plan also changes %s of %s, which is left to Terraform: plan again afterwards.", strings.Join(names, ", "), c.Address)
	}
	if member(c.Change.AfterUnknown, defaultPool) == true {
		r.problems = append(r.problems, unknownValue(c, ""))
		return
	}
	r.request(c, false)
}

func changedBesidesPool(c resource) []string {
	after, _ := c.Change.After.(map[string]any)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool {
		return strings.EqualFold(name, defaultPool) || hasUnknown(member(c.Change.AfterUnknown, name)) || equivalent(member(c.Change.Before, name), after[name])
	})
}

// equivalent compares two values of an attribute, taking the spellings of unset as one.
func equivalent(a, b any) bool {
	switch typed := a.(type) {
	case []any:
		return slices.EqualFunc(typed, list(b), equivalent)
	case map[string]any:
		other, _ := b.(map[string]any)
		keys := slices.Concat(slices.Collect(maps.Keys(typed)), slices.Collect(maps.Keys(other)))
		return !slices.ContainsFunc(keys, func(key string) bool { return !equivalent(typed[key], other[key]) })
	default:
		return isUnset(a) && isUnset(b) || reflect.DeepEqual(a, b)
	}
}

func (r *reader) readPool(p resource) {
	wasOurs := r.id.Is(text(member(p.Change.Before, clusterIDName)))
	staysOurs := p.Change.After != nil && (p.clusterID() == "" || r.id.Is(p.clusterID()))
	switch {
	case p.Change.Actions.NoOp():
	case staysOurs:
		r.request(p, !wasOurs)
	case p.deletes():
		r.noteDestroyed(p)
	}
	if cause := p.forcedBy(); cause != "" {
		r.note("Terraform would replace %s without a change of settings (%s). That is left alone: aksrotate rotate --recreate does it.", p.Address, cause)
	}
}

func (r *reader) noteDestroyed(p resource) {
	name := flatten(p.Change.Before).poolName(nameName)
	for _, other := range slices.Concat(r.clusters, r.pools) {
		if _, after := other.beforeAndAfter(); other != p && after.poolName(nameName) == name {
			r.note("Terraform would destroy pool %s (%s) although %s has that name: move it in the state instead.", name, p.Address, other.Address)
			return
		}
	}
	r.note("Terraform would destroy pool %s (%s). It is left alone: aksrotate retire --pool %s drains it first.", name, p.Address, name)
}

func (r *reader) sortPools() {
	pools := r.result.Pools
	slices.SortStableFunc(pools, func(a, b pool.Request) int { return strings.Compare(a.Pool, b.Pool) })
	for i := 1; i < len(pools); i++ {
		if pools[i].Pool == pools[i-1].Pool {
			r.problems = append(r.problems, fmt.Errorf("%s and %s both change pool %s: make one change at a time",
				pools[i-1].Terraform.Address, pools[i].Terraform.Address, pools[i].Pool))
		}
	}
}
