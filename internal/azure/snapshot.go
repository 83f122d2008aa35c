package azure

import (
	"context"
	"sync"
	"time"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// snapshotTimeout is long enough for the list of VM sizes, which takes Azure several seconds.
const snapshotTimeout = 30 * time.Second

// Supply fills in what the checks want to know from Azure about s.Cluster and the given
// subnets. What cannot be read goes into s.Unread, with the reason.
func (c *Client) Supply(ctx context.Context, s *cluster.Snapshot, subnetIDs []string) {
	ctx, cancel := context.WithTimeout(optional(ctx), snapshotTimeout)
	defer cancel()
	if s.Unread == nil {
		s.Unread = map[cluster.Source]string{}
	}
	if reason := c.apiVersions.whyNoPreview(); reason != "" {
		s.Unread[cluster.SourceNewerAPI] = reason
	}
	var (
		reads sync.WaitGroup
		mu    sync.Mutex
	)
	for source, fill := range map[cluster.Source]func() error{
		cluster.SourceSizes:       func() (err error) { s.Sizes, err = c.sizes(ctx, s.Cluster.Location); return err },
		cluster.SourceQuotas:      func() (err error) { s.Quotas, err = c.quotas(ctx, s.Cluster.Location); return err },
		cluster.SourceSubnets:     func() (err error) { s.Subnets, err = c.subnets(ctx, subnetIDs); return err },
		cluster.SourceLocks:       func() (err error) { s.Locks, err = c.locks(ctx, s.Cluster.NodeResourceGroup); return err },
		cluster.SourcePermissions: func() (err error) { s.Permissions, err = c.permissions(ctx); return err },
		cluster.SourceVersions:    func() (err error) { s.Versions, err = c.versions(ctx); return err },
		cluster.SourceMaintenance: func() (err error) {
			s.MaintenanceWindows, err = c.maintenanceWindows(ctx, s.Cluster.AutoUpgrades)
			return err
		},
	} {
		reads.Go(func() {
			if err := fill(); err != nil {
				mu.Lock()
				defer mu.Unlock()
				s.Unread[source] = unreadReason(err)
			}
		})
	}
	var unread string
	s.LatestImages, unread = c.latestImages(ctx, s.Cluster, s.Pools)
	reads.Wait()
	if unread != "" {
		s.Unread[cluster.SourceImages] = unread
	}
}

// unreadReason is brief about a missing right, which is the usual case.
func unreadReason(err error) string {
	e := withAction("", err)
	if isForbidden(e) {
		return "this identity may not " + e.Action
	}
	e.Fix = "" // The fixes are about the cluster, which was read.
	return e.Error()
}

// readNonEmptyList reads a list that is never truly empty. Azure may answer with an empty one
// where the identity lacks a right, and a check must not take that for a fact.
func readNonEmptyList[T any](ctx context.Context, c *Client, action, address string) ([]T, error) {
	items, err := readList[T](ctx, c, action, address)
	if err == nil && len(items) == 0 {
		err = refused(action, "Azure listed none")
	}
	return items, err
}

func (c *Client) versions(ctx context.Context) ([]string, error) {
	const action = "list the versions that a pool may have"
	reply, err := c.aks.NewAgentPoolsClient().GetAvailableAgentPoolVersions(ctx, c.id.ResourceGroup, c.id.Name, nil)
	if err != nil {
		return nil, c.callError(action, err)
	}
	var versions []string
	for _, item := range deref(reply.Properties).AgentPoolVersions {
		versions = append(versions, deref(deref(item).KubernetesVersion))
	}
	if len(versions) == 0 {
		return nil, refused(action, "Azure listed none")
	}
	return versions, nil
}
