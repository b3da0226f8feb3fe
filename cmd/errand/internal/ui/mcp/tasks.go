package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// defaultWaitSeconds is under the minute after which the TypeScript SDK's clients give up on a call.
	defaultWaitSeconds = 50
	maxWaitSeconds     = 3600
	descriptionBytes   = 400
)

type startArgs struct {
	Prompt      string `json:"prompt" jsonschema:"what to do, and what to bring back"`
	Agent       string `json:"agent,omitempty" jsonschema:"such as explore, which only reads, or build, which edits; see list_agents"`
	WaitSeconds uint   `json:"wait_seconds,omitempty" jsonschema:"also wait this long for the report; by default it returns at once"`
}

type waitArgs struct {
	ID          string `json:"id" jsonschema:"the task's id"`
	WaitSeconds uint   `json:"wait_seconds,omitempty" jsonschema:"the longest to wait; defaults to 50"`
}

type steerArgs struct {
	ID      string `json:"id" jsonschema:"a task's or a run's id"`
	Message string `json:"message"`
}

type stopArgs struct {
	ID string `json:"id" jsonschema:"a task's or a run's id"`
}

func (s *session) listAgents(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (string, error) {
	catalog, err := s.client.CatalogFor(ctx, s.template)
	var list strings.Builder
	for _, agent := range catalog.GetAgents() {
		if agent.GetName() != definitions.Lead {
			fmt.Fprintf(&list, "%s: %s (tools: %s)\n", agent.GetName(), text.Brief(agent.GetDescription(), descriptionBytes), strings.Join(agent.GetTools(), ", "))
		}
	}
	return list.String(), err
}

func (s *session) startTask(ctx context.Context, call *mcp.CallToolRequest, args startArgs) (string, error) {
	if args.Agent != "" { // a wrong name is answered now, with the choices, and leaves no failed task behind
		catalog, err := s.client.CatalogFor(ctx, s.template)
		if err == nil {
			_, err = definitions.Find(catalog, args.Agent)
		}
		if err != nil {
			return "", err
		}
	}
	task := proto.CloneOf(s.template)
	task.Prompt, task.Agent, task.CallerReviews, task.Attended = args.Prompt, args.Agent, args.Agent != "", false
	task.MayAsk = showsForms(call.ClientCapabilities())
	id, err := s.client.Submit(ctx, task)
	if err != nil || args.WaitSeconds == 0 {
		return "Started " + id + ". Call wait_task for its report.", err
	}
	return s.wait(ctx, id, args.WaitSeconds)
}

func (s *session) waitTask(ctx context.Context, _ *mcp.CallToolRequest, args waitArgs) (string, error) {
	current, err := s.task(ctx, args.ID)
	if err != nil {
		return "", err
	}
	return s.wait(ctx, current.GetId(), cmp.Or(args.WaitSeconds, defaultWaitSeconds))
}

func (s *session) wait(ctx context.Context, task string, seconds uint) (string, error) {
	waiting, cancel := context.WithTimeout(ctx, time.Duration(min(seconds, maxWaitSeconds))*time.Second)
	defer cancel()
	var latest *pb.Report
	_, err := s.client.Watch(waiting, task, func(update *pb.Update) error {
		latest = update.GetReport()
		if len(latest.GetQuestions()) > 0 {
			return errAsking
		}
		return tell(ctx, progressSummary(latest))
	})
	if err != nil && !errors.Is(err, errAsking) && (latest == nil || !errors.Is(waiting.Err(), context.DeadlineExceeded)) {
		return "", fmt.Errorf("wait for %s: %w", task, err)
	}
	return reportPage(latest, task, 1), nil
}

func (s *session) steer(ctx context.Context, _ *mcp.CallToolRequest, args steerArgs) (string, error) {
	current, err := s.task(ctx, args.ID)
	if err == nil {
		err = s.requireOwnAllowList(ctx, current.GetId())
	}
	if err != nil {
		return "", err
	}
	return "Sent. It hears this before its next step.", s.client.Send(ctx, args.ID, args.Message)
}

func (s *session) stop(ctx context.Context, _ *mcp.CallToolRequest, args stopArgs) (string, error) {
	if _, err := s.task(ctx, args.ID); err != nil {
		return "", err
	}
	return "Stopping. Call wait_task for the report.", s.client.Stop(ctx, args.ID)
}
