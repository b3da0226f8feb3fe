package toolhost

import (
	"cmp"
	"context"
	"fmt"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/servers"
)

// maxActionBytes is as much as a person can be asked to approve in one call.
const maxActionBytes = 256 << 10

// callOf returns a call that, once begun, outlasts the toolhost's shutdown: cut short, it could only say that it may have
// happened. It ends at the tool's own time limit, or at one of these ends.
func (h *host) callOf(acting tools.Tool, policy *policy, ends ...lifetime.End) gate.Call {
	return func(ctx context.Context, arguments string) (*pb.ToolResult, error) {
		ctx, cancel := lifetime.Until(context.WithoutCancel(ctx), h.Bus, ends...)
		defer cancel()
		result, err := acting.Handle(ctx, nil, arguments)
		return maskResult(policy.files.Secrets(), result, err)
	}
}

// prepareCall readies the call of an action that a person has approved.
func (h *host) prepareCall(ctx context.Context, action taskstate.Action) (gate.Call, error) {
	access, err := h.access(ctx, action.GetTask(), action.GetRun())
	if err != nil {
		return nil, err
	}
	acting, err := h.serverTool(ctx, access.grant, action.Tool())
	if err != nil {
		return nil, err
	}
	if differing := servers.Differences(action.GetAction(), acting); len(differing) > 0 {
		return nil, fmt.Errorf("its server is not the one that it was proposed for, since these differ here: %s. Approve it where they are as the task had them", text.List(differing, 10))
	}
	return h.callOf(acting, access.policy), nil
}

// act answers a call of a tool that acts: with a proposal or, if the user has allowed the tool, with its result.
func (h *host) act(serving context.Context, request *pb.ToolRequest, access runAccess, acting tools.Tool) (*pb.ToolResult, error) {
	if len(request.GetCall().GetArguments()) > maxActionBytes {
		return tool.Failure(fmt.Errorf("an action's arguments may have %d KiB", maxActionBytes>>10)), nil
	}
	// The request may have lain in a frozen process since before its run was stopped.
	if err := lifetime.Reached(serving, h.Bus, endsOf(request)...); err != nil {
		return nil, fmt.Errorf("the call was cancelled: %w", err)
	}
	// Not at a takeover: the run's next holder repeats the request, and gets this call's result.
	runFinished := lifetime.RunFinished(request.GetTask(), request.GetRun())
	ctx, cancel := lifetime.Until(serving, h.Bus, runFinished)
	defer cancel()
	var call gate.Call
	if acting.Allowed {
		call = h.callOf(acting, access.policy, runFinished)
	}
	proposal, err := h.gate.Act(ctx, &pb.Proposal{
		Id: ids.Action(request.GetRun(), request.GetId()), Task: request.GetTask(), Run: request.GetRun(), Conversation: access.grant.GetConversation(),
		Action: &pb.Action{Tool: acting.Spec.GetName(), Arguments: request.GetCall().GetArguments(), ServerDigests: acting.ServerDigests()},
	}, call)
	return resultOf(proposal), err
}

// unreachable answers a call whose server is not there. A model that took a repeat's failure for the action's would act again.
func (h *host) unreachable(ctx context.Context, request *pb.ToolRequest, cause error) (*pb.ToolResult, error) {
	earlier, err := h.gate.Acted(ctx, request.GetTask(), ids.Action(request.GetRun(), request.GetId()))
	if earlier == nil {
		return tool.Failure(cause), cmp.Or(ctx.Err(), err)
	}
	return resultOf(earlier), err
}

func resultOf(proposal *pb.Proposal) *pb.ToolResult {
	switch result := proposal.GetAction().GetResult(); {
	case proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED:
		return &pb.ToolResult{Output: result, Acted: true}
	case taskstate.AwaitsApproval(proposal):
		return &pb.ToolResult{Acted: true, Output: "Proposed as " + proposal.GetId() + ". It has not run: it runs once if the user approves it, so do not call it again, and do not say that it is done."}
	default:
		return &pb.ToolResult{Failed: true, Output: cmp.Or(result, "Error: "+report.DescribeProposal(proposal))}
	}
}
