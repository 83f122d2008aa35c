// Package azure talks to Azure Resource Manager about one AKS cluster.
//
// Reads retry by themselves. A write is sent once: the caller classifies a failure with
// ClassOf, reads again and decides. Pool and cluster bodies stay raw JSON, because the SDK's
// models would drop the settings that they lack. Every other AKS call uses the SDK's clients.
package azure

import (
	"cmp"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"

	"github.com/aksrotate/aksrotate/internal/bearer"
	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/delay"
)

const (
	// SDKAPIVersion is the version of the models that the property table is checked against.
	SDKAPIVersion = "2025-10-01"
	// NewerAPIVersion is the version at which pools are read, to see settings that the SDK's lacks.
	NewerAPIVersion = "2026-09-01"
)

var apiVersionPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-[a-z]+)?$`)

// Options say which cluster to reach, and how.
type Options struct {
	Cluster cluster.ID
	// Cloud is one of az's cloud names, in any letter case. Empty means the public cloud.
	Cloud string
	// Endpoint replaces the cloud's Resource Manager address. It must be https.
	Endpoint string
	// Tenant is the tenant to ask az for a token in, when that is not its current one.
	Tenant string
	// CABundle holds PEM certificates to trust beside the system's.
	CABundle []byte
	// APIVersion replaces NewerAPIVersion, and rules out falling back to SDKAPIVersion.
	APIVersion string
	UserAgent  string
	// Log gets a line per request at Info, and headers and bodies without secrets at Debug.
	Log *slog.Logger
	// Waiting, if set, is told when throttling or an outage delays a read or a poll.
	Waiting func(reason string)
}

// Client reads and changes one cluster. It is safe for concurrent use.
type Client struct {
	id        cluster.ID
	transport *armTransport
	pipeline  runtime.Pipeline
	aks       *armcontainerservice.ClientFactory
	clock     clock
	login     *login
	waiting   func(reason string)

	newerVersion string
	versionGiven bool
	// newerRefused is Azure's reason, once it has refused newerVersion.
	newerRefused atomic.Pointer[string]
}

// Connect checks the options and returns a client. It does not use the network.
func Connect(o Options) (*Client, error) {
	if err := checkClusterID(o.Cluster); err != nil {
		return nil, err
	}
	if o.APIVersion != "" && !apiVersionPattern.MatchString(o.APIVersion) {
		return nil, fmt.Errorf("--api-version %q is not an API version: write it like %s", o.APIVersion, NewerAPIVersion)
	}
	endpoints, err := resolveCloud(o.Cloud, o.Endpoint)
	if err != nil {
		return nil, err
	}
	httpTransport, err := newHTTPTransport(o.CABundle)
	if err != nil {
		return nil, err
	}
	login, err := newLogin(endpoints.authority, o.Tenant, httpTransport)
	if err != nil {
		return nil, err
	}
	transport := &armTransport{endpoint: endpoints.endpoint, userAgent: o.UserAgent, next: httpTransport, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	transport.signed = bearer.NewSource(login.fetcher(endpoints.audience)).Wrap(roundTripper(transport.try))
	c := &Client{
		id: o.Cluster, transport: transport, clock: clock{time.Now, delay.For}, login: login, waiting: o.Waiting,
		newerVersion: cmp.Or(o.APIVersion, NewerAPIVersion), versionGiven: o.APIVersion != "",
	}
	if c.waiting == nil {
		c.waiting = func(string) {}
	}
	return c, c.buildPipeline(endpoints)
}
