package azure

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	// Importing it fills in each cloud's Resource Manager address and audience.
	_ "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
)

const publicCloud = "AzureCloud"

var clouds = map[string]cloud.Configuration{
	"azurecloud":        cloud.AzurePublic,
	"azureusgovernment": cloud.AzureGovernment,
	"azurechinacloud":   cloud.AzureChina,
}

// cloudEndpoints are a cloud's Resource Manager address, and the issuer and audience of its tokens.
type cloudEndpoints struct {
	endpoint            *url.URL
	authority, audience string
}

func resolveCloud(name, endpoint string) (cloudEndpoints, error) {
	config, known := clouds[strings.ToLower(cmp.Or(strings.TrimSpace(name), publicCloud))]
	if !known && endpoint == "" {
		return cloudEndpoints{}, fmt.Errorf("unknown cloud %q: use AzureCloud, AzureUSGovernment or AzureChinaCloud, or give its --arm-endpoint", name)
	}
	address, err := parseEndpoint(cmp.Or(endpoint, config.Services[cloud.ResourceManager].Endpoint))
	if err != nil {
		return cloudEndpoints{}, err
	}
	for _, other := range clouds {
		if strings.EqualFold(other.Services[cloud.ResourceManager].Endpoint, address.String()) {
			config = other
		}
	}
	audience := cmp.Or(config.Services[cloud.ResourceManager].Audience, address.String()+"/")
	return cloudEndpoints{endpoint: address, authority: config.ActiveDirectoryAuthorityHost, audience: audience}, nil
}

func parseEndpoint(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.User != nil ||
		strings.Trim(address.Path, "/") != "" || address.RawQuery != "" {
		// The text is left out, as it may hold a password.
		return nil, errors.New("--arm-endpoint must be https:// and a host, such as https://management.azure.com")
	}
	return &url.URL{Scheme: address.Scheme, Host: strings.TrimSuffix(address.Host, ":443")}, nil
}
