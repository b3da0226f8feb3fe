package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/agent/runner"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The arguments of the lead's own tools.
type (
	spawnArgs struct {
		Agent       string   `json:"agent" jsonschema:"name of the agent to start"`
		Description string   `json:"description" jsonschema:"three to six words for the user"`
		Prompt      string   `json:"prompt" jsonschema:"the whole brief; the sub-agent sees nothing else"`
		Scope       []string `json:"scope,omitempty" jsonschema:"globs that its edits must stay within"`
	}
	messageArgs struct {
		ID   string `json:"id" jsonschema:"the sub-agent's run id"`
		Text string `json:"text" jsonschema:"what to tell it"`
	}
	stopArgs struct {
		ID string `json:"id" jsonschema:"the sub-agent's run id"`
	}
)

// leadTool is one of the lead's own tools. A wrong call is a failed result; an error means that the lead was interrupted.
type leadTool = tool.Tool[leadCall]

type leadCall struct {
	*lead
	runner.LeadCall
}

func newLeadTool[Args any](name, description string, handle func(leadCall, context.Context, Args) (*pb.ToolResult, error)) leadTool {
	return tool.New(&pb.ToolSpec{Name: name, Description: description, Effect: pb.Effect_EFFECT_DIRECTS},
		func(ctx context.Context, call leadCall, args Args) (*pb.ToolResult, error) {
			return handle(call, ctx, args)
		})
}

func delegationTools() []leadTool {
	return []leadTool{
		newLeadTool(tool.SpawnAgent, "Start a sub-agent and get its id at once. It works in parallel, on the files with your edits in place, and its result arrives later as a message. "+
			"It sees only `prompt`, so state the goal, the files, what you already know and what to report. Start independent sub-agents in the same step.", leadCall.spawn),
		newLeadTool(tool.WaitAgents, "Wait until the next sub-agent finishes. Use it when you have nothing else to do; its result follows as a message.", leadCall.wait),
		newLeadTool(tool.MessageAgent, "Send a running sub-agent a correction or new information. It hears it before its next step.", leadCall.message),
		newLeadTool(tool.StopAgent, "Stop a running sub-agent. Its edits so far still reach you as proposals.", leadCall.stopAgent),
	}
}

// ownTools returns the tools that the coordinator carries out for this lead.
func (l *lead) ownTools() (own []tool.Tool[runner.LeadCall]) {
	for _, made := range l.tools {
		own = append(own, tool.Tool[runner.LeadCall]{Spec: made.Spec, Handle: func(ctx context.Context, call runner.LeadCall, arguments string) (*pb.ToolResult, error) {
			return made.Handle(ctx, leadCall{l, call}, arguments)
		}})
	}
	return own
}

func (l leadCall) spawn(ctx context.Context, args spawnArgs) (*pb.ToolResult, error) {
	catalog := read(l.task, func(fold *taskstate.Fold) *pb.Catalog { return fold.Opened.GetCatalog() })
	agent, err := definitions.Find(catalog, args.Agent)
	if err == nil {
		err = l.maySpawn(l.ID, agent, args)
	}
	if err != nil {
		return tool.Failure(err), nil
	}
	started := l.brief(catalog, agent, cmp.Or(args.Description, args.Prompt), args.Prompt)
	if len(args.Scope) > 0 {
		started.Instructions += "\n\nYou may change only files that match: " + strings.Join(args.Scope, ", ")
	}
	if err := l.createRun(ctx, l.ID, agent, started, args.Scope); err != nil {
		return nil, err
	}
	if l.Drafting { // it must see that draft, which becomes proposals after this step
		l.undispatched[l.ID] = started
	} else {
		err = l.dispatch(ctx, l.ID, started)
	}
	return &pb.ToolResult{Output: fmt.Sprintf("Started %s (%s). Its result will arrive as a message.", l.ID, agent.GetName())}, err
}

func (l *lead) maySpawn(id string, agent *pb.Agent, args spawnArgs) error {
	limit := int(l.request.GetLimits().GetAgents())
	full := read(l.task, func(fold *taskstate.Fold) bool {
		return limit > 0 && len(fold.SubAgents()) >= limit && fold.SubAgent(id) == nil
	})
	switch {
	case agent.GetName() == definitions.Lead:
		return errors.New("the lead cannot be started as a sub-agent")
	case agent.GetManual():
		return fmt.Errorf("only a person may start %s", agent.GetName())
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

// wait only asks. The loop waits, once the step's other effects have been carried out.
func (l leadCall) wait(context.Context, struct{}) (*pb.ToolResult, error) {
	if read(l.task, func(fold *taskstate.Fold) bool { return len(fold.Running()) == 0 && !l.hasNews(fold) }) {
		return &pb.ToolResult{Output: "No sub-agent is running, and you have heard every result."}, nil
	}
	return &pb.ToolResult{Waited: true, Output: "A message follows."}, nil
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

func (l leadCall) message(ctx context.Context, args messageArgs) (*pb.ToolResult, error) {
	if strings.TrimSpace(args.Text) == "" {
		return tool.Failure(tool.Missing("text")), nil
	}
	if err := l.unfinished(args.ID); err != nil {
		return tool.Failure(err), nil
	}
	err := l.Bus.Post(ctx, bus.Inbox(l.fold.ID, args.ID), &pb.Event{Kind: &pb.Event_Steer{Steer: &pb.Steer{Text: args.Text, Key: l.ID, ByLead: true}}})
	return &pb.ToolResult{Output: "Sent. It hears this before its next step."}, err
}

func (l leadCall) stopAgent(ctx context.Context, args stopArgs) (*pb.ToolResult, error) {
	if err := l.unfinished(args.ID); err != nil {
		return tool.Failure(err), nil
	}
	return &pb.ToolResult{Output: "Stopping it. What it had done will arrive as a message."}, l.postStop(ctx, args.ID, &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED, ByLead: true})
}
