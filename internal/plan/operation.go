package plan

// Operation is a sort of Azure write, as far as its duration goes.
type Operation string

// The operations. The journal keeps their times under these names.
const (
	// AddNodes is a create or a scale-out, until the nodes are Ready.
	AddNodes Operation = "create"
	// AddWindowsNodes is timed apart, as Windows nodes boot from another image.
	AddWindowsNodes Operation = "create-windows"
	EditPool        Operation = "update"
	// RemoveNodes is the delete of a pool, or of some of its machines.
	RemoveNodes Operation = "delete"
	// RollNode is AKS's own drain, and reimage or removal, of one node.
	RollNode  Operation = "roll-node"
	Migration Operation = "migrate"
)

// Operations counts the Azure operations that a step is expected to wait for, one after another.
func (p *Plan) Operations(step Step) map[Operation]int {
	target, _ := p.Target(step.Target)
	add := AddNodes
	if target.After != nil && target.After.IsWindows() {
		add = AddWindowsNodes
	}
	switch operation := kinds[step.Kind].operation; {
	case step.Batches() > 1:
		return map[Operation]int{add: step.Batches() - 1, RemoveNodes: step.Batches() - 1}
	case operation == "":
		return nil
	case operation == RollNode && target.After != nil:
		return map[Operation]int{RollNode: max(1, target.After.Count())}
	case operation == AddNodes && step.DrainedByAKS():
		return map[Operation]int{RollNode: max(1, step.FromCount-step.Count)}
	case operation == AddNodes || operation == EditPool && step.Count > 0:
		return map[Operation]int{add: 1}
	default:
		return map[Operation]int{operation: 1}
	}
}

// Batches is the number of drains that the step is expected to need, if it drains.
func (s Step) Batches() int {
	if s.BatchSize == 0 {
		return 1
	}
	return max(1, (s.Count+s.BatchSize-1)/s.BatchSize)
}
