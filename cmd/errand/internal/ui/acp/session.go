package acp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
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

func (s *session) turn(ctx context.Context, prompt []sdk.ContentBlock) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	task, err := s.taskOf(prompt)
	if err != nil {
		return err
	}
	id := string(s.id)
	if s.begun {
		id = ids.NewTask()
	}
	if s.latest != "" {
		if earlier, err := s.client.Report(ctx, s.latest); err == nil && earlier.GetStatus() == pb.Status_STATUS_INTERRUPTED {
			s.say(ctx, "First, the turn that was interrupted goes on.")
			if _, err := s.client.Resume(ctx, s.latest, false); err != nil {
				return err
			} else if err := s.follow(ctx, s.latest); err != nil {
				return err
			}
		}
	}
	if _, err := s.client.SubmitAs(ctx, id, task); err != nil {
		return err
	}
	s.begun, s.latest = true, id
	return s.follow(ctx, id)
}

func (s *session) taskOf(prompt []sdk.ContentBlock) (*pb.Task, error) {
	task := proto.CloneOf(s.template)
	task.Continues, task.MayAsk = s.latest, true
	for _, block := range prompt {
		switch {
		case block.Text != nil:
			task.Prompt += block.Text.Text
		case block.ResourceLink != nil:
			task.Prompt += " " + strings.TrimPrefix(block.ResourceLink.Uri, "file://"+s.dir+"/") + " "
		case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
			file := block.Resource.Resource.TextResourceContents
			task.Attachments = append(task.Attachments, &pb.Attachment{Name: strings.TrimPrefix(file.Uri, "file://"+s.dir+"/"), Text: file.Text})
		case block.Image != nil:
			image, err := base64.StdEncoding.DecodeString(block.Image.Data)
			if err != nil {
				return nil, sdk.NewInvalidParams("an image is not base64")
			}
			task.Attachments = append(task.Attachments, &pb.Attachment{Name: "image", ImageFile: image})
		}
	}
	return task, nil
}

// stopPatience is how long a cancelled turn gets to end, so that the next can follow it up.
const stopPatience = 30 * time.Second

// follow shows a task until it ends, and then has its proposals decided.
func (s *session) follow(ctx context.Context, id string) error {
	asked := map[string]bool{}
	ended, err := s.client.Watch(ctx, id, func(update *pb.Update) (err error) {
		for _, line := range update.GetLines() {
			s.show(ctx, line)
		}
		for _, question := range update.GetReport().GetQuestions() {
			if !asked[question.GetId()] {
				asked[question.GetId()], err = true, cmp.Or(err, s.relay(ctx, question))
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
		return err
	}
	if ended.GetAnswer() != "" {
		s.say(ctx, ended.GetAnswer())
	}
	if ended.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED {
		s.say(ctx, fmt.Sprintf("This turn did not deliver: %s", report.WhyTask(ended)))
	}
	return s.review(ctx, id)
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
