package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

// ErrNotSynced means that a watch is starting, or starting again.
var ErrNotSynced = errors.New("not read yet")

// Cache keeps the objects that a run needs current, by watches. It is safe for concurrent use.
type Cache struct {
	watches []resourceWatch
	notify  func()
}

type resourceWatch interface {
	run(context.Context)
	// health is nil while the watch is current.
	health() error
	copyTo(*cluster.Objects)
}

// NewCache returns a cache that is empty until [Cache.Run] is called.
func NewCache(client kubernetes.Interface) *Cache {
	c := &Cache{}
	for _, r := range resources(client) {
		if r.is(watched) {
			c.watches = append(c.watches, r.newWatch(func() { c.notify() }))
		}
	}
	return c
}

// Run watches until ctx ends. It calls notify, which must not block, after each change of an object or of [Cache.Err].
func (c *Cache) Run(ctx context.Context, notify func()) {
	c.notify = notify
	// Watch errors are reported by Err, not through client-go's log.
	ctx = logr.NewContext(ctx, logr.Discard())
	var running sync.WaitGroup
	for _, w := range c.watches {
		running.Go(func() { w.run(ctx) })
	}
	running.Wait()
}

// Err is nil while every watch is current. Otherwise it is the error that is least likely to pass, or [ErrNotSynced].
func (c *Cache) Err() error {
	var worst error
	for _, w := range c.watches {
		if err := w.health(); err != nil && (worst == nil || errors.Is(worst, ErrNotSynced) || Classify(err) > Classify(worst)) {
			worst = err
		}
	}
	return worst
}

// Objects returns what was last seen. The slices are the caller's own, but the objects must not be modified.
func (c *Cache) Objects() *cluster.Objects {
	objects := &cluster.Objects{}
	for _, w := range c.watches {
		w.copyTo(objects)
	}
	return objects
}

// watchCache keeps trimmed copies of one kind of object in a slice, so that they can be copied in one step.
// It is both ends of a [cache.Reflector]. An informer would not say when its watch is down.
type watchCache[T object, L runtime.Object] struct {
	name   string
	client listWatcher[L]
	field  func(*cluster.Objects) *[]T
	notify func()
	// optional resources are left empty if their first list or watch is forbidden.
	optional   bool
	stop       context.CancelFunc
	everSynced bool

	mu       sync.Mutex
	items    []T
	position map[types.UID]int
	err      error
}

func (c *watchCache[T, L]) run(ctx context.Context) {
	ctx, c.stop = context.WithCancel(ctx)
	defer c.stop()
	var example T
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 10 * time.Second}
	cache.NewReflectorWithOptions(c.listWatch(), example, c, cache.ReflectorOptions{Name: c.name, Backoff: &backoff}).RunWithContext(ctx)
}

func (c *watchCache[T, L]) health() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *watchCache[T, L]) copyTo(objects *cluster.Objects) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.field(objects) = slices.Clone(c.items)
}

// IsWatchListSemanticsUnSupported keeps the reflector to a list and a watch, which every server supports.
func (c *watchCache[T, L]) IsWatchListSemanticsUnSupported() bool { return true }

// listPage reads one page and trims it at once, so that a large cluster is never in memory whole.
func (c *watchCache[T, L]) listPage(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := listPage(ctx, c.client, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", c.name, err)
	}
	return list, meta.EachListItem(list, func(item runtime.Object) error {
		_, err := trimmed[T](item)
		return err
	})
}

// listWatch adapts the watchCache to a reflector, noting whether the watch is up.
func (c *watchCache[T, L]) listWatch() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := c.listPage(ctx, options)
			if err != nil {
				c.setHealth(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := c.client.Watch(ctx, options)
			if err != nil {
				err = fmt.Errorf("watch %s: %w", c.name, err)
				c.setHealth(err)
				return nil, err
			}
			c.setHealth(nil)
			return stopNotifier{watcher, sync.OnceFunc(func() { c.setHealth(ErrNotSynced) })}, nil
		},
	}, c)
}

// stopNotifier tells when the reflector has given up a watch, which can be well before it starts the next.
type stopNotifier struct {
	watch.Interface
	stopped func()
}

func (w stopNotifier) Stop() {
	w.Interface.Stop()
	w.stopped()
}

func (c *watchCache[T, L]) setHealth(err error) {
	c.change(func() {
		if c.optional && !c.everSynced && apierrors.IsForbidden(err) {
			c.stop()
			c.items, err = nil, nil
		}
		c.err, c.everSynced = err, c.everSynced || err == nil
	})
}

func (c *watchCache[T, L]) change(apply func()) {
	c.mu.Lock()
	apply()
	c.mu.Unlock()
	c.notify()
}

// Add implements [cache.ReflectorStore].
func (c *watchCache[T, L]) Add(item any) error {
	typed, err := trimmed[T](item)
	if err != nil {
		return err
	}
	c.change(func() {
		if at, known := c.position[typed.GetUID()]; known {
			c.items[at] = typed
			return
		}
		c.position[typed.GetUID()] = len(c.items)
		c.items = append(c.items, typed)
	})
	return nil
}

// Update implements [cache.ReflectorStore].
func (c *watchCache[T, L]) Update(item any) error { return c.Add(item) }

// Delete implements [cache.ReflectorStore].
func (c *watchCache[T, L]) Delete(item any) error {
	gone, err := meta.Accessor(item)
	if err != nil {
		return err
	}
	c.change(func() {
		at, known := c.position[gone.GetUID()]
		if !known {
			return
		}
		last := len(c.items) - 1
		c.items[at], c.position[c.items[last].GetUID()] = c.items[last], at
		c.items = slices.Delete(c.items, last, last+1)
		delete(c.position, gone.GetUID())
	})
	return nil
}

// Replace implements [cache.ReflectorStore].
func (c *watchCache[T, L]) Replace(list []any, _ string) error {
	items, position := make([]T, len(list)), make(map[types.UID]int, len(list))
	for at, item := range list {
		typed, err := trimmed[T](item)
		if err != nil {
			return err
		}
		items[at], position[typed.GetUID()] = typed, at
	}
	c.change(func() { c.items, c.position = items, position })
	return nil
}

// Resync implements [cache.ReflectorStore].
func (c *watchCache[T, L]) Resync() error { return nil }
