package arm

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

func (s *Server) putCluster(c *call) (reply, error) {
	var current *resource
	status := http.StatusCreated
	if s.cluster != nil {
		current, status = &s.cluster.resource, http.StatusOK
	}
	if err := s.checkPreconditions(c.Header, current); err != nil {
		return reply{}, err
	}
	op, err := s.writeCluster(c.Document(), c.APIVersion, c.Request)
	if err != nil {
		return reply{}, err
	}
	return s.started(op, status, s.showCluster(c.APIVersion))
}

// clusterPut is the body of a cluster PUT, taken apart.
type clusterPut struct {
	document   Document
	profiles   []Document
	apiVersion string
}

func parseClusterPut(body Document, apiVersion string) (clusterPut, error) {
	if !strings.EqualFold(body.Text("location"), Location) || body.Object("properties") == nil {
		return clusterPut{}, invalid("The request body needs properties, and the location '%s'.", Location)
	}
	body.dropUnset()
	newer, err := pathsBeyond[sdkCluster](body)
	if err != nil {
		return clusterPut{}, err
	}
	if len(newer) > 0 && apiVersion == SDKVersion {
		return clusterPut{}, unknownField(newer[0], apiVersion)
	}
	put := clusterPut{document: body, profiles: convert[[]Document](body.Get("properties.agentPoolProfiles")), apiVersion: apiVersion}
	body.set("properties.agentPoolProfiles", nil)
	return put, nil
}

// writeCluster validates a create, an update or a migration, stores it and starts its operation.
func (s *Server) writeCluster(body Document, apiVersion string, request *Request) (*operation, error) {
	put, err := parseClusterPut(body, apiVersion)
	if err != nil {
		return nil, err
	}
	before, pools, state := s.cluster, s.pools, stateCreating
	if before != nil {
		if err := firstError(s.checkClusterIdle, before.checkRunning, func() error { return s.checkAvailabilitySetPut(put) }); err != nil {
			return nil, err
		}
		state = stateUpdating
	}
	// The pools' rules read the cluster, so it is stored first and put back if they refuse.
	if s.cluster, err = s.nextCluster(put); err == nil {
		err = s.applyProfiles(put, before == nil)
	}
	if err != nil {
		s.cluster, s.pools = before, pools
		return nil, err
	}
	if !slices.ContainsFunc(s.pools, (*pool).migrating) {
		s.assignOutboundIPs()
	}
	pools = slices.DeleteFunc(slices.Clone(s.pools), func(p *pool) bool { return p.deleting })
	return s.start(&s.cluster.resource, state, request, func(ctx context.Context) error {
		return s.reconcileCluster(ctx, pools, request)
	}), nil
}

// nextCluster replaces the document, as a PUT does: what the body omits returns to its default.
func (s *Server) nextCluster(put clusterPut) (*cluster, error) {
	next := &cluster{document: put.document.clone()}
	var base Document
	if s.cluster != nil {
		base = baseForPut[sdkCluster](s.cluster.document, next.document, put.apiVersion, s.behaviour.OlderPutKeepsNewerFields)
	}
	next.document.set("eTag", nil)
	properties := next.document.Object("properties")
	for _, path := range []string{
		"provisioningState", "powerState", "currentKubernetesVersion", "fqdn", "maxAgentPools", "nodeResourceGroup",
		"servicePrincipalProfile.secret", "windowsProfile.adminPassword",
	} {
		properties.set(path, base.Get("properties."+path))
	}
	for _, path := range []string{"kubernetesVersion", "servicePrincipalProfile", "networkProfile"} {
		properties.fill(path, base.Get("properties."+path))
	}
	next.fillDefaults()
	if asked := properties.Text("kubernetesVersion"); !covers(asked, next.version()) {
		resolved := newest(s.versions, asked)
		if resolved == "" || compareVersions(resolved, next.version()) < 0 {
			return nil, versionNotSupported(asked)
		}
		properties.set("currentKubernetesVersion", resolved)
	}
	return next, nil
}

func (s *Server) applyProfiles(put clusterPut, creating bool) error {
	if creating && !slices.ContainsFunc(put.profiles, func(profile Document) bool { return profile.Text("mode") == modeSystem }) {
		return badRequest("MustDefineAtLeastOneSystemPool", "Must define at least one system pool.")
	}
	if s.asksForMigration(put) {
		return s.pools[0].becomeVirtualMachines()
	}
	var changes []*change
	for _, profile := range put.profiles {
		name := profile.Text("name")
		if !creating && s.findPool(name) == nil {
			return badRequest("BadRequest", "A new agent pool was introduced. Adding agent pools to an existing cluster is not allowed through managed cluster operations.")
		}
		if p := s.findPool(name); p != nil && p.deleting {
			continue
		}
		profile.set("name", nil)
		ch, err := s.proposeChange(name, profile, put.apiVersion, nil)
		if err != nil {
			return err
		}
		if creating {
			s.commit(ch).setState(stateCreating)
		} else {
			changes = append(changes, ch)
		}
	}
	for _, ch := range changes {
		s.commit(ch).setState(stateUpdating)
	}
	if s.usesAvailabilitySet() {
		s.cluster.document.set("properties.maxAgentPools", 1)
	}
	return nil
}

func (s *Server) reconcileCluster(ctx context.Context, pools []*pool, request *Request) error {
	for _, p := range pools {
		if err := firstError(
			func() error { return s.migrate(ctx, p, request) },
			func() error { return s.reconcile(ctx, p, request) },
		); err != nil {
			return err
		}
	}
	return nil
}
