package arm

import (
	"context"
	"strings"
)

func (s *Server) asksForMigration(put clusterPut) bool {
	return s.usesAvailabilitySet() && len(put.profiles) > 0 && put.profiles[0].Text("type") == virtualMachines
}

// checkAvailabilitySetPut holds the two things that can be done to such a cluster, scaling and
// migrating, to the bodies that az sends.
func (s *Server) checkAvailabilitySetPut(put clusterPut) error {
	if !s.usesAvailabilitySet() || len(put.profiles) == 0 {
		return nil
	}
	if s.asksForMigration(put) {
		return s.checkMigration(put)
	}
	principal := put.document.Object("properties.servicePrincipalProfile")
	if put.profiles[0].Int("count") != s.pools[0].spec.count() && principal != nil && principal.Text("secret") == "" {
		return invalid("servicePrincipalProfile must be omitted, or have its secret, when the cluster is scaled.")
	}
	return nil
}

func (s *Server) checkMigration(put clusterPut) error {
	profile, kms := put.profiles[0], s.cluster.document.Object("properties.securityProfile.azureKeyVaultKms")
	switch {
	case len(s.pools) != 1 || len(put.profiles) != 1 || profile.Text("name") != s.pools[0].name:
		return invalid("Migration needs exactly one agent pool, the cluster's own.")
	case profile.Get("count") != nil || profile.Text("vmSize") != "" || profile.Get("virtualMachinesProfile") != nil:
		return invalid("Migration takes no count, vmSize or virtualMachinesProfile.")
	case !strings.EqualFold(put.document.Text("properties.networkProfile.loadBalancerSku"), "standard"):
		return invalid("Migration needs loadBalancerSku standard.")
	case minorOf(s.cluster.version()) < 27:
		return invalid("Migration needs Kubernetes 1.27 or later.")
	case kms.Get("enabled") == true && kms.Text("keyVaultNetworkAccess") == "Private":
		return invalid("Migration needs KMS with a private key vault to be turned off.")
	}
	return s.checkNodeGroupLocks(true)
}

// becomeVirtualMachines shows the new type at once, long before the machines have changed.
func (p *pool) becomeVirtualMachines() error {
	manual := []object{{"size": p.spec.VMSize, "count": p.spec.count()}}
	p.properties.merge(Document{"type": virtualMachines, "count": nil, "vmSize": nil})
	p.properties.set("virtualMachinesProfile.scale.manual", manual)
	p.properties.merge(Document{"upgradeSettings": object{"maxSurge": "10%", "maxUnavailable": "0"}})
	p.setState(stateUpdating)
	return p.decode()
}

// migrating holds from the accepted request until the machines are replaced, even across a failure.
func (p *pool) migrating() bool {
	return p.onNodes.Type == availabilitySet && p.spec.Type == virtualMachines
}

// migrate takes an AvailabilitySet's machines away with no drain; reconcile then makes the new ones.
func (s *Server) migrate(ctx context.Context, p *pool, request *Request) error {
	s.mu.Lock()
	migrating, event := p.migrating(), Event{Request: Request{Write: PutCluster}}
	if request != nil {
		event.Request = *request
	}
	for _, m := range p.machines {
		event.Nodes = append(event.Nodes, m.Node)
	}
	s.mu.Unlock()
	if !migrating {
		return nil
	}
	s.fire(Migrating, event)
	return s.step(ctx, func() error {
		p.machines, p.nextIndex, p.onNodes = nil, 0, p.spec
		p.properties.fill("nodeImageVersion", s.imageName(p.spec, latestImageRelease, false))
		s.cluster.document.set("properties.maxAgentPools", 100)
		s.assignOutboundIPs()
		return p.decode()
	})
}

// StartMigration begins the migration of an AvailabilitySet cluster, as AKS now does unasked.
func (s *Server) StartMigration() error {
	return s.locked(func() error {
		if !s.usesAvailabilitySet() {
			return invalid("The cluster has no AvailabilitySet.")
		}
		body := s.cluster.document.clone()
		body.set("properties.networkProfile.loadBalancerSku", "standard")
		body.set("properties.agentPoolProfiles", []object{{"name": s.pools[0].name, "type": virtualMachines}})
		_, err := s.writeCluster(body, NewerVersion, nil)
		return err
	})
}
