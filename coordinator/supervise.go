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
	quiet map[string]uint64
}

// runSnapshot is an unfinished run at one moment.
type runSnapshot struct {
	id, pool, waiting string
	last              uint64
	stop              pb.StopReason
	held, claimed     bool
}

func (t *task) supervise(ctx context.Context) error {
	s := supervisor{t, map[string]time.Time{}, map[string]uint64{}}
	limit := t.request.GetLimits().GetTime().AsDuration()
	left := limit - read(t, func(fold *taskstate.Fold) time.Duration { return fold.Active })
	look, alarm := time.NewTicker(explainWaitAfter), time.NewTimer(limit)
	defer look.Stop()
	for lookNow := false; ; {
		if limit > 0 && left <= 0 && !loop.StopsAtOnce(t.mailbox.Halt.Reason()) {
			// Through the log, where the toolhost sees it too and ends the task's checks.
			if err := t.stop(ctx, t.fold.Own.ID, pb.StopReason_STOP_REASON_TIME_LIMIT); err != nil {
				return err
			}
			t.mailbox.Halt.Request(pb.StopReason_STOP_REASON_TIME_LIMIT)
		}
		t.mu.Lock()
		changed, paused, reason, runs := t.changed, t.awaitsPerson || len(t.fold.Questions()) > 0, cmp.Or(t.mailbox.Halt.Reason(), t.ending), s.snapshotRuns()
		t.mu.Unlock()
		alarm.Stop()
		if left > 0 && !paused {
			alarm.Reset(left)
		}
		began := time.Now()
		if err := t.answerReservations(ctx); err != nil {
			return err
		}
		for _, run := range runs {
			err := s.enforce(ctx, run, reason)
			if err == nil && lookNow {
				err = s.explainWait(ctx, run)
			}
			if err != nil {
				return err
			}
		}
		select {
		case <-look.C:
			lookNow = true
		case <-changed:
			lookNow = false
		case <-alarm.C:
			lookNow = false
		case <-ctx.Done():
			return ctx.Err()
		}
		if !paused {
			left -= time.Since(began)
		}
	}
}

// snapshotRuns needs the task's lock.
func (s supervisor) snapshotRuns() (runs []runSnapshot) {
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
func (s supervisor) enforce(ctx context.Context, run runSnapshot, reason pb.StopReason) error {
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
func (s supervisor) explainWait(ctx context.Context, run runSnapshot) error {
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
