package runner

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// ClosingGrace is how long a job still waits for the server to confirm its last event. A command exits as soon as it
// sees that event, and the job would otherwise never be acked.
const ClosingGrace = time.Second

// Job is work that any process can carry on from its journal: a run, a task, or a round of a campaign.
type Job interface {
	// Replay folds what is stored of the job. It returns nil if nothing is left to do.
	Replay(ctx context.Context) (*Position, error)
	// Observe folds an event that this process has stored in the journal, its claim included.
	Observe(event *pb.Event)
	// Run takes the job to its end. Once the host drains, it returns loop.ErrDrained or context.Canceled.
	Run(ctx context.Context, journal *HeldJournal) error
}

// Position is where a replay left a job's journal.
type Position struct {
	Journal bus.Subject
	// Last is the sequence of the journal's latest event.
	Last   uint64
	Claims taskstate.Claims
}

// drive replays a job, claims its journal and runs it. The error decides how the delivery is acknowledged.
func (h Host) drive(holding context.Context, delivery bus.Delivery, job Job, log zerolog.Logger) error {
	position, err := job.Replay(holding)
	if position == nil || err != nil {
		return err
	}
	journal, err := h.claim(holding, delivery, *position, log, job.Observe)
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(holding)
	journal.running, journal.fail = running, fail
	err = job.Run(running, journal)
	switch {
	case err != nil && running.Err() != nil:
		err = context.Cause(running)
	case errors.Is(err, context.Canceled) && h.Drain.Err() != nil:
		err = loop.ErrDrained
	}
	fail(nil)
	journal.helpers.Wait() // so that a handover is the journal's last event
	return journal.handOver(holding, err)
}

// StartHelper starts something that runs in the background until the job ends, and then calls ended. Its failure interrupts the job.
func (j *HeldJournal) StartHelper(start func(ctx context.Context, ended func(error))) {
	j.helpers.Add(1)
	start(j.running, func(err error) {
		defer j.helpers.Done()
		if err != nil && !errors.Is(err, context.Canceled) {
			j.fail(err)
		}
	})
}

// Follow passes on a subject's events so far, and then in the background each new one, until ctx or the job ends.
func (j *HeldJournal) Follow(ctx context.Context, subject bus.Subject, each func(*pb.Event)) error {
	follower, err := j.host.Bus.Track(ctx, subject, func(event *pb.Event) error {
		each(event)
		return nil
	})
	if err == nil {
		j.StartHelper(func(_ context.Context, ended func(error)) { follower.Start(ctx, ended) })
	}
	return err
}
