package rotate

import (
	"context"

	"github.com/aksrotate/aksrotate/internal/plan"
)

// step is a step of the plan, with its place there.
type step struct {
	plan.Step
	index int
}

// stepExecutors has the function that carries out each kind of step. Each can be called again after a stop at any point.
var stepExecutors = map[plan.Kind]func(*executor, context.Context, step) error{
	plan.Create:         (*executor).create,
	plan.Update:         (*executor).update,
	plan.Freeze:         (*executor).update,
	plan.Roll:           (*executor).update,
	plan.Settle:         (*executor).applyFinalSettings,
	plan.Move:           (*executor).move,
	plan.MoveSystemPods: (*executor).moveSystemPods,
	plan.ScaleIn:        (*executor).scaleIn,
	plan.Delete:         (*executor).deletePool,
	plan.Release:        (*executor).release,
	plan.Restore:        (*executor).restore,
	plan.ScaleCluster:   (*executor).scaleCluster,
	plan.MigrateCluster: (*executor).migrate,
}

func (x *executor) stepAt(index int) step { return step{x.record().Progress().Remaining(index), index} }

// runStep carries out one step and records that it is done.
func (x *executor) runStep(ctx context.Context, index int) error {
	s := x.stepAt(index)
	event := Event{Type: StepStarted, Step: index + 1, Steps: len(x.record().Plan.Steps), Message: s.Description, Left: x.left, LeftAfter: x.leftAfter}
	x.reporter(event)
	recordTime := x.timeStep(s)
	err := x.checkBeforeFirstStep(ctx, s)
	if err == nil {
		x.journal.StartStep(index)
		err = stepExecutors[s.Kind](x, ctx, s)
	}
	if err != nil {
		x.reporter(Event{Type: StepFailed, Step: event.Step})
		return err
	}
	recordTime()
	x.journal.FinishStep(index)
	if err := x.journal.Save(ctx); err != nil {
		return err
	}
	event.Type, event.Left = StepDone, 0
	x.reporter(event)
	return nil
}
