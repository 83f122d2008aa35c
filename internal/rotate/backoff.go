package rotate

import (
	"context"
	"errors"
	"time"

	"k8s.io/utils/clock"

	"github.com/aksrotate/aksrotate/internal/delay"
)

// ErrTimeout ends a wait in which nothing has progressed.
var ErrTimeout = errors.New("--move-timeout has expired")

const firstDelay = 200 * time.Millisecond

// backoff paces a retry loop: short pauses first, and a limit on the whole.
type backoff struct {
	clock    clock.Clock
	next     time.Duration
	deadline time.Time
}

// newBackoff returns a backoff. A limit of 0 is none.
func newBackoff(clock clock.Clock, limit time.Duration) *backoff {
	b := &backoff{clock: clock, next: firstDelay}
	if limit > 0 {
		b.deadline = clock.Now().Add(limit)
	}
	return b
}

// wait sleeps, for no less than a server has asked.
func (b *backoff) wait(ctx context.Context, atLeast time.Duration) error {
	if !b.deadline.IsZero() && b.clock.Now().Add(atLeast).After(b.deadline) {
		return ErrTimeout
	}
	length := max(b.next, atLeast)
	b.next = delay.Longer(b.next)
	return sleep(ctx, b.clock, length)
}

func sleep(ctx context.Context, clock clock.Clock, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-clock.After(length):
		return nil
	}
}
