package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// explainWaitAfter is how long a wait may last before people are told what it is for.
const explainWaitAfter = 2 * time.Second

// supervisor keeps a task's time, answers its budget reservations, passes its stop on to its runs, and tells of runs that are blocked.
type supervisor struct {
	*task
	// stoppedAt is when each run was first seen to have a stop that allows no delay.
	stoppedAt map[string]time.Time
	// quiet has each run's latest sequence at the previous look.
	quiet  map[string]uint64
	lookAt time.Time
	// left is the task's time as of countingSince, which is zero while the task waits for a person.
	left          time.Duration
	countingSince time.Time
}

// runSnapshot is an unfinished run at one moment.
type runSnapshot struct {
	id, pool, waiting string
	last              uint64
	stop              pb.StopReason
	held, claimed     bool
}

// supervise starts the task's supervisor, which acts whenever the task changes or a time is up.
func (t *task) supervise(ctx context.Context, ended func(error)) {
	s := &supervisor{task: t, stoppedAt: map[string]time.Time{}, quiet: map[string]uint64{}, lookAt: time.Now().Add(explainWaitAfter)}
	s.left = t.request.GetLimits().GetTime().AsDuration() - read(t, func(fold *taskstate.Fold) time.Duration { return fold.Active })
	t.supervising.Start(ctx, func() error { return s.step(ctx) }, ended)
	t.supervising.Wake()
}

func (s *supervisor) step(ctx context.Context) error {
	if err := s.keepTime(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	paused, reason, runs := s.awaitsPerson || len(s.fold.Questions()) > 0, cmp.Or(s.mailbox.Halt.Reason(), s.ending), s.snapshotRuns()
	s.mu.Unlock()

	now := time.Now()
	look := !now.Before(s.lookAt)
	if look {
		s.lookAt = now.Add(explainWaitAfter)
	}
	wait := s.lookAt.Sub(now)
	if !paused {
		s.countingSince = now
	}
	if !paused && s.left > 0 {
		wait = min(wait, s.left)
	}
	s.supervising.WakeAfter(wait)

	if err := s.answerReservations(ctx); err != nil {
		return err
	}
	for _, run := range runs {
		err := s.enforce(ctx, run, reason)
		if err == nil && look {
			err = s.explainWait(ctx, run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepTime counts the time since the previous step, and stops a task that has none left.
func (s *supervisor) keepTime(ctx context.Context) error {
	if !s.countingSince.IsZero() {
		s.left -= time.Since(s.countingSince)
		s.countingSince = time.Time{}
	}
	if s.request.GetLimits().GetTime().AsDuration() <= 0 || s.left > 0 || loop.StopsAtOnce(s.mailbox.Halt.Reason()) {
		return nil
	}
	// Through the log, where the toolhost sees it too and ends the task's checks.
	if err := s.stop(ctx, s.fold.Own.ID, pb.StopReason_STOP_REASON_TIME_LIMIT); err != nil {
		return err
	}
	s.mailbox.Halt.Request(pb.StopReason_STOP_REASON_TIME_LIMIT)
	return nil
}

// snapshotRuns needs the task's lock.
func (s *supervisor) snapshotRuns() (runs []runSnapshot) {
	for _, run := range s.fold.Running() {
		runs = append(runs, runSnapshot{
			id: run.ID, pool: run.Started.GetPool(), waiting: run.Waiting, last: run.Last, stop: run.Stop, claimed: run.Claims.Latest != nil,
			// A claim from before a resume is that of a command that is gone.
			held: run.Claims.Held && run.Claims.Latest.GetEpoch() == s.job.GetEpoch(),
		})
	}
	return runs
}

// enforce tells a run to stop, and ends it through the fence if no worker will.
func (s *supervisor) enforce(ctx context.Context, run runSnapshot, reason pb.StopReason) error {
	if reason != 0 && (run.stop == 0 || (!loop.StopsAtOnce(run.stop) && loop.StopsAtOnce(reason))) {
		if err := s.stop(ctx, run.id, reason); err != nil {
			return err
		}
		run.stop = reason
	}
	if run.stop == 0 || (!loop.StopsAtOnce(run.stop) && run.held) {
		return nil
	}
	if s.stoppedAt[run.id].IsZero() {
		s.stoppedAt[run.id] = time.Now()
	}
	if run.held && time.Since(s.stoppedAt[run.id]) < explainWaitAfter {
		return nil
	}
	event := loop.Finish(&pb.RunFinished{Reason: run.stop})
	err := s.Bus.Appender(bus.RunJournal(s.fold.ID, run.id), run.last).Append(ctx, event)
	if errors.Is(err, bus.ErrFenced) {
		return nil // a worker has written since, so it is alive and will read the stop
	} else if err == nil {
		s.apply(event)
	}
	return err
}

func (t *task) stop(ctx context.Context, run string, reason pb.StopReason) error {
	return t.postStop(ctx, run, &pb.Stop{Reason: reason})
}

func (t *task) postStop(ctx context.Context, run string, stop *pb.Stop) error {
	event := &pb.Event{Kind: &pb.Event_Stop{Stop: stop}}
	if err := t.Bus.Post(ctx, bus.Inbox(t.fold.ID, run), event); err != nil {
		return err
	}
	t.apply(event)
	return nil
}

// explainWait tells of a run that has not moved since the previous look for want of a worker.
func (s *supervisor) explainWait(ctx context.Context, run runSnapshot) error {
	previous, looked := s.quiet[run.id]
	s.quiet[run.id] = run.last
	if run.waiting != "" || (run.held && (!looked || previous != run.last)) {
		return nil
	}
	awaited := "a free slot in pool " + run.pool
	hasConsumer, err := s.Bus.HadConsumerRecently(ctx, s.Bus.Pool(run.pool))
	if err != nil || hasConsumer && (run.held || !looked) {
		return err
	} else if !hasConsumer {
		awaited = "a worker in pool " + run.pool
	}
	return s.journal.Notify(ctx, &pb.Notice{About: run.id, Waiting: true, Text: "waiting for " + awaited})
}
