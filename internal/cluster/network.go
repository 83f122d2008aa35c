package cluster

import "github.com/aksrotate/aksrotate/internal/pool"

// Overlay reports whether the cluster uses Azure CNI Overlay.
func (n Network) Overlay() bool { return n.PluginMode == "overlay" }

// Kubenet reports whether the cluster uses kubenet.
func (n Network) Kubenet() bool { return n.Plugin == "kubenet" }

// PodsOnNodeSubnet reports whether a pool's pods take their addresses from the node subnet.
func (n Network) PodsOnNodeSubnet(p pool.Pool) bool {
	return n.Plugin == "azure" && !n.Overlay() && p.Properties.Text(pool.PodSubnet) == ""
}

// MaxPods is the pool's setting, or AKS's default for the network mode.
func (n Network) MaxPods(p pool.Pool) int {
	switch set := p.Properties.Int(pool.MaxPods); {
	case set > 0:
		return set
	case n.PodsOnNodeSubnet(p):
		return 30
	case n.Overlay():
		return 250
	default:
		return 110
	}
}
