package rotate

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/internal/azure"
	"github.com/aksrotate/aksrotate/internal/cluster"
)

// machines lists a pool's VMs. A pool whose create failed early may have no scale set, which Azure answers with a 404.
func (x *executor) machines(ctx context.Context, live observed) ([]cluster.Machine, error) {
	if !live.exists {
		return nil, nil
	}
	machines, err := x.azure.Machines(ctx, live.Name)
	if azure.ClassOf(err) == azure.NotFound && !live.succeeded() {
		return nil, nil
	}
	return machines, err
}

func machinesNamed(machines []cluster.Machine, names []string) []cluster.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m cluster.Machine) bool { return !slices.Contains(names, m.Name) })
}

// machineKey lets a machine's resource id be compared with a node's provider id.
func machineKey(id string) string { return strings.TrimPrefix(strings.ToLower(id), "azure://") }

// machineIndex finds the machine behind a node. Their names match only on Linux scale sets.
type machineIndex map[string]string

func indexMachines(machines []cluster.Machine) machineIndex {
	index := machineIndex{}
	for _, machine := range machines {
		index[machineKey(machine.Name)] = machine.Name
		if machine.ResourceID != "" {
			index[machineKey(machine.ResourceID)] = machine.Name
		}
	}
	return index
}

func (m machineIndex) machineOf(node *corev1.Node) string {
	if name, found := m[machineKey(node.Spec.ProviderID)]; found {
		return name
	}
	return m[machineKey(node.Name)]
}

func (m machineIndex) has(node *corev1.Node) bool { return m.machineOf(node) != "" }
