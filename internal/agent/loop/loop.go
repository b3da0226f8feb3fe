// Package loop is the one step loop, which the lead and every sub-agent go
// through. It knows no NATS, HTTP or disk: a run's state is a fold of its
// events, so resuming is replaying.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/schema"

	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrDrained means that the run was left between two events, for another holder to carry on.
var ErrDrained = errors.New("handed over")

// Recorder stores a run's events.
type Recorder interface {
	Append(ctx context.Context, event *pb.Event) error
}

// Toolbox carries out tool calls.
type Toolbox interface {
	// Call returns a result for each of state's pending calls, in order. A call
	// that fails is a result; an error means that the run was interrupted.
	Call(ctx context.Context, state *State) ([]*pb.ToolResult, error)
	// SideEffectFree reports whether calls leave no mark outside errand, so that they may begin before they are on record.
	SideEffectFree(calls []*pb.ToolCall) bool
	// Verify runs the required checks on the run's files. The result has failed if one has.
	Verify(ctx context.Context, state *State) (*pb.ToolResult, error)
}

// Inbox is what reaches a run from outside.
type Inbox interface {
	// Hear returns the next thing for the model to hear, or nil. It neither waits nor changes anything.
	Hear(ctx context.Context, state *State) (*pb.Heard, error)
}

// Team is what only a lead has: sub-agents, and proposals to see through.
type Team interface {
	// CarryOut carries out, between steps, what the lead's steps have decided. It is the one
	// place where a lead causes files to be written. It returns an event to record, or nil.
	CarryOut(ctx context.Context, state *State) (*pb.Event, error)
	// Await blocks for as long as news is expected, and reports whether any was.
	Await(ctx context.Context, state *State) (bool, error)
	// Restate says what, beside its draft, the lead must not forget in a compaction.
	Restate() string
}

// Loop is one agent's loop and all that it depends on.
type Loop struct {
	State    *State
	Recorder Recorder
	Model    Model
	// Window is the model's context window, in tokens.
	Window int
	// Price must be set for a run with a budget in dollars.
	Price func(*pb.Usage) float64
	// AwaitReservation waits for the answer to a metered run's reservation.
	AwaitReservation func(ctx context.Context, quote uint64) (*pb.Funding, error)
	// Image returns the file of an image in the history.
	Image   func(*pb.Image) ([]byte, error)
	Tools   []Tool
	Toolbox Toolbox
	Inbox   Inbox
	// Team is nil for a sub-agent.
	Team Team
	Halt *Halt
	// Drain ends when the holder wants to hand over. A model call in flight is
	// finished first, because it is the only thing that costs to repeat.
	Drain context.Context
	// Streamed, if set, is given each piece of a reply as it arrives.
	Streamed func(thinking, text string)

	lifetimes
	// appending gives the result of an append that has not been waited for.
	appending chan error
}

// Advance carries the run on until it has a reason to stop. An error means
// that it was interrupted; whoever claims it next carries on from the journal.
func (l *Loop) Advance(ctx context.Context) (err error) {
	var end context.CancelFunc
	l.lifetimes, end = l.Halt.lifetimes(ctx, l.Drain)
	defer end()
	defer func() { err = cmp.Or(l.awaitAppend(), err) }()

	for l.State.Finished == nil {
		if l.Drain.Err() != nil {
			return ErrDrained
		}
		event, err := l.next()
		switch refused, unaffordable := errors.AsType[unaffordableError](err); {
		case err == nil:
		case unaffordable:
			event = Finish(refused.RunFinished)
		case l.Halt.Reason() != 0 && ctx.Err() == nil && (l.call.Err() != nil || errors.Is(err, errHalted)):
			event = finish(l.Halt.Reason())
		case l.Drain.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, ErrDrained)):
			return ErrDrained
		default:
			return fmt.Errorf("step %d: %w", l.State.Steps+1, err)
		}
		if err := l.record(ctx, event); err != nil {
			return err
		}
	}
	return nil
}

// next works out the run's next event: call tools, hear the inbox, stop, compact, or ask the model.
func (l *Loop) next() (*pb.Event, error) {
	state := l.State
	if l.Halt.now.Err() != nil {
		return finish(l.Halt.Reason()), nil
	}
	if len(state.Pending) > 0 {
		results, err := l.Toolbox.Call(l.work, state)
		return &pb.Event{Kind: &pb.Event_ToolsRan{ToolsRan: &pb.ToolsRan{Results: results}}}, err
	}
	if state.fatal != "" {
		return Fail(errors.New(state.fatal)), nil
	}
	if state.gaveUp {
		return finish(pb.StopReason_STOP_REASON_GAVE_UP), nil
	}
	if state.Started.GetCompact() {
		return l.onlyCompact()
	}
	if event, err := l.listen(); event != nil || err != nil {
		return event, err
	}
	switch event := state.judge(l.Halt.Reason()); {
	case state.Started.GetVerified() && event.GetRunFinished().GetReason() == pb.StopReason_STOP_REASON_ANSWERED:
		result, err := l.Toolbox.Verify(l.work, state)
		return cmp.Or(state.judgeChecks(result), event), err
	case event != nil:
		return event, nil
	}
	if state.Started.GetCommand() != "" && state.InboxSequence == 0 { // a message from the person is for a model
		return state.commandStep(), nil
	}
	if warning := state.droppedHistoryWarning(); warning != nil {
		return warning, nil
	}
	if l.nearlyFull() {
		if event, err := l.compact(l.call, l.window(), nil); event != nil || err != nil {
			return event, err
		}
	}
	return l.ask(l.call)
}

// listen returns the next event that comes from outside the run, or nil. A lead that has answered, or asked to, waits for one.
func (l *Loop) listen() (*pb.Event, error) {
	state := l.State
	for {
		if l.Team != nil {
			if event, err := l.Team.CarryOut(l.work, state); event != nil || err != nil {
				return event, err
			}
		}
		// More news waits for the next step: a compaction would cut it before the model had read it.
		if state.unreadNews > Portion(l.window()) {
			return nil, nil
		}
		if heard, err := l.Inbox.Hear(l.work, state); heard != nil || err != nil {
			return hear(heard), err
		}
		if l.Team == nil || (!state.Answered && !state.Waiting) {
			return nil, nil
		}
		if expected, err := l.Team.Await(l.work, state); !expected || err != nil {
			return nil, err
		}
	}
}

func (l *Loop) ask(ctx context.Context) (*pb.Event, error) {
	reply, err := l.Model.Complete(ctx, Request{
		Instructions: l.State.Started.GetInstructions(),
		Tools:        l.Tools,
		History:      l.State.History,
		Image:        l.Image,
		Schema:       l.State.Started.GetOutputSchema(),
		Misfit:       l.State.misfit != "",
		LongWaits:    l.Team != nil,
		Bulk:         l.State.Started.GetBulk(),
		Reserve:      l.reserver(ctx, l.nextCall()),
		Streamed:     l.Streamed,
		Retried:      l.retrier(ctx),
		Wanted:       l.wanted,
		Queued:       func() error { return l.noteWait(ctx, "waiting for its turn: the endpoint takes no more calls at once") },
	})
	failure, failed := errors.AsType[*ModelError](err)
	switch {
	case !failed:
		// The verdict is journaled, so that no reader of the log has to validate.
		if wanted := l.State.Started.GetOutputSchema(); err == nil && wanted != "" && len(reply.GetCalls()) == 0 {
			reply.Misfit = schema.Misfit(wanted, bare(reply.GetText()))
		}
		return &pb.Event{Kind: &pb.Event_Replied{Replied: reply}}, err
	case errors.Is(err, ErrOverflow):
		return l.shrink(ctx, failure)
	default:
		return l.giveUpOn(failure)
	}
}

// noteWait says why the run is blocked, where that is ordinary.
func (l *Loop) noteWait(ctx context.Context, reason string) error {
	return l.record(ctx, &pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Text: reason, Waiting: true, Quiet: true}}})
}

// giveUpOn ends the run for a model call that failed, unless another process may do better.
func (l *Loop) giveUpOn(failure *ModelError) (*pb.Event, error) {
	if errors.Is(failure, ErrUnserved) {
		return nil, failure
	}
	return fail(failure), nil
}

// retrier journals each retry, and gives up those that the run no longer wants.
func (l *Loop) retrier(ctx context.Context) func(*pb.Retried) error {
	return func(retried *pb.Retried) error {
		if err := l.record(ctx, &pb.Event{Kind: &pb.Event_Retried{Retried: retried}}); err != nil {
			return err
		}
		switch {
		case l.Halt.Reason() != 0:
			return errHalted
		case l.Drain.Err() != nil:
			return ErrDrained
		}
		return nil
	}
}

// record stores an event and folds it in, as a replay does. A reply that only reads
// files is stored while they are read, which saves a tenth of a step's CPU.
func (l *Loop) record(ctx context.Context, event *pb.Event) error {
	if err := l.awaitAppend(); err != nil {
		return err
	}
	if calls := event.GetReplied().GetCalls(); len(calls) > 0 && l.Toolbox.SideEffectFree(calls) {
		l.State.Apply(event)
		result := make(chan error, 1)
		go func() { result <- l.append(ctx, event) }()
		l.appending = result
		return nil
	}
	if err := l.append(ctx, event); err != nil {
		return err
	}
	l.State.Apply(event)
	return nil
}

func (l *Loop) append(ctx context.Context, event *pb.Event) error {
	if err := l.Recorder.Append(ctx, event); err != nil {
		return fmt.Errorf("record step: %w", err)
	}
	return nil
}

func (l *Loop) awaitAppend() (err error) {
	if l.appending != nil {
		err, l.appending = <-l.appending, nil
	}
	return err
}

func hear(heard *pb.Heard) *pb.Event {
	return &pb.Event{Kind: &pb.Event_Heard{Heard: heard}}
}

func finish(reason pb.StopReason) *pb.Event {
	return Finish(&pb.RunFinished{Reason: reason})
}

func fail(failure *ModelError) *pb.Event {
	reason := pb.StopReason_STOP_REASON_ERROR
	if errors.Is(failure, ErrTruncated) {
		reason = pb.StopReason_STOP_REASON_TRUNCATED
	}
	return Finish(&pb.RunFinished{Reason: reason, Error: failure.Message, Usage: failure.Usage})
}

// Finish returns a run's last event.
func Finish(finished *pb.RunFinished) *pb.Event {
	return &pb.Event{Kind: &pb.Event_RunFinished{RunFinished: finished}}
}

// Fail returns the last event of a run that cannot go on.
func Fail(cause error) *pb.Event {
	return Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_ERROR, Error: cause.Error()})
}
