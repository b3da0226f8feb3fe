package commands

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

// session returns a run's own, which lasts until the run or the toolhost ends. Lost says that the run has had another before.
func (r *Runner) session(ctx context.Context, call *tools.Call) (session *sandbox.Session, lost bool, err error) {
	journal := bus.JournalOf(call.Task, call.Run)
	if known, ok := r.sessions.Load(journal); ok {
		return known.(*sandbox.Session), false, nil
	}
	earlier, err := taskstate.Read(ctx, r.Bus, call.Task, bus.Checks(call.Task))
	if err != nil {
		return nil, false, err
	}
	last, err := r.Bus.Last(ctx, journal)
	if err != nil {
		return nil, false, err
	}
	session = r.Sandbox.Session()
	if known, raced := r.sessions.LoadOrStore(journal, session); raced {
		return known.(*sandbox.Session), false, nil
	}
	r.closing.Go(func() {
		defer session.Close()
		defer r.sessions.Delete(journal)
		// From before the last event, which may be the end already.
		_ = r.Bus.Follow(r.Serving, journal, max(last.GetSequence(), 1)-1, func(event *pb.Event) error {
			if event.GetRunFinished() != nil {
				return bus.ErrEnough
			}
			return nil
		})
	})
	return session, slices.ContainsFunc(earlier.Checks(), func(check *pb.Check) bool { return check.GetRun() == call.Run && check.GetCommand() != "" }), nil
}

// Wait returns once Serving has ended and every session is removed.
func (r *Runner) Wait() { r.closing.Wait() }
