package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// delegate carries out one of the lead's own tools. A wrong call is a failed
// result; an error means that the lead was interrupted.
func (l *lead) delegate(ctx context.Context, call *pb.ToolCall, position int) (*pb.ToolResult, error) {
	// The same for a replay of this call, and for no other call.
	callID := ids.Run(l.fold.ID, l.state.Steps, position)
	switch call.GetName() {
	case tool.SpawnAgent:
		return withArgs(call, func(args tool.SpawnArgs) (*pb.ToolResult, error) { return l.spawn(ctx, callID, args) })
	case tool.MessageAgent:
		return withArgs(call, func(args tool.MessageArgs) (*pb.ToolResult, error) { return l.message(ctx, callID, args) })
	case tool.StopAgent:
		return withArgs(call, func(args tool.StopArgs) (*pb.ToolResult, error) { return l.stopAgent(ctx, args) })
	case tool.ReadProposal:
		return withArgs(call, func(args tool.ReadProposalArgs) (*pb.ToolResult, error) { return l.readProposal(ctx, args) })
	case tool.AcceptProposal:
		return withArgs(call, func(args tool.AcceptArgs) (*pb.ToolResult, error) { return l.acceptProposal(ctx, args) })
	case tool.RejectProposal:
		return withArgs(call, func(args tool.RejectArgs) (*pb.ToolResult, error) { return l.rejectProposal(ctx, args) })
	default:
		return l.waitAgents(ctx)
	}
}

func withArgs[Args any](call *pb.ToolCall, run func(Args) (*pb.ToolResult, error)) (*pb.ToolResult, error) {
	args, err := tool.Decode[Args](call.GetArguments())
	if err != nil {
		return tool.Failure(err), nil
	}
	return run(args)
}

func (l *lead) spawn(ctx context.Context, id string, args tool.SpawnArgs) (*pb.ToolResult, error) {
	catalog := read(l.task, func(fold *taskstate.Fold) *pb.Catalog { return fold.Opened.GetCatalog() })
	agent, err := definitions.Find(catalog, args.Agent)
	if err == nil {
		err = l.maySpawn(id, agent, args)
	}
	if err != nil {
		return tool.Failure(err), nil
	}
	started := l.brief(catalog, agent, cmp.Or(args.Description, args.Prompt), args.Prompt)
	if len(args.Scope) > 0 {
		started.Instructions += "\n\nYou may change only files that match: " + strings.Join(args.Scope, ", ")
	}
	if err := l.startRun(ctx, id, started, args.Scope); err != nil {
		return nil, err
	}
	return &pb.ToolResult{Output: fmt.Sprintf("Started %s (%s). Its result will arrive as a message.", id, agent.GetName())}, nil
}

func (l *lead) maySpawn(id string, agent *pb.Agent, args tool.SpawnArgs) error {
	limit := int(l.request.GetLimits().GetAgents())
	full := read(l.task, func(fold *taskstate.Fold) bool {
		return limit > 0 && len(fold.SubAgents()) >= limit && fold.SubAgent(id) == nil
	})
	switch {
	case agent.GetName() == definitions.Lead:
		return errors.New("the lead cannot be started as a sub-agent")
	case strings.TrimSpace(args.Prompt) == "":
		return tool.Missing("prompt")
	case full:
		return fmt.Errorf("this task has reached its limit of %s (--max-agents); do the rest yourself", text.Count(limit, "sub-agent"))
	}
	for _, glob := range args.Scope {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("scope %q is not a glob; write one such as auth/** or *.go", glob)
		}
	}
	return nil
}

func (l *lead) waitAgents(ctx context.Context) (*pb.ToolResult, error) {
	var waited bool
	err := l.await(ctx, func(fold *taskstate.Fold) bool {
		waited = l.hasNews(fold)
		return waited || len(fold.Running()) == 0
	})
	if !waited {
		return &pb.ToolResult{Output: "No sub-agent is running, and you have heard every result."}, err
	}
	return &pb.ToolResult{Waited: true, Output: fmt.Sprintf("A message follows. Sub-agents still running: %d.", len(read(l.task, (*taskstate.Fold).Running)))}, nil
}

// unfinished says why the lead cannot reach a sub-agent, if it cannot.
func (l *lead) unfinished(id string) error {
	return read(l.task, func(fold *taskstate.Fold) error {
		switch run := fold.SubAgent(id); {
		case run == nil:
			return fmt.Errorf("you started no sub-agent %q; use the id that spawn_agent returned", id)
		case run.Finished != nil:
			return fmt.Errorf("%s has already ended", id)
		}
		return nil
	})
}

func (l *lead) message(ctx context.Context, key string, args tool.MessageArgs) (*pb.ToolResult, error) {
	if strings.TrimSpace(args.Text) == "" {
		return tool.Failure(tool.Missing("text")), nil
	}
	if err := l.unfinished(args.ID); err != nil {
		return tool.Failure(err), nil
	}
	err := l.Bus.Post(ctx, bus.Inbox(l.fold.ID, args.ID), &pb.Event{Kind: &pb.Event_Steer{Steer: &pb.Steer{Text: args.Text, Key: key}}})
	return &pb.ToolResult{Output: "Sent. It hears this before its next step."}, err
}

func (l *lead) stopAgent(ctx context.Context, args tool.StopArgs) (*pb.ToolResult, error) {
	if err := l.unfinished(args.ID); err != nil {
		return tool.Failure(err), nil
	}
	return &pb.ToolResult{Output: "Stopping it. What it had done will arrive as a message."}, l.stop(ctx, args.ID, pb.StopReason_STOP_REASON_STOPPED)
}
