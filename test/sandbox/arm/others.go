package arm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is what others do to the cluster: colleagues, AKS itself, the autoscaler and bad luck.
// None of it is logged as a request, meets a fault or runs a hook.

// PatchPool applies a JSON merge patch to a pool's properties, or creates the pool from it, as
// someone else's PUT at PreviewVersion would. It waits for the operation.
func (s *Server) PatchPool(ctx context.Context, name, patch string) error {
	return s.operate(ctx, "patch pool "+name, func() (*operation, error) {
		properties := Document{}
		if p := s.findPool(name); p != nil {
			properties = p.properties.clone()
		}
		if err := properties.mergeJSON(patch); err != nil {
			return nil, err
		}
		if err := s.learnSchema(properties); err != nil {
			return nil, err
		}
		return s.writePool(name, properties, PreviewVersion, nil)
	})
}

// RemovePool deletes a pool abruptly, as someone else's DELETE would, and waits for the operation.
func (s *Server) RemovePool(ctx context.Context, name string) error {
	return s.operate(ctx, "remove pool "+name, func() (*operation, error) {
		p, err := s.existingPool(name)
		if err != nil {
			return nil, err
		}
		return s.startPoolDelete(p, false, nil)
	})
}

func (s *Server) operate(ctx context.Context, action string, start func() (*operation, error)) error {
	s.mu.Lock()
	op, err := start()
	s.mu.Unlock()
	if err == nil {
		err = firstError(func() error { return op.wait(ctx) }, op.result)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// StartOperation begins an operation of AKS's own, on a pool or, for "", on the cluster.
// It changes nothing, and runs until finish is called.
func (s *Server) StartOperation(poolName string) (finish func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var p *pool
	if poolName != "" {
		if p, err = s.existingPool(poolName); err == nil {
			err = s.checkPoolWritable(p)
		}
	} else if err = notFound(ClusterID); s.cluster != nil {
		err = s.checkClusterIdle()
	}
	if err != nil {
		return nil, fmt.Errorf("start operation: %w", err)
	}
	return s.occupy(p), nil
}

// occupy keeps a pool, or the cluster for nil, busy. finish returns once it is free.
func (s *Server) occupy(p *pool) (finish func()) {
	target, state := &s.cluster.resource, stateUpdating
	if p != nil {
		target, state = &p.resource, "UpgradingNodeImageVersion"
	}
	released := make(chan struct{})
	op := s.start(target, state, nil, func(ctx context.Context) error {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return nil
	})
	return sync.OnceFunc(func() {
		close(released)
		<-op.done
	})
}

// AutoscalerAdd adds a node and returns its name, if the pool's autoscaler is on and below its maximum.
// Like the real one it works on the machines directly, so no operation runs and the eTag stays.
func (s *Server) AutoscalerAdd(ctx context.Context, poolName string) (string, error) {
	return s.addNode(ctx, poolName, func(p *pool, profile scaleProfile) bool {
		return len(p.runningIn(p.spec.group(profile.Size))) < profile.MaxCount
	})
}

// ForceAdd adds a node whatever the settings, like a scale-up that was already under way.
func (s *Server) ForceAdd(ctx context.Context, poolName string) (string, error) {
	return s.addNode(ctx, poolName, func(*pool, scaleProfile) bool { return true })
}

func (s *Server) addNode(ctx context.Context, poolName string, allowed func(*pool, scaleProfile) bool) (string, error) {
	var name string
	err := s.step(ctx, func() error {
		p, err := s.existingPool(poolName)
		if err != nil {
			return err
		}
		profiles := p.spec.profiles()
		i := slices.IndexFunc(profiles, func(profile scaleProfile) bool { return allowed(p, profile) })
		if i < 0 || p.deleting {
			return ErrAutoscalerDeclined
		}
		if err := s.checkAvailable(p, profiles[i].Size); err != nil {
			return err
		}
		name = s.addMachine(p, profiles[i].Size, p.nextZones(1)[0]).Node
		p.adjustCount(profiles[i].Size, 1)
		return nil
	})
	return name, err
}

// ErrAutoscalerDeclined says that a pool's settings, or a node's annotation, kept the autoscaler from acting.
var ErrAutoscalerDeclined = errors.New("the autoscaler is off, at its bound, or told to leave the node")

// AutoscalerRemove removes a node abruptly, if its pool's autoscaler is on and above its minimum
// and the node is not annotated against scale-down. LoseMachine is the forced variant.
func (s *Server) AutoscalerRemove(ctx context.Context, nodeName string) error {
	if s.kube != nil {
		found, err := s.kube.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read node %s: %w", nodeName, err)
		}
		if found.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true" {
			return ErrAutoscalerDeclined
		}
	}
	return s.removeNode(ctx, nodeName, func(p *pool, m *machine) bool {
		group := p.spec.group(m.Size)
		return slices.ContainsFunc(p.spec.profiles(), func(profile scaleProfile) bool {
			return p.spec.group(profile.Size) == group && profile.MaxCount > 0 && len(p.runningIn(group)) > profile.MinCount
		})
	})
}

// LoseMachine takes a node's machine away at once, as a spot eviction does. The pool's count drops.
func (s *Server) LoseMachine(ctx context.Context, nodeName string) error {
	return s.removeNode(ctx, nodeName, func(*pool, *machine) bool { return true })
}

func (s *Server) removeNode(ctx context.Context, nodeName string, allowed func(*pool, *machine) bool) error {
	return s.step(ctx, func() error {
		for _, p := range s.pools {
			i := slices.IndexFunc(p.machines, func(m *machine) bool { return m.Node == nodeName })
			if i < 0 {
				continue
			}
			if !allowed(p, p.machines[i]) {
				return ErrAutoscalerDeclined
			}
			p.discard(p.machines[i])
			return nil
		}
		return fmt.Errorf("remove node %s: no pool has it", nodeName)
	})
}

// HealNodes ends the effects of NodesNeverJoin and NoGPUs: the nodes join, with their GPUs.
func (s *Server) HealNodes(ctx context.Context) error {
	return s.step(ctx, func() error {
		for _, p := range s.pools {
			for _, m := range p.machines {
				m.neverJoins, m.hidesGPUs = false, false
			}
		}
		return nil
	})
}
