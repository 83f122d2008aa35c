package azure

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/lifecycle"
	"github.com/aksrotate/aksrotate/internal/pool"
)

const (
	// Upgrade profiles count against a subscription's bucket of 60 requests, which gains one a second
	// (learn.microsoft.com/azure/aks/quotas-skus-regions). The burst leaves some for other clients.
	imageBurst  = 50
	imageRefill = time.Second

	imageReaders = 8
	// maxRefusals is how many clusters may fail before any has answered. By then the cause is not the cluster.
	maxRefusals = 20
)

// imageGroup has the pools for which AKS has the same latest image: those of one region, image family and version.
type imageGroup []imageOwner

type imageOwner struct {
	listing *cluster.Listing
	pool    string
}

func imageGroups(listings []*cluster.Listing) []imageGroup {
	var groups []imageGroup
	positions := map[string]int{}
	for _, listing := range listings {
		for _, p := range listing.Pools {
			if p.Image() == "" {
				continue
			}
			family, _ := lifecycle.SplitImage(p.Image())
			key := strings.ToLower(listing.Cluster.Location + " " + family + " " + p.Version())
			if _, known := positions[key]; !known {
				positions[key], groups = len(groups), append(groups, nil)
			}
			groups[positions[key]] = append(groups[positions[key]], imageOwner{listing, p.Name})
		}
	}
	return groups
}

// imageReader asks one pool of each group, and the next cluster's if that fails.
type imageReader struct {
	client  *Client
	limiter *rate.Limiter

	mu       sync.Mutex
	answered bool
	// failures has the clusters that are not worth asking again, and first the earliest of those errors.
	failures map[*cluster.Listing]error
	first    error
}

// FillLatestImages sets each listing's LatestImages, and its Unread if one is missing.
// Progress is told how many of the distinct images have been read.
func (c *Client) FillLatestImages(ctx context.Context, listings []*cluster.Listing, progress func(done, total int)) {
	c.fillLatestImages(withLimits(ctx, fleetLimits), listings, progress)
}

func (c *Client) fillLatestImages(ctx context.Context, listings []*cluster.Listing, progress func(done, total int)) {
	r := &imageReader{client: c, limiter: rate.NewLimiter(rate.Every(imageRefill), imageBurst), failures: map[*cluster.Listing]error{}}
	for _, listing := range listings {
		listing.LatestImages = map[string]string{}
	}
	groups, done := imageGroups(listings), 0
	var readers errgroup.Group
	readers.SetLimit(imageReaders)
	for _, group := range groups {
		readers.Go(func() error {
			image, err := r.read(ctx, group)
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, owner := range group {
				if err == nil {
					owner.listing.LatestImages[owner.pool] = image
				} else if owner.listing.Unread == "" {
					owner.listing.Unread = unreadReason(cmp.Or(r.failures[owner.listing], err))
				}
			}
			done++
			progress(done, len(groups))
			return nil
		})
	}
	_ = readers.Wait() // Failures are in the listings.
}

func (r *imageReader) read(ctx context.Context, group imageGroup) (image string, err error) {
	const action = "read the latest node image"
	for _, owner := range group {
		if err = r.reasonToSkip(owner.listing); err != nil {
			continue
		}
		if err = r.limiter.Wait(ctx); err != nil {
			return "", withAction(action, err)
		}
		image, err = r.client.latestImage(ctx, action, owner.listing.Cluster.ID, owner.pool)
		r.record(owner.listing, err)
		if err == nil && image == "" {
			return "", withAction(action, errors.New("Azure's reply names none"))
		}
		if err == nil {
			break
		}
	}
	return image, err
}

func (r *imageReader) reasonToSkip(listing *cluster.Listing) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.answered && len(r.failures) >= maxRefusals {
		return r.first
	}
	return r.failures[listing]
}

func (r *imageReader) record(listing *cluster.Listing, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.answered = true
	case ClassOf(err) != NotFound: // That may be only the pool, deleted since it was listed.
		r.failures[listing], r.first = err, cmp.Or(r.first, err)
	}
}

func (c *Client) latestImage(ctx context.Context, action string, id cluster.ID, poolName string) (string, error) {
	if err := checkPoolName(action, poolName); err != nil {
		return "", err
	}
	profile, err := c.aks.NewAgentPoolsClient().GetUpgradeProfile(ctx, id.ResourceGroup, id.Name, poolName, nil)
	if err != nil {
		return "", c.callError(action, err)
	}
	return deref(deref(profile.Properties).LatestNodeImageVersion), nil
}

// latestImages returns those of one cluster's pools, and why any is missing.
func (c *Client) latestImages(ctx context.Context, of cluster.Cluster, pools []pool.Pool) (images map[string]string, unread string) {
	listing := &cluster.Listing{Cluster: of, Pools: pools}
	c.fillLatestImages(ctx, []*cluster.Listing{listing}, func(int, int) {})
	return listing.LatestImages, listing.Unread
}
