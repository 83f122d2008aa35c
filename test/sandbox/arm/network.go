package arm

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
)

const (
	reservedPerSubnet = 5
	portsPerAddress   = 64_000
	kubenetMaxNodes   = 400
	podAddressBlock   = 16

	outboundIPsPath = "properties.networkProfile.loadBalancerProfile.effectiveOutboundIPs"
)

// Subnet is a subnet that pools can name.
type Subnet struct {
	ID     string // see SubnetID
	Prefix string // such as "10.1.0.0/24"
	// OtherAddresses are taken by things that are not the cluster's.
	OtherAddresses int
}

// SubnetID returns the id of a subnet in the cluster's resource group.
func SubnetID(network, name string) string {
	return ResourceGroupID + "/providers/Microsoft.Network/virtualNetworks/" + network + "/subnets/" + name
}

// SetSubnet adds a subnet, or replaces the one with that id.
func (s *Server) SetSubnet(subnet Subnet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subnets = append([]Subnet{subnet}, s.subnets...)
}

// managedSubnet holds the pools that name none.
func managedSubnet() Subnet {
	return Subnet{ID: NodeResourceGroupID + "/providers/Microsoft.Network/virtualNetworks/aks-vnet/subnets/aks-subnet", Prefix: "10.224.0.0/16"}
}

func (s *Server) findSubnet(id string) (Subnet, bool) {
	for _, subnet := range slices.Concat(s.subnets, []Subnet{managedSubnet()}) {
		if strings.EqualFold(subnet.ID, id) {
			return subnet, true
		}
	}
	return Subnet{}, false
}

// addressesIn returns the size of an IPv4 range, or 0 if it is malformed.
func addressesIn(prefix string) int {
	parsed, err := netip.ParsePrefix(prefix)
	if err != nil || !parsed.Addr().Is4() {
		return 0
	}
	return 1 << (32 - parsed.Bits())
}

func (n Subnet) usable() int { return addressesIn(n.Prefix) - reservedPerSubnet - n.OtherAddresses }

func (sp spec) subnetIDs() []string {
	ids := []string{cmp.Or(sp.VnetSubnetID, managedSubnet().ID)}
	if sp.PodSubnetID != "" {
		ids = append(ids, sp.PodSubnetID)
	}
	return ids
}

// addressesPerNode is what one node of a pool takes from a subnet.
func (c *cluster) addressesPerNode(sp spec, subnetID string) int {
	switch {
	case strings.EqualFold(subnetID, sp.PodSubnetID) && sp.PodIPAllocationMode == "StaticBlock":
		return podAddressBlock * (sp.MaxPods/podAddressBlock + 1)
	case strings.EqualFold(subnetID, sp.PodSubnetID):
		return podAddressBlock
	case !strings.EqualFold(subnetID, sp.subnetIDs()[0]):
		return 0
	case c.network("networkPlugin") == "azure" && !c.usesPodRange() && sp.PodSubnetID == "":
		return 1 + sp.MaxPods
	}
	return 1
}

func (c *cluster) network(property string) string {
	return c.document.Text("properties.networkProfile." + property)
}

func (c *cluster) kubenet() bool { return c.network("networkPlugin") == "kubenet" }

func (c *cluster) usesPodRange() bool {
	return c.kubenet() || c.network("networkPluginMode") == "overlay"
}

func (c *cluster) defaultMaxPods(sp spec) int {
	switch {
	case c.kubenet():
		return 110
	case c.usesPodRange() || sp.PodSubnetID != "":
		return 250
	}
	return 30
}

// checkNetwork holds a pool that grows against every range, with each autoscaled pool at its maximum.
func (ch *change) checkNetwork() error {
	if ch.before != nil && ch.after.spec.plannedNodes() <= ch.before.spec.plannedNodes() {
		return nil
	}
	pools := append(ch.server.otherPools(ch.after.name), ch.after)
	for _, id := range ch.after.spec.subnetIDs() {
		if err := ch.checkSubnet(id, pools); err != nil {
			return err
		}
	}
	nodes := 0
	for _, p := range pools {
		nodes += p.spec.plannedNodes()
	}
	return ch.server.cluster.checkNodeTotal(nodes)
}

func (ch *change) checkSubnet(id string, pools []*pool) error {
	subnet, found := ch.server.findSubnet(id)
	if !found {
		return invalid("Subnet '%s' was not found.", id)
	}
	needed := ch.server.cluster.addressesPerNode(ch.after.spec, id) // a surge node
	for _, p := range pools {
		if other := p.spec.VnetSubnetID; other != "" && id != managedSubnet().ID && !within(other, path.Dir(id)) {
			return invalid("Subnet '%s' is not in the virtual network of agent pool '%s'.", id, p.name)
		}
		needed += p.spec.plannedNodes() * ch.server.cluster.addressesPerNode(p.spec, id)
	}
	if needed > subnet.usable() {
		return badRequest("InsufficientSubnetSize", "Pre-allocated IPs %d exceeds IPs available %d in Subnet Cidr %s, Subnet Name %s.", needed, subnet.usable(), subnet.Prefix, path.Base(id))
	}
	return nil
}

func (c *cluster) checkNodeTotal(nodes int) error {
	podRange := c.network("podCidr")
	ports := c.document.Int("properties.networkProfile.loadBalancerProfile.allocatedOutboundPorts")
	outboundIPs, _ := c.document.Get(outboundIPsPath).([]any)
	switch blocks := addressesIn(podRange) / 256; {
	case c.usesPodRange() && nodes+1 > blocks:
		return badRequest("InsufficientSubnetSize", "Pod CIDR %s fits %d nodes, but %d are planned with maxima and surge.", podRange, blocks, nodes+1)
	case c.kubenet() && nodes > kubenetMaxNodes:
		return invalid("A kubenet cluster can have %d nodes at most.", kubenetMaxNodes)
	case nodes*ports > len(outboundIPs)*portsPerAddress:
		return badRequest("InvalidLoadBalancerProfileAllocatedOutboundPorts", "Total node count %d requires %d ports but only %d ports are available given %d outbound public IPs.",
			nodes, nodes*ports, len(outboundIPs)*portsPerAddress, len(outboundIPs))
	}
	return nil
}

// ipConfigurations returns the id of each address that machines hold in a subnet.
func (s *Server) ipConfigurations(subnetID string) []string {
	var ids []string
	for _, p := range s.pools {
		for _, m := range p.machines {
			for i := range s.cluster.addressesPerNode(p.spec, subnetID) {
				ids = append(ids, fmt.Sprintf("%s/networkInterfaces/primary/ipConfigurations/ipconfig%d", m.ResourceID, i+1))
			}
		}
	}
	return ids
}

// checkAddresses refuses one more machine in a subnet that is full.
func (s *Server) checkAddresses(sp spec) error {
	for _, id := range sp.subnetIDs() {
		subnet, found := s.findSubnet(id)
		if found && len(s.ipConfigurations(id))+s.cluster.addressesPerNode(sp, id) > subnet.usable() {
			return failure("SubnetIsFull", "Subnet %s with address prefix %s does not have enough capacity.", path.Base(id), subnet.Prefix)
		}
	}
	return nil
}

func (s *Server) getSubnet(c *call) (reply, error) {
	subnet, found := s.findSubnet(c.Path)
	if !found {
		return reply{}, notFound(c.Path)
	}
	configurations := []object{}
	for _, id := range s.ipConfigurations(subnet.ID) {
		configurations = append(configurations, object{"id": id})
	}
	for i := range subnet.OtherAddresses {
		id := fmt.Sprintf("%s/providers/Microsoft.Network/networkInterfaces/other%d/ipConfigurations/ipconfig1", ResourceGroupID, i)
		configurations = append(configurations, object{"id": id})
	}
	return replyOK(object{
		"id": subnet.ID, "name": path.Base(subnet.ID), "type": "Microsoft.Network/virtualNetworks/subnets",
		"properties": object{"provisioningState": stateSucceeded, "addressPrefix": subnet.Prefix, "ipConfigurations": configurations},
	})
}

// assignOutboundIPs gives a Standard load balancer as many managed addresses as it asks for.
func (s *Server) assignOutboundIPs() {
	document := s.cluster.document
	if s.cluster.basicLoadBalancer() || s.cluster.network("outboundType") != "loadBalancer" {
		document.set("properties.networkProfile.loadBalancerProfile", nil)
		return
	}
	const countPath = "properties.networkProfile.loadBalancerProfile.managedOutboundIPs.count"
	document.fill(countPath, 1)
	references := make([]object, max(document.Int(countPath), 0))
	for i := range references {
		name := fmt.Sprintf("outbound-%d", i+1)
		s.publicIPs[name] = fmt.Sprintf("203.0.113.%d", i+10) // a range reserved for documentation
		references[i] = object{"id": NodeResourceGroupID + "/providers/Microsoft.Network/publicIPAddresses/" + name}
	}
	document.set(outboundIPsPath, references)
}

func (s *Server) getPublicIP(c *call) (reply, error) {
	address := s.publicIPs[path.Base(c.Path)]
	if address == "" || !within(c.Path, NodeResourceGroupID) {
		return reply{}, notFound(c.Path)
	}
	return replyOK(object{
		"id": c.Path, "name": path.Base(c.Path), "type": "Microsoft.Network/publicIPAddresses", "location": Location, "sku": object{"name": "Standard"},
		"properties": object{"provisioningState": stateSucceeded, "ipAddress": address, "publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Static"},
	})
}
