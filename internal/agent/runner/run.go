package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/model"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Assignment is a run that this process has claimed.
type Assignment struct {
	Task, ID string
	State    *loop.State
	Journal  *HeldJournal
	Inbox    loop.Inbox
	Halt     *loop.Halt
	// Delegate carries out the lead's own tools, given the call's position in its step. It is nil for a sub-agent.
	Delegate func(ctx context.Context, call *pb.ToolCall, position int) (*pb.ToolResult, error)
}

// Advance carries a run on to its end, or fails with loop.ErrDrained.
func (h Host) Advance(ctx context.Context, run Assignment) error {
	started, stream := run.State.Started, &stream{host: h, run: run}
	defer stream.stop()
	advancing := loop.Loop{
		State: run.State, Recorder: run.Journal, Inbox: run.Inbox, Halt: run.Halt, Drain: h.Drain,
		Tools: tool.Define(started.GetTools(), started.GetChecks()), Toolbox: toolbox{run}, Streamed: stream.add,
	}
	if run.Halt.Reason() != 0 {
		return advancing.Advance(ctx) // it ends without a model call, so it needs no model
	}
	session, err := h.Models.Open(ctx, started.GetModel())
	if errors.Is(err, model.ErrNoModel) { // its advice is for one machine
		err = fmt.Errorf("no model is set: pass --model with the task, or to the server %s", h.Bus.Holder())
	}
	if err != nil {
		return run.Journal.Append(ctx, loop.Fail(err))
	}
	chosen := session.Chosen()
	if err := run.Journal.Append(ctx, &pb.Event{Kind: &pb.Event_ModelChosen{ModelChosen: chosen}}); err != nil {
		return err
	}
	if hint := started.GetModel().GetHint(); hint != "" && run.State.Steps == 0 && !h.Models.HasAlias(hint) {
		if err := run.Journal.Notify(ctx, &pb.Notice{Text: UnmappedModel(hint)}); err != nil {
			return err
		}
	}
	advancing.Model, advancing.Window = session, int(chosen.GetContextWindow())
	err = advancing.Advance(ctx)
	if failure, failed := errors.AsType[*loop.ModelError](err); failed {
		return run.Journal.Append(ctx, loop.Fail(failure))
	}
	return err
}

// UnmappedModel is the warning for a model in another tool's agent file that is no alias here.
func UnmappedModel(name string) string {
	return fmt.Sprintf("model %q has no [models] entry, so the default model is used", name)
}

// coalesceFor keeps a fast model from costing a message per token.
const coalesceFor = 80 * time.Millisecond

// stream gathers the pieces of a reply for watchers.
type stream struct {
	host Host
	run  Assignment

	mu             sync.Mutex
	step           int32
	thinking, text strings.Builder
	flusher        *time.Timer
}

func (s *stream) add(thinking, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := s.run.State.Steps + 1; step != s.step {
		s.step = step
		s.drop() // the journal has that reply by now
	}
	s.thinking.WriteString(thinking)
	s.text.WriteString(text)
	if s.flusher == nil {
		s.flusher = time.AfterFunc(coalesceFor, s.flush)
	}
}

func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thinking.Len()+s.text.Len() > 0 {
		s.host.Bus.Stream(s.run.Task, &pb.Delta{Run: s.run.ID, Step: s.step, Thinking: s.thinking.String(), Text: s.text.String()})
	}
	s.drop()
}

func (s *stream) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}

func (s *stream) drop() {
	if s.flusher != nil {
		s.flusher.Stop()
	}
	s.flusher = nil
	s.thinking.Reset()
	s.text.Reset()
}
