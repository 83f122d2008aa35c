package plan

import "github.com/aksrotate/aksrotate/internal/pool"

// Step is one numbered line of a plan.
type Step struct {
	Kind Kind   `json:"kind"`
	Pool string `json:"pool"`
	// Target is the name of the Target that the step belongs to.
	Target      string `json:"target"`
	Description string `json:"description"`
	// Group is shared by adjacent steps that run at the same time. It is 0 for a step that runs alone.
	Group int `json:"group,omitempty"`

	Spec  *pool.Pool  `json:"spec,omitempty"`
	Edits []pool.Edit `json:"edits,omitempty"`
	// Nodes are those that a ScaleIn removes, in place of its own choice, or that an Update adds replacements for.
	Nodes []Node `json:"nodes,omitempty"`

	To    string `json:"to,omitempty"`
	Count int    `json:"count,omitempty"`
	// FromCount is the number of Pool's nodes that Count nodes replace.
	FromCount int `json:"fromCount,omitempty"`
	// MaxCount limits how far To grows when someone has grown Pool since planning. It is 0 for a pool with no autoscaler.
	MaxCount int `json:"maxCount,omitempty"`
	// ToAutoscales is set when the autoscaler of To is on during the move.
	ToAutoscales bool `json:"toAutoscales,omitempty"`
	// BatchSize is 0 when all nodes move at once.
	BatchSize int `json:"batchSize,omitempty"`
	// DeletesEmptied is set on an unbatched move whose pods have a hard topology spread constraint.
	// The scheduler counts emptied nodes too, so the move may have to delete some before it can finish.
	DeletesEmptied bool `json:"deletesEmptied,omitempty"`
	// Later are pools that will be emptied afterwards, which moved pods should avoid.
	Later []string `json:"later,omitempty"`
	// GPUs is set when the size of To has GPUs, or may have.
	GPUs bool `json:"gpus,omitempty"`
	// Returns is set on a move away from a name that a later step creates again.
	Returns bool `json:"returns,omitempty"`

	// NoWayBack marks the plan's first irreversible step.
	NoWayBack bool `json:"noWayBack,omitempty"`
	// NameMissing is a System pool whose name may not exist during the step.
	// Terraform would then plan to destroy the cluster.
	NameMissing string `json:"nameMissing,omitempty"`
}

// Creates reports whether the step makes Pool.
func (s Step) Creates() bool { return kinds[s.Kind].creates }

// EditsInPlace reports whether the step changes settings of Pool that leave its nodes running.
func (s Step) EditsInPlace() bool { return kinds[s.Kind].operation == EditPool }

// Reimages reports whether AKS drains and reimages every node of Pool.
func (s Step) Reimages() bool { return kinds[s.Kind].operation == RollNode }

// Migrates reports whether AKS replaces every node of an AvailabilitySet cluster.
func (s Step) Migrates() bool { return kinds[s.Kind].operation == Migration }

// DeletesPool reports whether Pool is gone after the step.
func (s Step) DeletesPool() bool { return kinds[s.Kind].action == deletePool }

// ScalesIn reports whether the step drains and deletes some of Pool's nodes, and keeps the pool.
func (s Step) ScalesIn() bool { return kinds[s.Kind].drain == someNodes }

// Drains reports whether aksrotate moves pods in this step.
func (s Step) Drains() bool { return kinds[s.Kind].drain != noDrain && kinds[s.Kind].drain != byAKS }

// EmptiesPool reports whether the step moves every pod off Pool, which a later step deletes.
func (s Step) EmptiesPool() bool { return kinds[s.Kind].drain == wholePool }

// MovesOnlySystemPods reports whether the step leaves every pod outside kube-system where it is.
func (s Step) MovesOnlySystemPods() bool { return kinds[s.Kind].drain == systemPods }

// DrainedByAKS reports whether AKS drains nodes itself in this step, respecting only PDBs.
func (s Step) DrainedByAKS() bool {
	// The cluster API removes nodes only on a scale-in, and a format 1 plan marks that by NoWayBack alone.
	return kinds[s.Kind].drain == byAKS && (kinds[s.Kind].operation != AddNodes || s.Count < s.FromCount || s.NoWayBack)
}

// MarksNodes reports whether the step adds or removes the run's taints and cordons.
func (s Step) MarksNodes() bool { return s.Drains() || kinds[s.Kind].uncordons }

// Deletes reports whether the step may delete machines or a pool.
func (s Step) Deletes() bool { return kinds[s.Kind].deletes || s.deletesWhileMoving() }

func (s Step) deletesWhileMoving() bool { return s.BatchSize > 0 || s.DeletesEmptied }

// Irreversible reports whether the step may destroy nodes, so that a rollback would need new ones.
func (s Step) Irreversible() bool { return s.Deletes() || s.DrainedByAKS() }

// ARMActions lists the Azure permissions that the step's writes need.
func (s Step) ARMActions() []string {
	var actions []string
	if action := kinds[s.Kind].action; action != "" {
		actions = append(actions, action)
	}
	if s.EmptiesPool() && s.Count > 0 {
		actions = append(actions, writePool)
	}
	if s.deletesWhileMoving() {
		actions = append(actions, deleteMachines)
	}
	return actions
}
