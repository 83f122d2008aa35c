package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
)

// NodeTemplate predicts the nodes that a pool will get.
type NodeTemplate struct {
	Pool pool.Pool
	// Zones has the values of the zone label, those that hold most of examplePool's nodes first.
	Zones []string

	snapshot *cluster.Snapshot
	// example is the live node that tells most about them, and examplePool its pool. Both may be empty.
	example     *corev1.Node
	examplePool pool.Pool
	// related is set when the pool is examplePool or replaces it.
	related bool
}

// NewNodeTemplate learns from a live node, by preference one of the pool itself or of the predecessor that it replaces.
func NewNodeTemplate(snapshot *cluster.Snapshot, spec pool.Pool, predecessor string) NodeTemplate {
	t := NodeTemplate{snapshot: snapshot, Pool: spec, example: &corev1.Node{}}
	rank := func(node *corev1.Node) int {
		rank := 2 * slices.Index([]bool{
			cluster.PoolOf(node) == spec.Name, cluster.PoolOf(node) == predecessor, node.Labels[corev1.LabelOSStable] == osOf(spec), true,
		}, true)
		if !cluster.NodeReady(node) {
			rank++
		}
		return rank
	}
	if len(snapshot.Objects.Nodes) > 0 {
		t.example = slices.MinFunc(snapshot.Objects.Nodes, func(a, b *corev1.Node) int { return rank(a) - rank(b) })
		t.examplePool, _ = pool.Find(snapshot.Pools, cluster.PoolOf(t.example))
		t.related = slices.Contains([]string{spec.Name, predecessor}, cluster.PoolOf(t.example))
	}
	t.Zones = t.zoneValues()
	return t
}

// Zonal reports whether the nodes are in availability zones.
func (t NodeTemplate) Zonal() bool { return len(t.Pool.Properties.Strings(pool.Zones)) > 0 }

func (t NodeTemplate) zoneValues() []string {
	population := map[string]int{}
	for _, node := range cluster.InPool(t.snapshot.Objects.Nodes, t.examplePool.Name) {
		population[cluster.ZoneOf(node)]++
	}
	var values []string
	zones := t.Pool.Properties.Strings(pool.Zones)
	if size, _ := t.snapshot.Size(t.Pool.VMSize()); slices.Contains(zones, "auto") {
		zones = size.Zones
	}
	for _, zone := range zones {
		values = append(values, strings.ToLower(strings.ReplaceAll(t.snapshot.Cluster.Location, " ", ""))+"-"+zone)
	}
	// Without zones the label holds a fault domain.
	if len(values) == 0 && t.related && len(t.examplePool.Properties.Strings(pool.Zones)) == 0 {
		values = slices.Collect(maps.Keys(population))
	}
	if len(values) == 0 {
		return []string{"0"}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(population[b]-population[a], strings.Compare(a, b)) })
	return values
}

// Nodes returns the pool's nodes from one number up to, but not including, another. They take the zones in turn.
func (t NodeTemplate) Nodes(from, to int) []*corev1.Node {
	var sizes []string
	for _, name := range slices.Sorted(maps.Keys(t.Pool.Sizes())) {
		sizes = append(sizes, slices.Repeat([]string{name}, max(t.Pool.Sizes()[name], 1))...)
	}
	shapes := map[string]*corev1.Node{}
	var nodes []*corev1.Node
	for i := from; i < to; i++ {
		size := sizes[i%len(sizes)]
		if shapes[size] == nil {
			shapes[size] = &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Labels: t.labels(size)},
				Spec:       corev1.NodeSpec{Taints: lastingTaints(t.Pool, t.example, t.examplePool)},
				Status:     corev1.NodeStatus{Allocatable: t.allocatable(size)},
			}
			t.dropUnprovided(shapes[size])
		}
		node := *shapes[size]
		// No real node has a space in its name.
		node.Name = fmt.Sprintf("new %s %d", t.Pool.Name, i)
		node.Labels = maps.Clone(node.Labels)
		node.Labels[corev1.LabelHostname] = node.Name
		for _, key := range cluster.ZoneLabels {
			node.Labels[key] = t.Zones[i%len(t.Zones)]
		}
		if !t.Zonal() {
			node.Labels[cluster.DiskZoneLabel] = ""
		}
		nodes = append(nodes, &node)
	}
	return nodes
}

// Samples returns one node for each zone.
func (t NodeTemplate) Samples() []*corev1.Node { return t.Nodes(0, len(t.Zones)) }
