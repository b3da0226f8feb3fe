package commands

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

// remembered is how many of a run's latest commands can be repeated without running again. A step that is replayed repeats all of its own.
const remembered = 16

// session is a run's sandbox, and what was answered from it. A command leaves its mark on ignored files and /tmp, so it must not run there twice.
type session struct {
	mu      sync.Mutex
	sandbox *sandbox.Session
	// lost holds until the run has been told that its earlier sandbox is gone.
	lost    bool
	answers []answer
}

type answer struct {
	call   string
	result *pb.ToolResult
}

// once runs a call unless it is a repeat. One that is given up halfway takes the sandbox with it.
func (r *Runner) once(ctx context.Context, call *tools.Call, run func(*session) (*pb.ToolResult, error)) (*pb.ToolResult, error) {
	s, err := r.session(ctx, call)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.answers, func(a answer) bool { return a.call == call.ID }); at >= 0 {
		return proto.CloneOf(s.answers[at].result), nil
	} else if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result, err := run(s)
	if err == nil {
		s.lost, s.answers = false, append(s.answers[max(0, len(s.answers)+1-remembered):], answer{call.ID, proto.CloneOf(result)})
	} else if ctx.Err() != nil {
		s.sandbox.Reset()
		s.lost, s.answers = true, nil
	}
	return result, err
}

// session returns a run's own, which lasts until the run or the toolhost ends.
func (r *Runner) session(ctx context.Context, call *tools.Call) (*session, error) {
	journal := bus.JournalOf(call.Task, call.Run)
	if known, ok := r.sessions.Load(journal); ok {
		return known.(*session), nil
	}
	earlier, err := taskstate.Read(ctx, r.Bus, call.Task, bus.Checks(call.Task))
	if err != nil {
		return nil, err
	}
	last, err := r.Bus.Last(ctx, journal)
	if err != nil {
		return nil, err
	}
	s := &session{sandbox: r.Sandbox.Session()}
	s.lost = slices.ContainsFunc(earlier.Checks(), func(check *pb.Check) bool { return check.GetRun() == call.Run && check.GetCommand() != "" })
	if known, raced := r.sessions.LoadOrStore(journal, s); raced {
		return known.(*session), nil
	}
	r.closing.Go(func() {
		defer s.sandbox.Close()
		defer r.sessions.Delete(journal)
		// From before the last event, which may be the end already.
		_ = r.Bus.Follow(r.Serving, journal, max(last.GetSequence(), 1)-1, func(event *pb.Event) error {
			if event.GetRunFinished() != nil {
				return bus.ErrEnough
			}
			return nil
		})
	})
	return s, nil
}

// Wait returns once Serving has ended and every session is removed.
func (r *Runner) Wait() { r.closing.Wait() }
