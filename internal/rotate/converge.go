package rotate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aksrotate/aksrotate/internal/azure"
	"github.com/aksrotate/aksrotate/internal/journal"
)

// write is one request to Azure.
type write struct {
	intent journal.Intent
	// check, if set, is the last look at live state before the request goes out.
	check func(context.Context) error
	send  func(context.Context) (*azure.Operation, error)
}

// goal is a state of a pool, and the write that leads there.
type goal struct {
	pool    string
	observe observer
	// next returns nil once the goal is reached. With sent, its last write has just succeeded.
	next func(live observed, sent bool) (*write, error)
}

// An operation that is cancelled again and again is being cancelled on purpose.
const mostInterruptions = 2

// converge reads, writes and reads again until the goal is reached. A write is never
// repeated blindly: whatever became of it, the next read decides.
func (x *execution) converge(ctx context.Context, g goal) error {
	tries := attempts{wait: newWaiter(x.patience), untouched: !x.record.Changed}
	for sent := false; ; {
		live, err := x.idle(ctx, g.pool, g.observe)
		if err != nil {
			return err
		}
		next, err := g.next(live, sent)
		switch {
		case err != nil:
			return err
		case next == nil:
			x.reached(g.pool, live)
			return nil
		case sent:
			return fmt.Errorf("%s pool %s: Azure reported success, but %s does not show it", next.intent.Action, g.pool, live.resource)
		}
		if sent, err = x.attempt(ctx, g, next, &tries); err != nil {
			x.forgetRefused(ctx, g, live, tries)
			return err
		}
	}
}

func (x *execution) reached(name string, live observed) {
	if live.exists {
		x.record.Seen[name] = live.Pool
	} else {
		delete(x.record.Seen, name)
	}
	if x.record.Intent != nil && x.record.Intent.Pool == name {
		x.record.Intent = nil
	}
}

// attempts is what converge remembers between writes.
type attempts struct {
	wait          *waiter
	interruptions int
	// untouched holds while Azure has refused every write of the whole run.
	untouched bool
}

// attempt sends a write and follows it. It returns neither success nor an error when another try may help.
func (x *execution) attempt(ctx context.Context, g goal, w *write, tries *attempts) (succeeded bool, err error) {
	earlier := x.record.Intent
	if err := x.announce(ctx, w); err != nil {
		x.record.Intent = earlier
		return false, err
	}
	x.activity("Waiting for Azure to %s pool %s", w.intent.Action, w.intent.Pool)
	operation, err := w.send(ctx)
	switch meaning := azure.MeaningOf(err); {
	case err == nil:
		tries.untouched = false
		if err = x.follow(ctx, g, operation); err == nil {
			return true, nil
		}
		tries.wait = newWaiter(x.patience)
	case ctx.Err() != nil || meaning == azure.Uncertain:
		tries.untouched = false
	case meaning == azure.Busy || meaning == azure.Throttled || meaning == azure.Stale || w.intent.Action == journal.ActionDelete:
		// Whatever happens to the pool meanwhile is someone else's doing.
		x.record.Intent = earlier
	}
	return false, x.pauseAfter(ctx, err, tries)
}

// announce records a write and takes the last look before it.
func (x *execution) announce(ctx context.Context, w *write) error {
	x.record.Intent, x.record.Changed = &w.intent, true
	if err := x.save(ctx); err != nil {
		return err
	}
	// The wait for the lock may be long, and the check has to be fresh.
	if err := x.guard(ctx); err != nil || w.check == nil {
		return err
	}
	if err := w.check(ctx); err != nil {
		return err
	}
	return x.guard(ctx)
}

// follow waits for an operation. If its progress cannot be read, the provisioning state tells how it ended.
func (x *execution) follow(ctx context.Context, g goal, operation *azure.Operation) error {
	err := operation.Wait(ctx)
	unread, fromAzure := errors.AsType[*azure.Error](err)
	if !fromAzure || unread.Class != azure.Uncertain || ctx.Err() != nil {
		return err
	}
	live, err := x.awaitIdle(ctx, g.observe, 0)
	if err != nil || !live.exists || live.succeeded() {
		return err
	}
	return &azure.Error{
		Action: unread.Action, Class: azure.OperationFailed,
		Message: fmt.Sprintf("%s has ended as %s", live.resource, live.state), Fix: "the operation could not be read, so see the activity log for the cause",
	}
}

func (x *execution) pauseAfter(ctx context.Context, failure error, tries *attempts) error {
	switch azure.MeaningOf(failure) {
	case azure.Busy, azure.Throttled, azure.Stale, azure.Uncertain:
	case azure.Interrupted:
		if tries.interruptions++; tries.interruptions > mostInterruptions {
			return failure
		}
	default:
		return failure
	}
	var retryAfter time.Duration
	message := "Waiting to try again"
	if reply, ok := errors.AsType[*azure.Error](failure); ok && reply.RetryAfter > 0 {
		retryAfter = reply.RetryAfter
		message = fmt.Sprintf("Waiting %s to try again, as Azure asks", retryAfter.Round(time.Second))
	}
	x.config.Report(Event{Type: Progress, Message: message, Waiting: []string{failure.Error()}})
	if err := tries.wait.pause(ctx, retryAfter); err != nil {
		return fmt.Errorf("%w: %w", err, failure)
	}
	return nil
}

// forgetRefused lets a run end as "nothing changed". That a refusal leaves nothing behind is not documented, so it looks.
func (x *execution) forgetRefused(ctx context.Context, g goal, before observed, tries attempts) {
	if !tries.untouched {
		return
	}
	if now, err := g.observe(ctx); err == nil && now.exists == before.exists && now.state == before.state {
		x.record.Intent, x.record.Changed = nil, false
	}
}
