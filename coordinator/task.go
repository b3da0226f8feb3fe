package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// task is one claimed task. All that it knows comes from the log, and all that
// it does can be done twice, so any coordinator can carry it on from any point.
type task struct {
	*coordinator
	job     bus.Delivery
	request *pb.Task
	log     zerolog.Logger
	journal *runner.HeldJournal
	mailbox *runner.Mailbox

	mu   sync.Mutex
	fold *taskstate.Fold
	// changed is closed, and replaced, whenever something that a waiter may care about has happened.
	changed chan struct{}
	// ending is the reason that runs are given once the lead has finished.
	ending pb.StopReason
	// deferred holds while a quote waits for the calls under way to be paid for.
	deferred bool
	// awaitsPerson holds while the task waits for an approval. That time does not count against its limit.
	awaitsPerson bool
}

func newTask(c *coordinator, job bus.Delivery, log zerolog.Logger) *task {
	return &task{
		coordinator: c, job: job, request: withDefaults(job.GetRequest()), log: log,
		mailbox: runner.NewMailbox(), fold: taskstate.NewFold(job.GetTask()), changed: make(chan struct{}),
	}
}

// carry replays the task's log, claims it, and takes it to its end.
func (t *task) carry(holding context.Context) (err error) {
	ctx, fail := context.WithCancelCause(holding)
	var helpers sync.WaitGroup
	defer func() { fail(nil); helpers.Wait() }()

	lead := newLead(t)
	replaying := true
	follower, err := t.Bus.Track(ctx, bus.TaskLog(t.fold.ID), func(event *pb.Event) error {
		if event.GetSource() == pb.Source_SOURCE_LEAD && !replaying {
			if event.GetWriter() != t.journal.Writer() {
				return bus.ErrFenced // a coordinator that only waits would not find out by writing
			}
			return nil // folded in when it was stored
		}
		if event.GetSource() == pb.Source_SOURCE_LEAD {
			lead.state.Apply(event)
			lead.remember(event)
		}
		t.apply(event)
		return nil
	})
	if err != nil {
		return err
	}
	defer follower.Close()
	if t.fold.Closed != nil {
		return nil
	}
	if asked := t.fold.Submitted.GetJob().GetRequest(); asked != nil { // any client can publish a job under this task's id
		t.request = withDefaults(asked)
	}
	own := t.fold.Own
	t.journal, err = t.Claim(ctx, t.job, bus.LeadJournal(t.fold.ID), own.Last, own.Claims, t.log, func(event *pb.Event) {
		lead.remember(event)
		t.apply(event)
	})
	if err != nil {
		return err
	}
	poisoned := t.fold.Poisoned()
	replaying = false
	helpers.Go(func() { fail(follower.Run(ctx)) })
	helpers.Go(func() { fail(t.supervise(ctx)) })

	err = t.advance(ctx, lead, poisoned)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if runner.HandsOver(err) {
		fail(nil)
		helpers.Wait() // so that the handover is the last word
	}
	return t.journal.Release(holding, err)
}

// advance opens the task, sees its runs to their end, and closes it.
func (t *task) advance(ctx context.Context, lead *lead, failure error) error {
	// All but a model call can be dropped at once when the coordinator drains.
	waiting, cancel := contexts.Until(ctx, t.Drain)
	defer cancel()
	drained := func(err error) error {
		if errors.Is(err, context.Canceled) && t.Drain.Err() != nil {
			return loop.ErrDrained
		}
		return err
	}

	if read(t, t.committed) {
		return drained(t.close(waiting, nil))
	}
	err := t.findToolhost(waiting)
	if err == nil && failure == nil {
		err = t.open(waiting, lead)
	}
	if errors.Is(err, errCannotStart) {
		failure = err
	} else if err != nil {
		return drained(err)
	}
	if lead.state.Started != nil && lead.state.Finished == nil {
		if err := lead.run(ctx, failure); err != nil {
			return err
		}
	}
	return drained(t.close(waiting, failure))
}

func (t *task) apply(event *pb.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.fold.Apply(event) {
		return
	}
	inbox := event.GetSource() == pb.Source_SOURCE_INBOX
	if inbox && event.GetRun() == t.fold.Own.ID {
		t.mailbox.Deliver(event)
	}
	overspent, quoting := t.haltIfOverspent(event), event.GetQuote() != nil || t.deferred
	// Most events are steps, which wake nobody.
	if inbox || overspent || quoting || event.GetRunFinished() != nil || event.GetProposal() != nil || event.GetReleased() != nil {
		t.wake()
	}
}

// wake needs the lock.
func (t *task) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// update changes the task under its lock and wakes its waiters.
func (t *task) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.wake()
}

// read works something out from the fold, under the task's lock.
func read[T any](t *task, from func(*taskstate.Fold) T) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return from(t.fold)
}

// await blocks until holds, which is called under the task's lock.
func (t *task) await(ctx context.Context, holds func(*taskstate.Fold) bool) error {
	for {
		t.mu.Lock()
		done, changed := holds(t.fold), t.changed
		t.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// gate asks the toolhost, and learns the proposals in its response. A toolhost
// that cannot do it is a refusal: asking again would hold the task for ever.
func (t *task) gate(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	request.Task, request.Writer = t.fold.ID, t.journal.Writer()
	response, err := t.journal.Toolhost(ctx, t.request.GetWorkspace()).Gate(ctx, request)
	switch {
	case errors.Is(err, bus.ErrToolhost):
		return &pb.GateResponse{Refusal: err.Error()}, t.journal.Notify(ctx, &pb.Notice{Text: err.Error()})
	case err != nil:
		return nil, fmt.Errorf("ask the toolhost: %w", err)
	case response.GetFenced():
		return nil, bus.ErrFenced
	}
	if notice := response.GetNotice(); notice != "" {
		if err := t.journal.Notify(ctx, &pb.Notice{Text: notice}); err != nil {
			return nil, err
		}
	}
	if proposals := response.GetProposals(); len(proposals) > 0 {
		t.update(func() {
			for _, proposal := range proposals {
				t.fold.Learn(proposal)
			}
		})
	}
	return response, nil
}
