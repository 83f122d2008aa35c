package azure

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aksrotate/aksrotate/internal/delay"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func TestReadsRideOutFaults(t *testing.T) {
	var reasons []string
	s, c := simulate(t, arm.Options{}, func(o *Options) { o.Waiting = func(reason string) { reasons = append(reasons, reason) } })
	for _, fault := range []arm.Fault{
		{Kind: arm.Throttled, Duration: time.Second}, {Kind: arm.ErrorReply, Times: 2}, {Kind: arm.ResetBefore, Times: 2}, {Kind: arm.ExpiredToken},
	} {
		injection := s.Inject(fault)
		must(t, readError(t, c))
		same(t, injection.Fired(), max(fault.Times, 1))
	}
	same(t, reasons[0], "Azure is throttling requests; trying again in 1s")
}

func TestLongThrottleIsWaitedOutUntilCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var told string
	s, c := simulate(t, arm.Options{}, func(o *Options) { o.Waiting = func(reason string) { told = reason; cancel() } })
	s.Inject(arm.Fault{Kind: arm.Throttled, Duration: 5 * time.Minute})
	_, _, err := c.Cluster(ctx)
	same(t, errors.Is(err, context.Canceled), true)
	same(t, told, "Azure is throttling requests; trying again in 5m0s")
}

// offline returns a client whose requests go no further than next, for use under a fake clock.
func offline(t *testing.T, answered bool, next roundTripper) *Client {
	t.Helper()
	c := connect(t, Options{Endpoint: "https://127.0.0.1"})
	c.transport.next, c.transport.signed = next, roundTripper(c.transport.try)
	c.transport.answered.Store(answered)
	c.clock = clock{time.Now, delay.For}
	return c
}

func TestRetriesHaveLimits(t *testing.T) {
	refuse := func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") }
	hang := func(req *http.Request) (*http.Response, error) {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	throttle := func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"600"}}, Body: http.NoBody}, nil
	}
	for name, test := range map[string]struct {
		answered    bool
		next        roundTripper
		least, most time.Duration
		words       string
	}{
		"wrong address":   {false, refuse, 0, 3 * time.Second, "no answer from 127.0.0.1: connection refused; check the network"},
		"silent at first": {false, hang, 0, 20 * time.Second, "no reply within 20s"},
		"outage":          {true, refuse, 9 * time.Minute, 10 * time.Minute, "connection refused"},
		"silent later":    {true, hang, 9 * time.Minute, 12 * time.Minute, "no reply within 1m30s"},
		"throttled":       {true, throttle, 50 * time.Minute, time.Hour, "HTTP 429"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := readError(t, offline(t, test.answered, test.next))
			mentions(t, err, test.words)
			if took := time.Since(start); took < test.least || took > test.most || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: gave up after %s with %v", name, took, err)
			}
		})
	}
}

func TestWriteIsSentOnceWhateverHappens(t *testing.T) {
	for name, test := range map[string]struct {
		fault   arm.Fault
		want    ErrorClass
		applied bool
	}{
		"throttled":         {arm.Fault{Kind: arm.Throttled}, Throttled, false},
		"server error":      {arm.Fault{Kind: arm.ErrorReply}, Uncertain, false},
		"error after write": {arm.Fault{Kind: arm.ErrorAfterWrite}, Uncertain, true},
		"reset before":      {arm.Fault{Kind: arm.ResetBefore}, Uncertain, false},
		"reset after":       {arm.Fault{Kind: arm.ResetAfterWrite}, Uncertain, true},
		"busy":              {arm.Fault{Kind: arm.Busy}, Busy, false},
		"busy by eTag":      {arm.Fault{Kind: arm.Busy, Code: "EtagMismatch"}, Busy, false},
		"AKS at work":       {arm.Fault{Kind: arm.AKSOperation, Duration: time.Hour}, Busy, false},
		"policy":            {arm.Fault{Kind: arm.ErrorReply, Status: http.StatusForbidden, Code: "RequestDisallowedByPolicy"}, Refused, false},
		"cancelled":         {arm.Fault{Kind: arm.OperationCanceled}, Interrupted, true},
		"preempted":         {arm.Fault{Kind: arm.OperationPreempted}, Interrupted, true},
		"no capacity":       {arm.Fault{Kind: arm.AllocationFailure}, OperationFailed, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{})
			blue := cloneAs(livePool(t, c, "work"), "blue")
			s.Inject(test.fault)
			err := finish(t.Context())(c.CreatePool(t.Context(), blue))
			hasClass(t, err, test.want, "create pool blue: ")
			same(t, len(s.Writes()), 1)
			same(t, lastWrite(s).Applied, test.applied)
			if e, _ := errors.AsType[*Error](err); test.want == Throttled {
				same(t, e.RetryAfter, 90*time.Second)
				same(t, e.RequestID, lastWrite(s).ID)
			}
		})
	}
}

func TestLinksAreFollowedOnlyOnAzuresHost(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	c := script(t, func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.Method == http.MethodPost:
			w.Header().Set("Azure-AsyncOperation", other.URL)
			w.WriteHeader(http.StatusAccepted)
		case strings.Contains(req.URL.Path, "/away/"):
			reply(w, http.StatusOK, `{"nextLink": "`+other.URL+`"}`)
		case strings.Contains(req.URL.Path, "/plain/"):
			reply(w, http.StatusOK, `{"nextLink": "http://`+req.Host+`"}`)
		case strings.Contains(req.URL.Path, "/moved/"):
			http.Redirect(w, req, other.URL, http.StatusTemporaryRedirect)
		case strings.Contains(req.URL.Path, "/portal/"):
			reply(w, http.StatusOK, "<html>Please sign in to the guest network</html>")
		default:
			reply(w, http.StatusOK, `{"nextLink": "https://`+req.Host+req.RequestURI+`"}`)
		}
	})
	for name, words := range map[string]string{
		"away": "which is not https://", "plain": "links to http://", "moved": "HTTP 307", "portal": "not what Azure sends", "loop": "in a circle",
	} {
		_, err := c.Machines(t.Context(), name)
		mentions(t, err, words)
	}
	hasClass(t, finish(t.Context())(c.DeleteMachines(t.Context(), "work", []string{"machine"})), Uncertain, "Azure accepted it")
	same(t, strays.Load(), 0)
}
