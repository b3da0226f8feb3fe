package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/errand/errand/coordinator/internal/budget"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ondemand"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// task is one claimed task. All that it knows comes from the log, and all that
// it does can be done twice, so any coordinator can carry it on from any point.
type task struct {
	*coordinator
	job      bus.Delivery
	request  *pb.Task
	log      zerolog.Logger
	journal  *runner.HeldJournal
	mailbox  *runner.Mailbox
	follower *bus.Follower
	// supervising is woken whenever the task changes: see supervise.go.
	supervising ondemand.Loop
	// lead is idle in a task that runs one sub-agent alone.
	lead         *lead
	reservations budget.Holder
	// fatal is why the toolhost says that the task cannot go on.
	fatal error

	mu   sync.Mutex
	fold *taskstate.Fold
	// changed is closed, and replaced, whenever something that a waiter may care about has happened.
	changed chan struct{}
	// ending is the reason that runs are given once the lead has finished.
	ending pb.StopReason
	// awaitsPerson holds while the task waits for an approval. That time does not count against its limit.
	awaitsPerson bool
}

func newTask(c *coordinator, job bus.Delivery, log zerolog.Logger) *task {
	t := &task{
		coordinator: c, job: job, request: withDefaults(job.GetRequest()), log: log,
		mailbox: runner.NewMailbox(), fold: taskstate.NewFold(job.GetTask()), changed: make(chan struct{}),
	}
	t.lead = newLead(t)
	t.reservations = budget.Holder{Bus: c.Bus, Lock: &t.mu, Apply: t.apply, Pool: func() budget.Pool {
		return budget.Pool{Left: t.budget(), Tasks: []*taskstate.Fold{t.fold}}
	}}
	return t
}

// Replay implements runner.Job. It begins to follow the task's whole log, which Run goes on with.
func (t *task) Replay(ctx context.Context) (_ *runner.Position, err error) {
	if t.follower, err = t.Bus.TrackJob(ctx, t.job, t.receive); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, t.follower.Close)
	if t.fold.Closed != nil {
		return nil, nil
	}
	if submitted := t.fold.Submitted.GetJob().GetRequest(); submitted != nil { // it is what the named user asked for
		t.request = withDefaults(submitted)
	}
	return &runner.Position{Journal: bus.LeadJournal(t.fold.ID), Last: t.fold.Own.Last, Claims: t.fold.Own.Claims}, nil
}

// receive folds an event that was read from the task's log.
func (t *task) receive(event *pb.Event) error {
	switch {
	case event.GetSource() != pb.Source_SOURCE_LEAD:
		t.apply(event)
	case t.journal == nil: // it is being replayed
		t.lead.state.Apply(event)
		t.Observe(event)
	case event.GetWriter() != t.journal.Writer():
		return bus.ErrFenced // a coordinator that only waits would not find out by writing
	}
	return nil
}

// Observe implements runner.Job.
func (t *task) Observe(event *pb.Event) {
	t.lead.remember(event)
	t.apply(event)
}

// Run implements runner.Job. It opens the task, sees its runs to their end, and closes it.
func (t *task) Run(ctx context.Context, journal *runner.HeldJournal) error {
	t.journal = journal
	failure := t.fold.Poisoned()
	journal.StartHelper(t.follower.Start)
	journal.StartHelper(t.supervise)

	// All but a model call can be dropped at once when the coordinator drains.
	waiting, cancel := contexts.Until(ctx, t.Drain)
	defer cancel()
	if read(t, t.committed) {
		return t.close(waiting, nil)
	}
	err := t.findToolhost(waiting)
	if err == nil && failure == nil {
		err = t.open(waiting, t.lead)
	}
	if errors.Is(err, taskstate.ErrCannotStart) {
		failure = err
	} else if err != nil {
		return err
	}
	if t.lead.state.Started != nil && t.lead.state.Finished == nil {
		if err := t.lead.run(ctx, failure); err != nil {
			return err
		}
	}
	return t.close(waiting, failure)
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
	overspent, quoting := t.haltIfOverspent(event), event.GetQuote() != nil || t.reservations.Deferred
	// Most events are steps, which wake nobody.
	if inbox || overspent || quoting || event.GetRunFinished() != nil || event.GetProposal() != nil || event.GetReleased() != nil || event.GetQuestion() != nil {
		t.wake()
	}
}

// wake needs the lock.
func (t *task) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
	t.supervising.Wake()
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
	case response.GetFatal():
		t.fatal = errors.New(response.GetRefusal())
	}
	if notice := response.GetNotice(); notice != "" {
		if err := t.journal.Notify(ctx, &pb.Notice{Text: notice}); err != nil {
			return nil, err
		}
	}
	if proposals := response.GetProposals(); len(proposals) > 0 {
		t.update(func() {
			for _, proposal := range proposals {
				t.fold.PutIfNewer(proposal)
			}
		})
	}
	return response, nil
}
