package journal

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/aksrotate/aksrotate/internal/kube"
)

const leaseDuration = 20 * time.Second

var errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, Name, errors.New("no role"))

func acquire(t *testing.T, c *client, identity string) (*Lock, error) {
	t.Helper()
	lock, err := Acquire(t.Context(), c, LockOptions{Namespace: DefaultNamespace, Identity: identity, Duration: leaseDuration, Waiting: func(Holder) {}})
	if err == nil {
		t.Cleanup(lock.stop)
	}
	return lock, err
}

func mustAcquire(t *testing.T, c *client, identity string) *Lock {
	t.Helper()
	lock, err := acquire(t, c, identity)
	if err != nil {
		t.Fatal(err)
	}
	return lock
}

func holderName(t *testing.T, s *server) string {
	t.Helper()
	holder, err := ReadHolder(t.Context(), s.connect(), DefaultNamespace)
	if err != nil {
		t.Fatal(err)
	}
	if holder == nil {
		return ""
	}
	return holder.Identity
}

func TestAcquire(t *testing.T) {
	for name, c := range map[string]struct {
		before func(t *testing.T, s *server, own *client)
		// It takes at least wait, and at most a poll or two more.
		wait   time.Duration
		holder string
		fails  func(error) bool
	}{
		"a free lock": {before: func(*testing.T, *server, *client) {}, holder: "second"},
		"a live holder is found out by its first renewal": {
			before: func(t *testing.T, s *server, _ *client) { mustAcquire(t, s.connect(), "first") },
			wait:   leaseDuration / 5, holder: "first", fails: func(err error) bool {
				held, is := errors.AsType[*HeldError](err)
				return is && held.Holder.Identity == "first"
			},
		},
		"a killed holder is waited out, however old its last renewal looks": {
			before: func(t *testing.T, s *server, _ *client) {
				mustAcquire(t, s.connect(), "first").stop()
				time.Sleep(time.Hour)
			},
			wait: leaseDuration, holder: "second",
		},
		"a holder that has released it is not": {
			before: func(t *testing.T, s *server, _ *client) {
				if err := mustAcquire(t, s.connect(), "first").Release(t.Context()); err != nil {
					t.Fatal(err)
				}
			},
			holder: "second",
		},
		"the reply to its own create is lost": {before: func(_ *testing.T, _ *server, own *client) { own.loseReply() }, holder: "second"},
		"a short refusal": {
			before: func(_ *testing.T, _ *server, own *client) {
				own.fail(errForbidden)
				time.AfterFunc(5*time.Second, func() { own.fail(nil) })
			},
			wait: 5 * time.Second, holder: "second",
		},
		"a lasting refusal": {before: func(_ *testing.T, _ *server, own *client) { own.fail(errForbidden) }, wait: kube.DeniedGrace, fails: apierrors.IsForbidden},
		"no answer": {
			before: func(_ *testing.T, _ *server, own *client) { own.fail(errNoAnswer) },
			wait:   requestTimeout, fails: func(err error) bool { return errors.Is(err, errNoAnswer) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{}
				own := s.connect()
				c.before(t, s, own)
				start := time.Now()

				_, err := acquire(t, own, "second")

				if c.fails == nil && err != nil || c.fails != nil && !c.fails(err) {
					t.Errorf("got error %v", err)
				}
				if waited := time.Since(start); waited < c.wait || waited > c.wait+leaseDuration/10 {
					t.Errorf("it took %s, want %s", waited, c.wait)
				}
				if got := holderName(t, s); got != c.holder {
					t.Errorf("the holder is %q, want %q", got, c.holder)
				}
			})
		})
	}
}

func TestGuard(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(t *testing.T, s *server, own *client)
		want      error
		// holder has the Lease once this run has released it.
		holder string
	}{
		"renewals keep it for hours": {meanwhile: func(*testing.T, *server, *client) { time.Sleep(2 * time.Hour) }},
		"a renewal's reply is lost":  {meanwhile: func(_ *testing.T, _ *server, own *client) { own.loseReply(); time.Sleep(leaseDuration) }},
		"a short outage holds up no write": {meanwhile: func(_ *testing.T, _ *server, own *client) {
			own.fail(errNoAnswer)
			time.Sleep(leaseDuration / 2)
		}},
		"writes stop before a successor could take over": {meanwhile: func(_ *testing.T, _ *server, own *client) {
			own.fail(errNoAnswer)
			time.Sleep(leaseDuration * 3 / 4)
		}, want: context.DeadlineExceeded},
		"they go on after a long outage in which nobody did": {meanwhile: func(_ *testing.T, _ *server, own *client) {
			own.fail(errNoAnswer)
			time.Sleep(time.Hour)
			own.fail(nil)
		}},
		"somebody did": {meanwhile: func(t *testing.T, s *server, own *client) {
			own.fail(errNoAnswer)
			mustAcquire(t, s.connect(), "second")
			own.fail(nil)
		}, want: ErrLost, holder: "second"},
		"someone deletes the Lease": {meanwhile: func(_ *testing.T, s *server, _ *client) { s.remove(); time.Sleep(leaseDuration / 4) }, want: ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{}
				own := s.connect()
				lock := mustAcquire(t, own, "first")
				c.meanwhile(t, s, own)

				ctx, cancel := context.WithTimeout(t.Context(), leaseDuration)
				defer cancel()
				if err := lock.Guard(ctx); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}

				own.fail(nil)
				if err := lock.Release(t.Context()); err != nil || holderName(t, s) != c.holder {
					t.Errorf("after the release the holder is %q, want %q: %v", holderName(t, s), c.holder, err)
				}
			})
		})
	}
}

func TestOnlyTheLockOfTheRunThatEndedIsReleasedForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		mustAcquire(t, s.connect(), "first").stop()
		for _, c := range [][2]string{{"another", "first"}, {"first", ""}} {
			if err := ReleaseFor(t.Context(), s.connect(), DefaultNamespace, c[0]); err != nil || holderName(t, s) != c[1] {
				t.Errorf("released for %s, the holder is %q: %v", c[0], holderName(t, s), err)
			}
		}
	})
}
