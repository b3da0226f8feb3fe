package commands

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/conversation"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

// environment is a conversation's sandbox. It stays open while a run or a background command uses it.
type environment struct {
	conversation string
	sandbox      *sandbox.Session
	// The Runner's lock guards the rest.
	users      int
	background []*backgroundCommand
	// withdraw ends its presence on the bus, which it has while a background command runs.
	withdraw func()
	// lastUsed is when a call or a forwarded connection last came, in Unix nanoseconds.
	lastUsed atomic.Int64
	// told is set once a run has been told whether an earlier environment was lost.
	told atomic.Bool
}

// session is a run's sandbox, and what was answered from it. A command leaves its mark on the environment, so it must not run twice.
type session struct {
	mu  sync.Mutex
	env *environment
	// sandbox is the environment's own for a task's main run, and a fork of it for a sub-agent.
	sandbox *sandbox.Session
	// lost holds until a sub-agent has been told that its earlier fork is gone.
	lost bool
	// answers are those of the latest step, by call. A step that is replayed repeats all of its own.
	answers map[string]*pb.ToolResult
	step    int32
}

// isMain reports whether a run works in its conversation's own environment: the lead, or a lone agent.
func isMain(task, run string) bool {
	return run == ids.Lead(task) || run == ids.Run(task, 0, 0)
}

// environmentKey is empty for a remote repository's task, whose environment goes with its checkout.
func (r *Runner) environmentKey(conversation string) string {
	if bus.IsCheckout(r.Workspace) {
		return ""
	}
	return conversation
}

// Files returns what a run's commands, and those of its conversation, have left.
func (r *Runner) Files(task, run string, grant *pb.Grant) sandbox.Files {
	r.mu.Lock()
	s, env := r.runs[bus.JournalOf(task, run)], r.environments[grant.GetConversation()]
	r.mu.Unlock()
	switch {
	case s != nil:
		return s.sandbox.Files()
	case env != nil:
		return env.sandbox.Files()
	}
	return r.Sandbox().Session(r.environmentKey(grant.GetConversation())).Files()
}

// once runs a call unless it is a repeat.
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
	s.sandbox.Use(r.Sandbox())
	result, err := run(s)
	if err == nil {
		s.answers[call.ID] = proto.CloneOf(result)
	}
	return result, err
}

// session returns a run's own, which lasts until the run or the toolhost ends.
func (r *Runner) session(ctx context.Context, call *tools.Call) (*session, error) {
	journal, main := bus.JournalOf(call.Task, call.Run), isMain(call.Task, call.Run)
	r.mu.Lock()
	s := r.runs[journal]
	r.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s = &session{answers: map[string]*pb.ToolResult{}}
	if !main {
		earlier, err := taskstate.Read(ctx, r.Bus, call.Task, bus.Checks(call.Task))
		if err != nil {
			return nil, err
		}
		s.lost = len(earlier.Commands(call.Run)) > 0
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if raced := r.runs[journal]; raced != nil {
		return raced, nil
	}
	if r.runs == nil {
		r.runs, r.environments = map[bus.Subject]*session{}, map[string]*environment{}
	}
	conversation := call.Grant.GetConversation()
	if r.environments[conversation] == nil {
		r.environments[conversation] = &environment{conversation: conversation, sandbox: r.Sandbox().Session(r.environmentKey(conversation))}
	}
	s.env, r.runs[journal] = r.environments[conversation], s
	s.env.users++
	s.sandbox = s.env.sandbox
	if !main {
		s.sandbox = s.env.sandbox.Fork(r.Sandbox())
	}
	r.closing.Go(func() {
		_ = lifetime.Wait(r.Serving, r.Bus, lifetime.RunFinished(call.Task, call.Run), lifetime.TaskClosed(call.Task))
		if !main {
			r.stopBackgroundOf(s)
			s.sandbox.Close()
		}
		r.mu.Lock()
		delete(r.runs, journal)
		r.mu.Unlock()
		r.leave(s.env)
	})
	return s, nil
}

// leave closes an environment after its last user. That is under the lock, so that the next user does not find it still held.
func (r *Runner) leave(env *environment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	env.users--
	if env.users > 0 {
		return
	}
	delete(r.environments, env.conversation)
	if r.environmentKey(env.conversation) == "" {
		r.closing.Go(env.sandbox.Close) // removing it takes a while, and nobody else wants it
	} else {
		env.sandbox.Close()
	}
}

// ranCommandsBefore reports whether a conversation had run a command before this one.
func (r *Runner) ranCommandsBefore(ctx context.Context, call *tools.Call, current string) bool {
	turns, _ := conversation.Turns(ctx, r.Bus, call.Grant.GetContinues()) // it only decides on a note
	for _, task := range append([]string{call.Task}, turns...) {
		fold, _ := taskstate.Read(ctx, r.Bus, task, bus.Checks(task))
		if slices.ContainsFunc(fold.Executions(), func(other *pb.Check) bool {
			return other.GetCommand() != "" && other.GetId() != current && isMain(task, other.GetRun()) && !other.GetBackground()
		}) {
			return true
		}
	}
	return false
}

// lossNote tells a run once if what earlier commands had left is gone.
func (r *Runner) lossNote(ctx context.Context, call *tools.Call, s *session, current string) []string {
	lost := s.lost
	if s.sandbox == s.env.sandbox && !s.env.told.Swap(true) {
		lost = s.sandbox.Fresh() && r.ranCommandsBefore(ctx, call, current)
	}
	s.lost = false
	if !lost {
		return nil
	}
	return []string{"The sandbox was restarted: installs, ignored files and /tmp from earlier commands are gone. Your draft is whole."}
}

// Wait returns once Serving has ended and every session is closed.
func (r *Runner) Wait() { r.closing.Wait() }
