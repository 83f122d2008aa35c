package kube

import (
	"context"
	"net/http"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reviewPath fits the POSTs that only ask about the caller's rights.
var reviewPath = regexp.MustCompile(`/apis/authorization\.k8s\.io/v1/selfsubject(access|rules)reviews$`)

// isDryRun leaves out DELETE, whose options the server reads from the body if there is one.
func isDryRun(req *http.Request) bool {
	return req.Method != http.MethodDelete && req.URL.Query().Get("dryRun") == metav1.DryRunAll
}

// writeGuard asks before each request that could change something.
type writeGuard struct {
	beforeWrite func(context.Context) error
	next        http.RoundTripper
}

func (g writeGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || reviewPath.MatchString(req.URL.Path) || isDryRun(req) {
		return g.next.RoundTrip(req)
	}
	if err := g.beforeWrite(req.Context()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return g.next.RoundTrip(req)
}
