package sandbox

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
)

const (
	// maxControlPlanes bounds the memory and CPU that one test process takes.
	maxControlPlanes = 8
	// wipeTimeout is the point at which starting afresh is the quicker way.
	wipeTimeout = 20 * time.Second
)

// planes is set by Main.
var planes *lender

// Main runs a package's tests and then stops the control planes that they
// shared. Call it from TestMain in every package that uses New or NewKube.
func Main(m *testing.M) {
	planes = &lender{slots: make(chan struct{}, maxControlPlanes)}
	code := m.Run()
	planes.stop()
	os.Exit(code)
}

// lender hands out control planes, which take seconds to start but a fraction
// of one to wipe.
type lender struct {
	slots chan struct{}
	mu    sync.Mutex
	idle  []*controlplane.ControlPlane
}

// borrow returns an empty control plane that is the test's alone until it ends.
func borrow(tb testing.TB) *controlplane.ControlPlane {
	tb.Helper()
	if planes == nil {
		must(tb, errors.New("this package needs: func TestMain(m *testing.M) { sandbox.Main(m) }"))
	}
	planes.slots <- struct{}{}
	tb.Cleanup(func() { <-planes.slots })
	plane, err := planes.take(tb.Context())
	must(tb, err)
	tb.Cleanup(func() {
		if err := planes.giveBack(plane); err != nil {
			tb.Logf("the next test gets a new control plane: %v", err)
		}
	})
	return plane
}

func (l *lender) take(ctx context.Context) (*controlplane.ControlPlane, error) {
	l.mu.Lock()
	if len(l.idle) == 0 {
		l.mu.Unlock()
		return controlplane.Start(ctx)
	}
	defer l.mu.Unlock()
	plane := l.idle[0]
	l.idle = l.idle[1:]
	return plane, nil
}

func (l *lender) giveBack(plane *controlplane.ControlPlane) error {
	ctx, cancel := context.WithTimeout(context.Background(), wipeTimeout)
	defer cancel()
	if err := plane.Wipe(ctx); err != nil {
		plane.Stop()
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = append(l.idle, plane)
	return nil
}

func (l *lender) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, plane := range l.idle {
		plane.Stop()
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
