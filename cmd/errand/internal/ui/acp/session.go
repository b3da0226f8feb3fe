package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// session is one conversation.
type session struct {
	id       sdk.SessionId
	dir      string
	editor   *sdk.AgentSideConnection
	client   *client.Client
	template *pb.Task

	// mu is held for a whole turn.
	mu     sync.Mutex
	begun  bool
	latest string
}

func (s *session) tell(ctx context.Context, update sdk.SessionUpdate) {
	_ = s.editor.SessionUpdate(ctx, sdk.SessionNotification{SessionId: s.id, Update: update}) // if the editor has left, ctx ends the turn
}

func (s *session) say(ctx context.Context, words string) {
	s.tell(ctx, sdk.UpdateAgentMessageText(text.Visible(words)+"\n\n"))
}

// turn returns the report of the task that a prompt became.
func (s *session) turn(ctx context.Context, prompt []sdk.ContentBlock) (*pb.Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task, err := s.taskOf(prompt)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	id := string(s.id)
	if s.begun {
		id = ids.NewTask()
	}
	if s.latest != "" {
		if earlier, err := s.client.Report(ctx, s.latest); err == nil && earlier.GetStatus() == pb.Status_STATUS_INTERRUPTED {
			s.say(ctx, "First, the turn that was interrupted goes on.")
			if _, err := s.client.Resume(ctx, s.latest, false); err != nil {
				return nil, err
			} else if _, err := s.follow(ctx, s.latest); err != nil {
				return nil, err
			}
		}
	}
	// A submission that was cancelled halfway could leave a task that nobody follows or stops.
	submitting, cancel := contexts.Linger(ctx, stopPatience)
	defer cancel()
	if _, err := s.client.SubmitAs(submitting, id, task); err != nil {
		return nil, err
	}
	s.begun, s.latest = true, id
	return s.follow(ctx, id)
}

// stopPatience is how long a cancelled turn gets to end, so that the next can follow it up.
const stopPatience = 30 * time.Second

// follow shows a task until it ends, and then has its proposals decided.
func (s *session) follow(ctx context.Context, id string) (*pb.Report, error) {
	asked := map[string]bool{}
	ended, err := s.client.Watch(ctx, id, func(update *pb.Update) (err error) {
		for _, line := range update.GetLines() {
			s.show(ctx, line)
		}
		for _, question := range update.GetReport().GetQuestions() {
			if err == nil && !asked[question.GetId()] {
				asked[question.GetId()], err = true, s.relay(ctx, question)
			}
		}
		return err
	})
	if err != nil {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
		defer cancel()
		if s.client.Stop(stopping, id) == nil {
			_, stopErr := s.client.Watch(stopping, id, func(*pb.Update) error { return nil })
			err = errors.Join(err, stopErr)
		}
		return nil, err
	}
	if ended.GetAnswer() != "" {
		s.say(ctx, ended.GetAnswer())
	}
	if ended.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED {
		s.say(ctx, fmt.Sprintf("This turn did not deliver: %s", report.WhyTask(ended)))
	}
	return ended, s.review(ctx, id)
}

func (s *session) show(ctx context.Context, line *pb.Line) {
	said := text.Visible(line.GetText())
	switch line.GetKind() {
	case pb.LineKind_LINE_KIND_THINKING:
		s.tell(ctx, sdk.UpdateAgentThoughtText(said+"\n\n"))
	case pb.LineKind_LINE_KIND_CALL, pb.LineKind_LINE_KIND_CHECK:
		s.tell(ctx, sdk.StartToolCall(sdk.ToolCallId(ids.Random()), said, sdk.WithStartStatus(sdk.ToolCallStatusCompleted)))
	case pb.LineKind_LINE_KIND_CALL_FAILED:
		s.tell(ctx, sdk.StartToolCall(sdk.ToolCallId(ids.Random()), said, sdk.WithStartStatus(sdk.ToolCallStatusFailed)))
	case pb.LineKind_LINE_KIND_NOTICE, pb.LineKind_LINE_KIND_RETRY:
		s.say(ctx, said)
	default:
	}
}
