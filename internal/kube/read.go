package kube

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

const (
	requestTimeout = time.Minute
	pageSize       = 500
)

// Read fills the snapshot's Objects and Denied. Nodes and pods are needed;
// any other source that cannot be read is recorded in Unread, unless it is optional.
func Read(ctx context.Context, client kubernetes.Interface, s *cluster.Snapshot, stateNamespace string) error {
	if s.Unread == nil {
		s.Unread = map[cluster.Source]string{}
	}
	s.Objects.ReadAt = time.Now()
	var mu sync.Mutex
	noteUnread := func(source cluster.Source, err error) {
		mu.Lock()
		defer mu.Unlock()
		s.Unread[source] = err.Error()
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.Denied, err = Reread(groupCtx, func() ([]cluster.Right, error) { return denied(groupCtx, client, stateNamespace) })
		if err != nil {
			noteUnread(cluster.SourceRights, err)
		}
		return ctx.Err()
	})
	for _, r := range resources(client) {
		if !r.is(planned) {
			continue
		}
		group.Go(func() error {
			_, err := Reread(groupCtx, func() (struct{}, error) { return struct{}{}, r.read(groupCtx, &s.Objects) })
			switch {
			case err == nil, r.is(optional) && apierrors.IsForbidden(err):
			case r.is(essential) && apierrors.IsForbidden(err):
				return fmt.Errorf("read %s: %w; bind the roles in docs/access/rbac.yaml to this identity", r.name, err)
			case r.is(essential) || ctx.Err() != nil:
				return fmt.Errorf("read %s: %w", r.name, err)
			default:
				noteUnread(cluster.Source(r.name), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// List reads everything that a [Cache] holds from the API server, for a decision that must
// not rest on a watch. Pods come last, so that they are the most recent of all.
func List(ctx context.Context, client kubernetes.Interface) (*cluster.Objects, error) {
	objects := &cluster.Objects{}
	read := func(r resource) error {
		err := r.read(ctx, objects)
		if err == nil || r.is(optional) && apierrors.IsForbidden(err) {
			return nil
		}
		return fmt.Errorf("list %s: %w", r.name, err)
	}
	var group errgroup.Group
	var pods resource
	for _, r := range resources(client) {
		if r.name == podsResource {
			pods = r
		} else if r.is(watched) {
			group.Go(func() error { return read(r) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := read(pods); err != nil {
		return nil, err
	}
	return objects, nil
}

// listAll trims each page while the next is fetched. It returns nothing unless all pages came.
func listAll[T object, List runtime.Object](ctx context.Context, client listWatcher[List]) ([]T, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return listPage(ctx, client, options)
	})
	pages.PageBufferSize = 1
	var items []T
	// Each item gets its own allocation, as a decoded page has spare capacity.
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		item, err := trimmed[T](object)
		if err != nil {
			return err
		}
		if len(items) > 0 {
			shareWithSibling(item, items[len(items)-1])
		}
		items = append(items, item)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func listPage[List runtime.Object](ctx context.Context, client listWatcher[List], options metav1.ListOptions) (List, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Any other version may be answered from a stale cache, and in one piece.
	options.ResourceVersion, options.Limit = "", pageSize
	return client.List(ctx, options)
}

// shareWithSibling lets a pod point to the equal parts of the one listed before it.
// Lists are sorted by name, so a workload's pods come together and hold one copy.
func shareWithSibling(object, previous runtime.Object) {
	pod, isPod := object.(*corev1.Pod)
	sibling, _ := previous.(*corev1.Pod)
	if !isPod || pod.GenerateName != sibling.GenerateName {
		return
	}
	share(&pod.Labels, &sibling.Labels)
	share(&pod.OwnerReferences, &sibling.OwnerReferences)
	share(&pod.Spec.Containers, &sibling.Spec.Containers)
	share(&pod.Spec.InitContainers, &sibling.Spec.InitContainers)
	share(&pod.Spec.Volumes, &sibling.Spec.Volumes)
	share(&pod.Spec.Tolerations, &sibling.Spec.Tolerations)
	share(&pod.Spec.NodeSelector, &sibling.Spec.NodeSelector)
	share(&pod.Spec.SecurityContext, &sibling.Spec.SecurityContext)
	share(&pod.Spec.Affinity, &sibling.Spec.Affinity)
	share(&pod.Spec.TopologySpreadConstraints, &sibling.Spec.TopologySpreadConstraints)
}

func share[T any](field, with *T) {
	if reflect.DeepEqual(field, with) {
		*field = *with
	}
}
