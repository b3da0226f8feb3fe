// Package lifetime tells a toolhost when nobody waits for a piece of work any more. It goes by the log alone.
package lifetime

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The causes with which work ends.
var (
	ErrRunFinished = errors.New("its run has ended")
	ErrTakenOver   = errors.New("its run has another holder")
	ErrStopped     = errors.New("it was stopped")
	ErrTaskClosed  = errors.New("its task has ended")
	ErrUnattended  = errors.New("the person has left")
)

// End is an event that ends some work.
type End struct {
	subject bus.Subject
	// after is the sequence from which events count. With fromLatest, they count from the subject's latest event instead.
	after      uint64
	fromLatest bool
	cause      func(*pb.Event) error
}

// RunFinished is the end of a run.
func RunFinished(task, run string) End {
	return End{subject: bus.JournalOf(task, run), fromLatest: true, cause: func(event *pb.Event) error {
		if event.GetRunFinished() != nil {
			return ErrRunFinished
		}
		return nil
	}}
}

// TakenOver is the end of the claim that a writer has on a run's journal.
func TakenOver(task, run string, writer uint64) End {
	return End{subject: bus.JournalOf(task, run), fromLatest: true, cause: func(event *pb.Event) error {
		if event.GetWriter() != writer || event.GetReleased() != nil {
			return ErrTakenOver
		}
		return nil
	}}
}

// Stopped is a stop that allows no delay, sent after a sequence to any of these runs or executions.
func Stopped(task string, after uint64, ids ...string) End {
	return End{subject: bus.Inboxes(task), after: after, cause: func(event *pb.Event) error {
		if loop.StopsAtOnce(event.GetStop().GetReason()) && slices.Contains(ids, event.GetRun()) {
			return ErrStopped
		}
		return nil
	}}
}

// Unattended is when the person who was watching a task leaves it.
func Unattended(task string) End {
	return End{subject: bus.Inbox(task, ids.Lead(task)), cause: func(event *pb.Event) error {
		if event.GetLeave() != nil {
			return ErrUnattended
		}
		return nil
	}}
}

// TaskClosed is the end of a task.
func TaskClosed(task string) End {
	return End{subject: bus.Closing(task), cause: func(*pb.Event) error { return ErrTaskClosed }}
}

// Reached returns the cause of an end that is its subject's latest event, if one is.
func Reached(ctx context.Context, b *bus.Bus, ends ...End) error {
	for _, end := range ends {
		latest, err := b.Last(ctx, end.subject)
		if latest != nil {
			err = end.cause(latest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Wait returns the cause of the first end that is reached, or why it could not wait any longer. It never returns nil.
func Wait(ctx context.Context, b *bus.Bus, ends ...End) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, end := range ends {
		go func() { cancel(end.wait(ctx, b)) }()
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (e End) wait(ctx context.Context, b *bus.Bus) error {
	if e.fromLatest {
		latest, err := b.Last(ctx, e.subject)
		if latest != nil {
			err, e.after = cmp.Or(err, e.cause(latest)), latest.GetSequence()
		}
		if err != nil {
			return err
		}
	}
	return b.Follow(ctx, e.subject, e.after, e.cause)
}

// Until returns a context that also ends at the first of these ends, with its cause.
func Until(ctx context.Context, b *bus.Bus, ends ...End) (context.Context, context.CancelFunc) {
	return contexts.Watched(ctx, func(ctx context.Context) error { return Wait(ctx, b, ends...) })
}
