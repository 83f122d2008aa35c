package e2e

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

const renameApps = "rotate --yes -o json --pool apps --new-name main"

func (p *process) identity() string { return fmt.Sprintf("/pid-%d/", p.command.Process.Pid) }

// awaitLeaseExpiry waits until the lock has not been renewed for its whole duration.
func (w *world) awaitLeaseExpiry() {
	w.t.Helper()
	w.Eventually("the Lease has expired", func() bool {
		lease, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.t.Context(), "aksrotate", metav1.GetOptions{})
		return err == nil && time.Since(lease.Spec.RenewTime.Time) > time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second
	})
}

// See Azure/AKS#1913.
func TestASecondRunIsToldWhoHoldsTheLock(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 1))
	first, release := w.startHeld(renameApps+" --lease-duration 8s", "create pool main")

	for _, c := range [][2]string{{renameApps, "locked"}, {rollback, "locked"}, {"retire --yes -o json --pool apps", "unfinished-run"}} {
		refusal := w.run(failed, c[0]).json().Error
		requireEqual(t, "error of "+c[0], c[1], refusal.Code)
		requireContains(t, refusal.Message, first.identity(), "wait for it")
		if strings.Contains(refusal.Message, "resume") {
			t.Errorf("a run that is alive needs no resume: %s", refusal.Message)
		}
	}
	status := w.status()
	requireEqual(t, "status", "running", status.Status)
	requireContains(t, status.Lock.Identity, first.identity())

	release()
	first.requireExit(ok)
	requireEqual(t, "writes", renamed().writes, w.writes())
	w.requireClean("system", "main")
}

func TestARunThatHasLostItsLockWritesNothingMore(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 1))
	frozen, release := w.startHeld(renameApps, "create pool main")
	frozen.suspend()
	release()

	successor := w.run(stopped, "resume --yes --stop-before-delete")
	requireContains(t, successor.stderr.String(), frozen.identity(), "is still running")
	journal, writes, requests := w.journal(), w.writes(), len(w.Proxy.Requests())

	requireEqual(t, "error", "lock-lost", frozen.signal(syscall.SIGCONT).requireExit(stopped).json().Error.Code)
	requireEqual(t, "journal", journal, w.journal())
	requireEqual(t, "writes to Azure", writes, w.writes())
	// A renewal that was under way at the freeze may still go out, to be refused.
	landed := w.Proxy.Requests()[requests:].Where(func(r controlplane.Request) bool { return r.IsWrite() && (r.Resource != "leases" || r.Status < 400) })
	requireEqual(t, "writes to Kubernetes", 0, len(landed))
}

func TestAnUnreachableLockIsNotALostOne(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 1).Autoscale(1, 2))
	p, release := w.startHeld(renameApps+" --lease-duration 1s", "update pool apps")
	w.Proxy.SetOutage(true)
	w.awaitLeaseExpiry()
	release()

	w.awaitProgress(p, "Waiting for the API server, to renew the lock")
	requireEqual(t, "writes during the outage", []string{"create pool main", "update pool apps"}, w.writes())

	w.Proxy.SetOutage(false)
	p.requireExit(ok)
	w.requireClean("system", "main")
}

func TestARunThatIsSuspendedAfterItsLastCheckChecksAgain(t *testing.T) {
	w := newWorld(t, systemPool(), arm.UserPool("apps", oldSize, 1))
	p := w.prepare(renameApps + " --move-timeout 20s")
	// The delete's intent is saved first, and the pods are the last thing that the check reads.
	checked, suspended := make(chan struct{}), make(chan struct{})
	var once sync.Once
	w.Proxy.After(func(r controlplane.Request) {
		if r.Verb == "list" && r.Resource == "pods" && strings.Contains(w.journal(), `"action": "delete"`) {
			once.Do(func() { close(checked); <-suspended })
		}
	})
	w.await(checked, p.start())
	p.suspend()
	close(suspended)
	late := workloads.Pod("shop", "late")
	late.Spec.NodeName = w.ARM.Machines("apps")[0].Node
	w.Deploy(late)
	w.awaitLeaseExpiry()

	requireContains(t, p.signal(syscall.SIGCONT).requireExit(stopped).json().Error.Message, "shop/late")
	requireEqual(t, "writes", []string{"create pool main"}, w.writes())
}

func TestLostRepliesDoNotCostTheLockOrTheJournal(t *testing.T) {
	w := newWorld(t)
	var struck sync.Map
	w.Proxy.Before(func(r controlplane.Request) controlplane.Fault {
		_, again := struck.LoadOrStore(r.Verb+r.Resource, true)
		return controlplane.Fault{LoseReply: r.IsWrite() && !again}
	})
	w.run(ok, "rotate --yes --pool default --tags a=b")
	requireEqual(t, "phase", "done", w.record().Phase)
	w.requireClean("default")
}
