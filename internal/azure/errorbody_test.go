package azure

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func errorFor(status int, body string) *Error {
	return withAction("act", replyError(&http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}))
}

func TestBusyIsDistinguishedFromRefused(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusConflict} {
		for message, want := range map[string]ErrorClass{
			"Not allowed because there's an in progress update operation.":        Busy,
			"Another agentpool operation (Scaling) is in progress, please wait.":  Busy,
			"An operation is in progress. Abort the last one, or wait for it.":    Busy,
			"No scaling since deletion was issued on 'work'.":                     Refused,
			"A delete is in progress and the only allowed operation is deletion.": Refused,
			"There has to be at least one agent pool.":                            Refused,
			"The last agent pool cannot be deleted.":                              Refused,
		} {
			hasClass(t, errorFor(status, `{"code": "OperationNotAllowed", "message": "`+message+`"}`), want)
		}
	}
	hasClass(t, errorFor(http.StatusConflict, `{"code": "OperationNotAllowed", "message": "Later."}`), Busy)
	hasClass(t, errorFor(http.StatusBadRequest, `{"code": "OperationNotAllowed", "message": "No."}`), Refused)
	hasClass(t, errorFor(http.StatusConflict, `{"error": {"code": "ScopeLocked"}}`), Refused, "az lock list")
	same(t, ClassOf(fmt.Errorf("step 2: %w", errorFor(http.StatusPreconditionFailed, ""))), Stale)
	same(t, ClassOf(errors.New("from elsewhere")), Uncertain)
}

func TestErrorShapesGiveOneLine(t *testing.T) {
	for body, want := range map[string]string{
		`{"code": "A", "message": "Bare.", "details": null, "subcode": ""}`:                            "Bare (A, HTTP 400)",
		`{"error": {"code": "A", "message": "Wrapped."}}`:                                              "Wrapped (A, HTTP 400)",
		`{"code": "BadRequest", "subcode": "B", "message": "Vague."}`:                                  "Vague (B, HTTP 400)",
		`{"code": "A", "message": "Outer.", "details": [{"code": "B", "message": "Inner."}]}`:          "Outer. Inner (B, HTTP 400)",
		`{"code": "A", "message": "Same.", "details": [{"code": "Unspecified", "message": "Same."}]}`:  "Same (A, HTTP 400)",
		`{"code": "A", "message": "Deep.", "innererror": {"code": "B", "details": [{"code": "C"}]}}`:   "Deep (C, HTTP 400)",
		`{"code": "A", "message": "VMSS: Code=\"B\""}`:                                                 `VMSS: Code="B" (B, HTTP 400)`,
		`{"code": "A", "details": "text", "message": "Odd."}`:                                          "Odd (A, HTTP 400)",
		`{"code": "A", "message": "Two\r\nlines \u001b[2J at https://arm.example/operations/1?s=key"}`: "Two lines [2J at https://arm.example/operations/1 (A, HTTP 400)",
		`<html>Oops</html>`: "Bad Request (HTTP 400)",
	} {
		same(t, errorFor(http.StatusBadRequest, body).Error(), "act: "+want)
	}
	if long := errorFor(http.StatusBadRequest, `{"message": "`+strings.Repeat("é", 1e5)+`"}`).Error(); len(long) > 2*maxMessage {
		t.Errorf("the error has %d bytes", len(long))
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for text, want := range map[string]time.Duration{
			"90": 90 * time.Second, time.Now().Add(time.Minute).UTC().Format(http.TimeFormat): time.Minute,
			"": 0, "-5": 0, "soon": 0, "99999999999999999999": 0,
		} {
			same(t, retryAfter(&http.Response{Header: http.Header{"Retry-After": {text}}}), want)
		}
	})
}
