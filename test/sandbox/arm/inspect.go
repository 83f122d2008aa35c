package arm

import "slices"

// Cluster returns the cluster as a GET at NewerVersion would, or nil if there is none.
func (s *Server) Cluster() Document {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == nil {
		return nil
	}
	return s.showCluster(NewerVersion)
}

// PoolNames returns the pools' names, sorted.
func (s *Server) PoolNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var poolNames []string
	for _, p := range s.pools {
		poolNames = append(poolNames, p.name)
	}
	slices.Sort(poolNames)
	return poolNames
}

// Pool returns a pool's properties as a GET would, with the preview settings that are not at their
// defaults. It is nil if there is no such pool.
func (s *Server) Pool(name string) Document {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.findPool(name)
	if p == nil {
		return nil
	}
	shown := s.showProperties(p, PreviewVersion)
	dropPreviewDefaults(shown)
	return shown
}

// Settings returns Pool without the properties that the server sets, for comparing before and after.
func (s *Server) Settings(name string) Document { return withoutServerSet(s.Pool(name)) }

// Machines returns a pool's machines, oldest first.
func (s *Server) Machines(poolName string) []Machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	var machines []Machine
	if p := s.findPool(poolName); p != nil {
		for _, m := range p.machines {
			machines = append(machines, m.Machine)
		}
	}
	return machines
}
