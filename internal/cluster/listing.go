package cluster

import "github.com/aksrotate/aksrotate/internal/pool"

// Listing is what Azure alone says about a cluster and its pools.
type Listing struct {
	Cluster Cluster
	Pools   []pool.Pool
	// LatestImages has the newest node image for each pool, by name.
	LatestImages map[string]string
	// Unread says why the pools, or a latest image, are missing.
	Unread string
}
