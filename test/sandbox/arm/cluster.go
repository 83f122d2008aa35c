package arm

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type cluster struct {
	resource
	document Document // the whole resource, without agentPoolProfiles
}

func (c *cluster) version() string { return c.document.Text("properties.currentKubernetesVersion") }

func (c *cluster) basicLoadBalancer() bool {
	return strings.EqualFold(c.network("loadBalancerSku"), "basic")
}

func (c *cluster) checkRunning() error {
	if c.document.Text("properties.powerState.code") == "Stopped" {
		return badRequest("OperationNotAllowed", "Operations are not allowed while the managed cluster is not in the Running power state.")
	}
	return nil
}

// fillDefaults completes a cluster's document, as a create does.
func (c *cluster) fillDefaults() {
	const identities = NodeResourceGroupID + "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/"
	c.document.merge(Document{"id": shownClusterID(), "name": ClusterName, "type": aksProvider + "/ManagedClusters", "location": Location})
	for path, value := range (object{"sku.name": "Base", "sku.tier": "Free", "identity.type": "SystemAssigned"}) {
		c.document.fill(path, value)
	}
	if c.document.Text("identity.type") == "SystemAssigned" {
		c.document.merge(Document{"identity": object{"principalId": ObjectID, "tenantId": TenantID}})
	}
	for path, value := range (object{
		"powerState.code": "Running", "kubernetesVersion": DefaultKubernetesVersion, "dnsPrefix": ClusterName,
		"nodeResourceGroup": NodeResourceGroup, "enableRBAC": true, "supportPlan": "KubernetesOfficial", "maxAgentPools": 100,
		"disableLocalAccounts": false, "resourceUID": "6a0000000000000000000001", "servicePrincipalProfile.clientId": "msi",
		"identityProfile.kubeletidentity":         object{"resourceId": identities + ClusterName + "-agentpool", "clientId": ClientID, "objectId": ObjectID},
		"autoUpgradeProfile.nodeOSUpgradeChannel": "NodeImage",
		"oidcIssuerProfile.enabled":               false,
		"nodeProvisioningProfile.mode":            "Manual",
		"bootstrapProfile.artifactSource":         "Direct",
		"networkProfile.loadBalancerSku":          "standard",
		"networkProfile.outboundType":             "loadBalancer",
		"networkProfile.serviceCidr":              "10.0.0.0/16",
		"networkProfile.dnsServiceIP":             "10.0.0.10",
		"networkProfile.ipFamilies":               []string{"IPv4"},
		"metricsProfile.costAnalysis":             object{"enabled": false},
		"storageProfile.diskCSIDriver":            object{"enabled": true},
		"storageProfile.fileCSIDriver":            object{"enabled": true},
		"storageProfile.snapshotController":       object{"enabled": true},
	}) {
		c.document.fill("properties."+path, value)
	}
	if c.network("networkPlugin") == "" {
		c.document.Object("properties.networkProfile").merge(Document{"networkPlugin": "azure", "networkPluginMode": "overlay"})
	}
	if c.usesPodRange() {
		c.document.fill("properties.networkProfile.podCidr", "10.244.0.0/16")
	}
}

func (s *Server) usesAvailabilitySet() bool {
	return slices.ContainsFunc(s.pools, func(p *pool) bool { return p.spec.Type == availabilitySet })
}

func (s *Server) showCluster(apiVersion string) Document {
	shown := atVersion[sdkCluster](s.cluster.document, apiVersion)
	shown.set("properties.provisioningState", s.cluster.state)
	if !s.behaviour.NoETags {
		shown.set("eTag", s.cluster.eTag)
	}
	if server, err := url.Parse(s.access(false).Server); err == nil {
		shown.fill("properties.fqdn", server.Hostname())
	}
	profiles := make([]Document, len(s.pools))
	for i, p := range s.pools {
		profiles[i] = s.showProperties(p, apiVersion)
		profiles[i].set("name", p.name)
	}
	if s.behaviour.ReverseProfiles {
		slices.Reverse(profiles)
	}
	shown.set("properties.agentPoolProfiles", profiles)
	return shown
}

func (s *Server) getCluster(c *call) (reply, error) { return replyOK(s.showCluster(c.APIVersion)) }

// checkClusterIdle holds for a cluster operation, which no other may overlap.
func (s *Server) checkClusterIdle() error {
	if s.cluster.operation != nil {
		return inProgress(s.cluster.state)
	}
	for _, p := range s.pools {
		if p.operation != nil {
			return inProgress(p.state + " agent pool " + p.name)
		}
	}
	return nil
}

func (s *Server) deleteCluster(c *call) (reply, error) {
	s.cluster.preempt()
	for _, p := range s.pools {
		p.preempt()
	}
	op := s.start(&s.cluster.resource, stateDeleting, c.Request, func(ctx context.Context) error {
		return s.step(ctx, func() error { s.cluster, s.pools = nil, nil; return nil })
	})
	return s.started(op, http.StatusAccepted, nil)
}

func (s *Server) deleteResourceGroup(c *call) (reply, error) {
	if s.cluster == nil || !within(ClusterID, c.Path) && !within(NodeResourceGroupID, c.Path) {
		return reply{status: http.StatusOK}, nil
	}
	return s.deleteCluster(c)
}
