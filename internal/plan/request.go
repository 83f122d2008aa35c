package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// Command is the kind of a request, named as on the command line.
type Command string

// The commands that write.
const (
	Rotate   Command = "rotate"
	Promote  Command = "promote-system"
	Retire   Command = "retire"
	Migrate  Command = "migrate-availabilityset"
	Rollback Command = "rollback"
	Abandon  Command = "abandon"
)

// Recovers reports whether the command undoes or ends an earlier run.
func (c Command) Recovers() bool { return c == Rollback || c == Abandon }

// Request is what a user asked for. It is stored in the journal and in saved plans.
type Request struct {
	Command Command `json:"command"`
	// Pools are the changes of a rotation.
	Pools []pool.Request `json:"pools,omitempty"`
	// InOrder keeps the order of Pools, after the System pools.
	InOrder bool `json:"inOrder,omitempty"`
	// AllPools is a change for every pool. The plan fills in Pools from it.
	AllPools *pool.Request `json:"allPools,omitempty"`
	// Nodes, in sorted order, are the only ones to replace in the one pool of Pools.
	Nodes []string `json:"nodes,omitempty"`
	// NodeImageOnly replaces those of Pools for which there is a newer node image.
	NodeImageOnly bool `json:"nodeImageOnly,omitempty"`
	// Pool is the one to promote, retire or migrate.
	Pool string `json:"pool,omitempty"`
	// From is the System pool that a promotion demotes, and with DeleteOld retires.
	From       string `json:"from,omitempty"`
	DeleteOld  bool   `json:"deleteOld,omitempty"`
	ToScaleSet bool   `json:"toScaleSet,omitempty"`
	TempName   string `json:"tempName,omitempty"`

	BatchSize  BatchSize `json:"batchSize,omitempty"`
	LetAKSRoll bool      `json:"letAksRoll,omitempty"`
	// MoveMaxCount caps a new pool's autoscaler while the pool it replaces still exists.
	MoveMaxCount int `json:"moveMaxCount,omitempty"`

	// Refusals are cluster replacements in a Terraform plan that no rotation avoids.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Notes say how the request was read from its source.
	Notes []string `json:"notes,omitempty"`
}

// Refusal names a Terraform resource and the attribute for which it would be destroyed.
type Refusal struct {
	Address   string `json:"address"`
	Attribute string `json:"attribute"`
}

// Equal reports whether two requests ask for the same, in whatever order and spelling.
func (r Request) Equal(other Request) bool {
	if len(r.asked()) != len(other.asked()) {
		return false
	}
	for _, asked := range r.asked() {
		if !slices.ContainsFunc(other.asked(), asked.Equal) {
			return false
		}
	}
	bare := func(r Request) Request {
		r.Pools, r.AllPools, r.InOrder, r.Refusals, r.Notes = nil, nil, false, nil, nil
		return r
	}
	return reflect.DeepEqual(bare(r), bare(other))
}

// asked returns the changes as the user gave them. Which pools --all-pools covers differs during a run, so that is no part of it.
func (r Request) asked() []pool.Request {
	if r.AllPools == nil {
		return r.Pools
	}
	each := *r.AllPools
	each.Pool = "--all-pools"
	return []pool.Request{each}
}

// String names the request in one line.
func (r Request) String() string {
	words := []string{string(r.Command)}
	for _, asked := range r.asked() {
		words = append(words, strings.TrimSuffix(asked.String(), " ()"))
	}
	if len(r.Nodes) > 0 {
		words = append(append(words, "--nodes"), r.Nodes...)
	}
	for _, option := range [][2]string{{"--pool", r.Pool}, {"--from", r.From}, {"--batch-size", string(r.BatchSize)}} {
		if option[1] != "" {
			words = append(words, option[:]...)
		}
	}
	if r.NodeImageOnly {
		words = append(words, "--node-image-only")
	}
	if r.DeleteOld {
		words = append(words, "--delete-old")
	}
	if r.ToScaleSet {
		words = append(words, "--to-scale-set")
	}
	return strings.Join(words, " ")
}

// Subnets lists the subnets that the pools use or are asked to use.
func (r Request) Subnets(pools []pool.Pool) []string {
	pools = slices.Clone(pools)
	for _, asked := range r.asked() {
		pools = append(pools, pool.Pool{}.With(asked.Edits...))
	}
	var ids []string
	for _, p := range pools {
		for _, path := range []string{pool.NodeSubnet, pool.PodSubnet} {
			if id := p.Properties.Text(path); id != "" && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// BatchSize caps the extra nodes of a move, as "N" or "P%". Empty is the whole pool.
type BatchSize string

// ParseBatchSize reads the value of --batch-size.
func ParseBatchSize(text string) (BatchSize, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil || number < 1 || percent && number > 100:
		return "", fmt.Errorf("%q is not a batch size: use a number of nodes, or 1%% to 100%%", text)
	case !percent:
		return BatchSize(strconv.Itoa(number)), nil
	case number == 100:
		return "", nil
	default:
		return BatchSize(strconv.Itoa(number) + "%"), nil
	}
}

// Nodes returns the size of a batch for a pool of count nodes, or 0 when one batch holds them all.
func (b BatchSize) Nodes(count int) int {
	digits, percent := strings.CutSuffix(string(b), "%")
	nodes, _ := strconv.Atoi(digits)
	if percent {
		// Rounding down keeps the cap a cap.
		nodes = max(1, count*nodes/100)
	}
	if nodes >= count {
		return 0
	}
	return nodes
}
