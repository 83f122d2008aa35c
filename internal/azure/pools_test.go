package azure

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func cloneAs(p pool.Pool, name string) pool.Pool {
	return p.Clone().Renamed(name)
}

func withCount(p pool.Pool, count int) pool.Pool {
	return p.With(pool.Edit{Path: pool.Count, Value: float64(count)})
}

func TestPoolFromCreateToDelete(t *testing.T) {
	for name, behaviour := range map[string]arm.Behaviour{"with eTags": {}, "without": {NoETags: true}} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{Behaviour: behaviour})
			ctx, done := t.Context(), finish(t.Context())
			must(t, done(c.CreatePool(ctx, cloneAs(livePool(t, c, "work"), "blue"))))
			same(t, lastWrite(s).Header.Get("If-None-Match"), "*")
			blue := livePool(t, c, "blue")
			same(t, blue.State(), pool.Succeeded)

			must(t, done(c.UpdatePool(ctx, blue, withCount(blue, 3))))
			same(t, lastWrite(s).Header.Get("If-Match"), blue.ETag())
			machines, err := c.Machines(ctx, "blue")
			must(t, err)
			var want []cluster.Machine
			for _, machine := range s.Machines("blue") {
				want = append(want, cluster.Machine{Name: machine.Name, ResourceID: machine.ResourceID})
			}
			same(t, machines, want)

			must(t, done(c.DeleteMachines(ctx, "blue", []string{want[0].Name, want[2].Name})))
			machines, err = c.Machines(ctx, "blue")
			must(t, err)
			same(t, machines, want[1:2])

			must(t, done(c.DeletePool(ctx, livePool(t, c, "blue"))))
			same(t, lastWrite(s).Query.Encode(), "api-version="+arm.SDKVersion)
			_, found, err := c.Pool(ctx, "blue")
			must(t, err)
			same(t, found, false)
			must(t, done(c.DeletePool(ctx, pool.Pool{Name: "blue"})))
		})
	}
}

func TestSomeoneElsesChangeIsNeverOverwritten(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	ctx, done, work := t.Context(), finish(t.Context()), livePool(t, c, "work")
	must(t, s.PatchPool(ctx, "work", `{"tags": {"owner": "them"}}`))
	before := s.Pool("work")
	hasClass(t, done(c.UpdatePool(ctx, work, withCount(work, 5))), Stale)
	hasClass(t, done(c.DeletePool(ctx, work)), Stale)
	hasClass(t, done(c.CreatePool(ctx, cloneAs(work, "work"))), Stale)
	same(t, s.Pool("work"), before)
}

func TestUnsafeWritesAreNotSent(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	ctx, done, work := t.Context(), finish(t.Context()), livePool(t, c, "work")
	before := len(s.Requests())
	for _, name := range []string{"", ".", "..", "../..", "/", "work/", "work?x=", "work#", "%2e%2e", " ", "work\n"} {
		p := cloneAs(work, name)
		_, _, readErr := c.Pool(ctx, name)
		_, listErr := c.Machines(ctx, name)
		for _, err := range []error{
			readErr, listErr, done(c.CreatePool(ctx, p)), done(c.UpdatePool(ctx, p, p)),
			done(c.DeletePool(ctx, p)), done(c.DeleteMachines(ctx, name, []string{"machine"})),
		} {
			hasClass(t, err, Refused, "is not a pool name")
		}
	}
	hasClass(t, done(c.DeleteMachines(ctx, "work", nil)), Refused)
	hasClass(t, done(c.DeleteMachines(ctx, "work", []string{""})), Refused)
	hasClass(t, done(c.ScaleAvailabilitySet(ctx, 0)), Refused)
	resized := work.With(pool.Edit{Path: pool.VMSize, Value: "Standard_D8s_v5"})
	hasClass(t, done(c.UpdatePool(ctx, work, resized)), Refused, "cannot change the VM size")
	same(t, len(s.Requests()), before)
}

func TestPoolIsMissingOnlyWhenItsClusterSaysSo(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	s.Inject(arm.Fault{Kind: arm.ErrorReply, Pool: "work", Status: http.StatusNotFound, Code: "NotFound"})
	same(t, livePool(t, c, "work").Count(), 2)

	for words, tweak := range map[string]func(*Options){
		"check --cluster-name":   func(o *Options) { o.Cluster.Name = "shpo" },
		"check --resource-group": func(o *Options) { o.Cluster.ResourceGroup = "other" },
		"check --subscription":   func(o *Options) { o.Cluster.Subscription = otherID },
	} {
		_, _, err := connectTo(t, s, tweak).Pool(t.Context(), "work")
		hasClass(t, err, NotFound, words)
	}
	s.Grant()
	_, _, err := c.Pool(t.Context(), "gone")
	hasClass(t, err, Refused, "AuthorizationFailed", "agentPools/read", "give this identity a role")
}

func TestGuardComesBeforeEveryWrite(t *testing.T) {
	errNoLock := errors.New("the lock is not held")
	s, c := simulate(t, arm.Options{Access: staticAccess})
	old, oldClient := simulate(t, arm.Options{Pools: availabilitySet()})
	ctx, done, work := t.Context(), finish(t.Context()), pool.Pool{Name: "work"}
	for _, client := range []*Client{c, oldClient} {
		client.GuardWrites(func(context.Context) error { return errNoLock })
	}
	for _, err := range []error{
		done(c.CreatePool(ctx, cloneAs(work, "blue"))), done(c.UpdatePool(ctx, work, withCount(work, 3))),
		done(c.DeletePool(ctx, work)), done(c.DeleteMachines(ctx, "work", []string{"machine"})),
		done(oldClient.ScaleAvailabilitySet(ctx, 4)), done(oldClient.Migrate(ctx)),
	} {
		hasClass(t, err, Refused, "the lock is not held")
		same(t, errors.Is(err, errNoLock), true)
	}
	same(t, len(s.Writes())+len(old.Writes()), 0)
	_, err := oldClient.Kubeconfig(ctx, false)
	must(t, err)
}

func TestWindowsPoolOnASizeThatIsOnlyGeneration2(t *testing.T) {
	for _, needsNoHeader := range []bool{false, true} {
		s, c := simulate(t, arm.Options{
			Pools:     []arm.Pool{arm.SystemPool("default", smallSize, 1), arm.UserPool("win", smallSize, 1).Windows()},
			Behaviour: arm.Behaviour{Gen2OnlySizeNeedsNoHeader: needsNoHeader},
		})
		ctx, done := t.Context(), finish(t.Context())
		resized := livePool(t, c, "win").With(pool.Edit{Path: pool.VMSize, Value: "Standard_D4ds_v6"})
		same(t, done(c.CreatePool(ctx, cloneAs(resized, "plain"))) == nil, needsNoHeader)
		must(t, done(c.CreatePool(ctx, cloneAs(resized.WithGen2Header(), "asked"))))
		same(t, []any{lastWrite(s).Header.Get(pool.Gen2Header), livePool(t, c, "asked").Gen2Image()}, []any{"true", true})
	}
}
