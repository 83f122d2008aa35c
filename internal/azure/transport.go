package azure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"golang.org/x/net/http/httpproxy"
)

const (
	connectTimeout = 8 * time.Second
	// firstTryTimeout applies until Azure has answered once, so that a wrong address fails soon.
	firstTryTimeout = 20 * time.Second
	tryTimeout      = 90 * time.Second
	// maxReply is far above the largest reply, a region's list of VM sizes.
	maxReply = 128 << 20
)

func newHTTPTransport(caBundle []byte) (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(caBundle) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(asUTF8(caBundle)) {
			return nil, errors.New("--ca-bundle holds no PEM certificate: it needs blocks that start with -----BEGIN CERTIFICATE-----")
		}
		config.RootCAs = roots
	}
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return &http.Transport{
		Proxy:               func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) },
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 8,
	}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// armTransport carries every request to Resource Manager, the poller's too. It follows no redirect.
type armTransport struct {
	endpoint  *url.URL
	userAgent string
	log       *slog.Logger
	// signed adds the token and calls try, which calls next.
	signed, next http.RoundTripper
	answered     atomic.Bool
	guard        atomic.Pointer[func(context.Context) error]
}

// Do sends a request. Anything but a 2xx reply is an *Error, whose Action the caller fills in.
func (t *armTransport) Do(req *http.Request) (*http.Response, error) {
	// Links in replies are followed with the token, so they must stay on Azure's host.
	if req.URL.Scheme != "https" || !strings.EqualFold(strings.TrimSuffix(req.URL.Host, ":443"), t.endpoint.Host) {
		return nil, refused("", "Azure's reply links to %s://%s, which is not %s", req.URL.Scheme, req.URL.Host, t.endpoint)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", t.userAgent)
	resp, err := t.signed.RoundTrip(req)
	if err != nil {
		return nil, transportError(t.endpoint.Host, err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, replyError(resp)
	}
	return resp, nil
}

// try makes one exchange, and returns the reply with its whole body in memory.
func (t *armTransport) try(req *http.Request) (*http.Response, error) {
	if err := t.checkGuard(req); err != nil {
		return nil, &Error{Class: Refused, Message: oneLine(err.Error()), cause: err}
	}
	timeout := firstTryTimeout
	if t.answered.Load() {
		timeout = tryTimeout
	}
	ctx, cancel := context.WithTimeoutCause(req.Context(), timeout, fmt.Errorf("no reply within %s", timeout))
	defer cancel()
	start := time.Now()
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err == nil {
		t.answered.Store(true)
		err = bufferBody(resp)
	}
	if err != nil && req.Context().Err() == nil && ctx.Err() != nil {
		// Our own deadline must not look like the caller's.
		err = context.Cause(ctx)
	}
	logExchange(t.log, req, resp, err, time.Since(start))
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (t *armTransport) checkGuard(req *http.Request) error {
	guard := t.guard.Load()
	if isRead(req) || guard == nil {
		return nil
	}
	return (*guard)(req.Context())
}

func bufferBody(resp *http.Response) error {
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxReply)
	_, err := runtime.Payload(resp)
	return err
}

// bodyOf returns the body of a reply from the transport, as often as asked.
func bodyOf(resp *http.Response) []byte {
	body, _ := runtime.Payload(resp) // It is in memory, so this cannot fail.
	return body
}
