package rotate

import (
	"context"
	"sync"

	"github.com/aksrotate/aksrotate/internal/azure"
)

// turns lets Azure operations on different pools overlap, until Azure refuses one for that.
// From then on they go one at a time. That Azure allows it rests on a user's report (Azure/AKS#1913).
type turns struct {
	mutex   sync.Mutex
	holders int
	// shared is set once there were two holders, and refused once one of two has had a 409.
	shared, refused bool
	// freed is closed when a holder leaves. It is nil while nobody waits.
	freed chan struct{}
}

// turn is one goal's place among the turns.
type turn struct {
	*turns
	held bool
}

func (t *turns) join() *turn { return &turn{turns: t} }

func (t *turns) oneAtATime() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.refused
}

func (t *turns) overlapped() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.shared
}

// await returns once the pool may be written to. It comes before the read, which a long wait would outdate.
func (t *turn) await(ctx context.Context) error {
	for freed := t.take(); freed != nil; freed = t.take() {
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// take returns nil with the turn held, or else a channel to wait on.
func (t *turn) take() <-chan struct{} {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	switch {
	case t.held:
	case t.refused && t.holders > 0:
		if t.freed == nil {
			t.freed = make(chan struct{})
		}
		return t.freed
	default:
		t.shared = t.shared || t.holders > 0
		t.held, t.holders = true, t.holders+1
	}
	return nil
}

func (t *turn) leave() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.held {
		t.held, t.holders = false, t.holders-1
	}
	if t.freed != nil {
		close(t.freed)
		t.freed = nil
	}
}

// conflict gives up the turn after a 409, and reports whether that is the first sign that operations cannot overlap.
func (t *turn) conflict() (first bool) {
	defer t.leave()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	first = t.holders > 1 && !t.refused
	t.refused = t.refused || first
	return first
}

// noticeConflict makes a write tell its turn when Azure is busy.
func (x *executor) noticeConflict(t *turn, w *write) {
	send := w.send
	w.send = func(ctx context.Context) (operation, error) {
		running, err := send(ctx)
		if azure.ClassOf(err) == azure.Busy && t.conflict() {
			x.warn("Azure refused an operation on pool %s while another was running, so they go one at a time from here on", w.intent.Pool)
		}
		return running, err
	}
}
