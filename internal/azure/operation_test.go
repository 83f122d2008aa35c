package azure

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func TestWaitRidesOutFaultsAndCanBeTakenUpAgain(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	operation, err := c.CreatePool(t.Context(), cloneAs(livePool(t, c, "work"), "blue"))
	must(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	err = operation.Wait(cancelled)
	hasClass(t, err, Uncertain)
	same(t, errors.Is(err, context.Canceled), true)

	var injections []*arm.Injection
	for _, kind := range []arm.FaultKind{arm.Throttled, arm.ErrorReply, arm.ResetBefore, arm.ExpiredToken} {
		injections = append(injections, s.Inject(arm.Fault{Kind: kind, PathContains: "/operations/", Duration: time.Second}))
	}
	must(t, operation.Wait(t.Context()))
	for _, injection := range injections {
		same(t, injection.Fired(), 1)
	}
	same(t, s.Pool("blue").Text("provisioningState"), pool.Succeeded)
}

func TestRefusedPollIsNotARefusedWrite(t *testing.T) {
	s, c := simulate(t, arm.Options{Behaviour: arm.Behaviour{AuthorizePolls: true}})
	s.Grant("Microsoft.ContainerService/managedClusters/*")
	err := finish(t.Context())(c.DeletePool(t.Context(), livePool(t, c, "work")))
	hasClass(t, err, Uncertain, "delete pool work: Azure accepted it", "AuthorizationFailed")
}

func TestFailedOperationGivesTheInnermostCode(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	s.Inject(arm.Fault{Kind: arm.QuotaFailure})
	err := finish(t.Context())(c.CreatePool(t.Context(), cloneAs(livePool(t, c, "work"), "blue")))
	hasClass(t, err, OperationFailed, "(QuotaExceeded, request ")
}

// pollGaps follows a create that takes two minutes, and whose first reply already claims success.
func pollGaps(t *testing.T, retryAfter string) (gaps []time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		start, last := time.Now(), time.Now()
		c := offline(t, true, func(req *http.Request) (*http.Response, error) {
			w := httptest.NewRecorder()
			w.Header().Set("Retry-After", retryAfter)
			gaps, last = append(gaps, time.Since(last)), time.Now()
			switch {
			case req.Method == http.MethodPut:
				w.Header().Set("Azure-AsyncOperation", "https://127.0.0.1/operations/1")
				reply(w, http.StatusCreated, `{"properties": {"provisioningState": "Succeeded"}}`)
			case time.Since(start) < 2*time.Minute:
				reply(w, http.StatusOK, `{"status": "InProgress"}`)
			default:
				reply(w, http.StatusOK, `{"status": "Succeeded"}`)
			}
			resp := w.Result()
			resp.Request = req
			return resp, nil
		})
		must(t, finish(t.Context())(c.CreatePool(t.Context(), pool.Pool{Name: "blue"})))
	})
	return gaps[1:]
}

func TestPollsKeepAzuresPaceOrBackOff(t *testing.T) {
	same(t, pollGaps(t, "45"), []time.Duration{45 * time.Second, 45 * time.Second, 45 * time.Second})
	gaps := pollGaps(t, "")
	same(t, []time.Duration{gaps[0], gaps[len(gaps)-1]}, []time.Duration{100 * time.Millisecond, 10 * time.Second})
}
