package arm

import (
	"fmt"
	"maps"
	"path"
	"slices"
)

// The names of the maintenance configurations that schedule automatic upgrades.
const (
	AutoUpgradeSchedule = "aksManagedAutoUpgradeSchedule"
	NodeOSSchedule      = "aksManagedNodeOSUpgradeSchedule"
)

// SetMaintenanceWindow stores a maintenance configuration, given the JSON of its maintenanceWindow.
// No upgrade starts by itself: StartOperation plays one.
func (s *Server) SetMaintenanceWindow(name, window string) error {
	parsed := Document{}
	if err := parsed.mergeJSON(window); err != nil {
		return fmt.Errorf("set maintenance window %s: %w", name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maintenance[name] = Document{
		"id": shownClusterID() + "/maintenanceConfigurations/" + name, "name": name, "properties": object{"maintenanceWindow": object(parsed)},
	}
	return nil
}

func (s *Server) listMaintenance(*call) (reply, error) {
	return pageReply(slices.Collect(maps.Values(s.maintenance)), "")
}

func (s *Server) getMaintenance(c *call) (reply, error) {
	if configuration, found := s.maintenance[path.Base(c.Path)]; found {
		return replyOK(configuration)
	}
	return reply{}, notFound(c.Path)
}
