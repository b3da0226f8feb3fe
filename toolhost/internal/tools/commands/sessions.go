package commands

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

// session is a run's sandbox, and what was answered from it. A command leaves its mark on ignored files and /tmp, so it must not run there twice.
type session struct {
	mu      sync.Mutex
	sandbox *sandbox.Session
	// lost holds until the run has been told that its earlier sandbox is gone.
	lost bool
	// answers are those of the latest step, by call. A step that is replayed repeats all of its own.
	answers map[string]*pb.ToolResult
	step    int32
}

// once runs a call unless it is a repeat. One that is given up halfway takes the sandbox with it.
func (r *Runner) once(ctx context.Context, call *tools.Call, run func(*session) (*pb.ToolResult, error)) (*pb.ToolResult, error) {
	s, err := r.session(ctx, call)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case call.Step < s.step:
		return nil, errors.New("the run has gone on without this command")
	case call.Step > s.step:
		s.step = call.Step
		clear(s.answers)
	case s.answers[call.ID] != nil:
		return proto.CloneOf(s.answers[call.ID]), nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result, err := run(s)
	if err == nil {
		s.lost, s.answers[call.ID] = false, proto.CloneOf(result)
	} else if ctx.Err() != nil {
		s.sandbox.Reset()
		s.lost = true
		clear(s.answers)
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
	s := &session{sandbox: r.Sandbox().Session(), answers: map[string]*pb.ToolResult{}}
	s.lost = len(earlier.Commands(call.Run)) > 0
	if known, raced := r.sessions.LoadOrStore(journal, s); raced {
		return known.(*session), nil
	}
	r.closing.Go(func() {
		defer s.sandbox.Close()
		defer r.sessions.Delete(journal)
		_ = lifetime.Wait(r.Serving, r.Bus, lifetime.RunFinished(call.Task, call.Run), lifetime.TaskClosed(call.Task))
	})
	return s, nil
}

// Wait returns once Serving has ended and every session is removed.
func (r *Runner) Wait() { r.closing.Wait() }
