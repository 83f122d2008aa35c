package plan

import (
	"maps"
	"slices"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// Kind is what a step does. Each has a row in the table below, which the methods of [Step] read.
// Outside this package only the executor names a kind; all other code asks those methods.
type Kind string

// The kinds of step.
const (
	// Create makes Pool from Spec and waits for its nodes.
	Create Kind = "create"
	// Update makes Edits in place and, when Count is set, waits for that many nodes.
	Update Kind = "update"
	// Freeze turns Pool's autoscaler off, so that it adds no node during a drain.
	Freeze Kind = "freeze"
	// Roll makes Edits for which AKS drains and reimages the nodes itself.
	Roll Kind = "roll"
	// Move empties Pool, growing To, if there is one, to Count nodes.
	Move Kind = "move"
	// MoveSystemPods moves only the pods of kube-system from Pool to To.
	MoveSystemPods Kind = "move-system-pods"
	// Delete removes Pool after checking again that it is empty.
	Delete Kind = "delete"
	// Settle gives a new pool its final settings and removes the run's tag.
	Settle Kind = "settle"
	// ScaleIn drains machines of Pool and deletes them by name, until Count are left.
	ScaleIn Kind = "scale-in"
	// Release uncordons Pool's nodes and removes the run's taints.
	Release Kind = "release"
	// Restore removes the run's tag from Pool and puts back its autoscaler, when a run is abandoned.
	Restore Kind = "restore"
	// ScaleCluster sets an AvailabilitySet pool to Count nodes through the cluster API.
	ScaleCluster Kind = "scale-cluster"
	// MigrateCluster turns an AvailabilitySet pool into a VirtualMachines pool.
	MigrateCluster Kind = "migrate"
)

var kinds = map[Kind]behaviour{
	Create:         {action: writePool, operation: AddNodes, apply: applyCreate, creates: true, overlaps: true},
	Update:         {action: writePool, operation: EditPool, apply: applyEdits, overlaps: true},
	Freeze:         {action: writePool, operation: EditPool, apply: applyEdits, overlaps: true},
	Settle:         {action: writePool, operation: EditPool, apply: applyEdits, overlaps: true},
	Roll:           {action: writePool, operation: RollNode, apply: applyEdits, drain: byAKS},
	Move:           {apply: applyMove, drain: wholePool, overlaps: true},
	MoveSystemPods: {apply: applyEdits, drain: systemPods},
	Delete:         {action: deletePool, operation: RemoveNodes, apply: applyDelete, deletes: true, overlaps: true},
	ScaleIn:        {action: deleteMachines, operation: RemoveNodes, apply: applyCount, drain: someNodes, deletes: true},
	Release:        {apply: applyEdits, uncordons: true, overlaps: true},
	Restore:        {action: writePool, operation: EditPool, apply: applyEdits},
	ScaleCluster:   {action: writeCluster, operation: AddNodes, apply: applyCount, drain: byAKS},
	MigrateCluster: {action: writeCluster, operation: Migration, apply: applyMigration, drain: byAKS},
}

// behaviour is what every step of one kind does.
type behaviour struct {
	// action is the Azure permission that its write needs, if it has one.
	action string
	// operation is what that write is timed as.
	operation Operation
	// apply returns the cluster's pools after each of the step's writes. The last state is the step's result.
	apply func(Step, []pool.Pool) [][]pool.Pool
	drain drainScope
	// creates is set when its pool does not exist before it.
	creates bool
	// deletes is set when it always deletes machines or a pool.
	deletes   bool
	uncordons bool
	// overlaps is set when it can run at the same time as the steps of other pools.
	overlaps bool
}

// drainScope says which pods aksrotate moves in a step, or that AKS moves them.
type drainScope int

const (
	noDrain drainScope = iota
	byAKS
	systemPods
	someNodes
	wholePool
)

const (
	writeCluster   = "Microsoft.ContainerService/managedClusters/write"
	writePool      = "Microsoft.ContainerService/managedClusters/agentPools/write"
	deletePool     = "Microsoft.ContainerService/managedClusters/agentPools/delete"
	deleteMachines = "Microsoft.ContainerService/managedClusters/agentPools/deleteMachines/action"
)

// Kinds lists every kind of step, so that a test can check that none is left unhandled.
func Kinds() []Kind { return slices.Sorted(maps.Keys(kinds)) }
