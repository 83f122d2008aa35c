package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func reply(code int32, message string) error {
	return fmt.Errorf("write: %w", &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}})
}

func TestRetriesByKindOfError(t *testing.T) {
	const limit = time.Minute
	for name, c := range map[string]struct {
		err     error
		rereads int
		lasts   time.Duration
	}{
		"no answer":  {errors.New("connection refused"), readTries, limit},
		"500":        {reply(http.StatusInternalServerError, ""), readTries, limit},
		"410":        {reply(http.StatusGone, ""), readTries, limit},
		"429":        {reply(http.StatusTooManyRequests, ""), readTries, limit},
		"401":        {reply(http.StatusUnauthorized, ""), 1, DeniedGrace},
		"403":        {reply(http.StatusForbidden, ""), 1, DeniedGrace},
		"a webhook":  {reply(http.StatusBadRequest, `admission webhook "x" denied the request`), 1, DeniedGrace},
		"404":        {reply(http.StatusNotFound, ""), 1, 0},
		"422":        {reply(http.StatusUnprocessableEntity, ""), 1, 0},
		"our own no": {MarkPermanent(errors.New("lock lost")), 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				if _, err := Reread(t.Context(), func() (int, error) { tries++; return 0, c.err }); tries != c.rereads || !errors.Is(err, c.err) {
					t.Errorf("Reread: %d tries and %v, want %d", tries, err, c.rereads)
				}
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				start := time.Now()
				err := Retry(ctx, func(context.Context) error { return c.err })
				if took := time.Since(start); took < c.lasts || took > c.lasts+longestPause || !errors.Is(err, c.err) {
					t.Errorf("Retry: %v after %s, want about %s", err, took, c.lasts)
				}
			})
		})
	}
}

func TestASuccessForgetsAnEarlierDenial(t *testing.T) {
	var r Retrier
	start, denied := time.Now(), reply(http.StatusForbidden, "")
	if r.GiveUp(denied, start) || r.GiveUp(nil, start.Add(time.Second)) || r.GiveUp(denied, start.Add(2*DeniedGrace)) {
		t.Error("two brief denials ended the retries")
	}
	if !r.GiveUp(denied, start.Add(3*DeniedGrace)) {
		t.Error("a lasting denial did not")
	}
}
