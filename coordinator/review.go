package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The arguments of the lead's tools for proposals.
type (
	readArgs struct {
		ID     string `json:"id" jsonschema:"a proposal's id, or a sub-agent's run id for its next unread diffs"`
		Offset int    `json:"offset,omitempty" jsonschema:"first line of the diff to return; defaults to 1"`
	}
	acceptArgs struct {
		ID string `json:"id" jsonschema:"a proposal's id, or a sub-agent's run id for all its undecided proposals"`
	}
	rejectArgs struct {
		acceptArgs
		Reason string `json:"reason" jsonschema:"what is wrong with it, for the user"`
	}
)

func reviewTools() []leadTool {
	return []leadTool{
		newLeadTool(tool.ReadProposal, "Read a proposal's state and diff. Long diffs come in pages: use `offset` for the rest.", leadCall.readProposal),
		newLeadTool(tool.AcceptProposal, "Accept a proposal, or all of a sub-agent's at once. You must have been shown the whole diff of each file that a model typed; "+
			"for one that a command wrote, its summary is enough. You and later sub-agents then see the change. It is written once the required checks pass, or waits for the user's approval.", leadCall.acceptProposal),
		newLeadTool(tool.RejectProposal, "Reject a proposal, or all of a sub-agent's that you have not accepted. Also dismisses one that is in conflict. Nothing is written.", leadCall.rejectProposal),
	}
}

// named returns the proposal with an id and the other half of its move, or a run's proposals that qualify.
func (l *lead) named(id string, qualifies func(*pb.Proposal) bool) (proposals change.Change, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch proposal := l.fold.Proposal(id); {
	case proposal != nil && l.fold.Proposal(proposal.GetPartner()) != nil:
		return []*pb.Proposal{proposal, l.fold.Proposal(proposal.GetPartner())}, nil
	case proposal != nil:
		return []*pb.Proposal{proposal}, nil
	case l.fold.SubAgent(id) == nil:
		return nil, fmt.Errorf("this task has no proposal or sub-agent %q", id)
	case !l.fold.SubAgent(id).Heard():
		return nil, fmt.Errorf("you have not heard the result of %s yet; call wait_agents", id)
	}
	proposals = change.Change(l.fold.Proposals()).Where(func(proposal *pb.Proposal) bool { return proposal.GetRun() == id && qualifies(proposal) })
	if len(proposals) == 0 {
		return nil, fmt.Errorf("%s has no proposal left for that", id)
	}
	return proposals, nil
}

func (l leadCall) readProposal(ctx context.Context, args readArgs) (*pb.ToolResult, error) {
	proposals, err := l.named(args.ID, func(proposal *pb.Proposal) bool {
		return toReview(proposal) && !l.told[proposal.GetId()].GetShownWhole()
	})
	if err != nil {
		return tool.Failure(err), nil
	}
	proposal := proposals[0]
	if proposal.GetId() != args.ID {
		told, news, err := l.present(ctx, proposals)
		return &pb.ToolResult{Output: told, Proposals: news}, err
	}
	if proposal.GetMovedTo() != "" { // the other half has the diff
		proposal = proposals[len(proposals)-1]
	}
	proposalSnapshot := report.DescribeProposal(proposal) + "\n"
	news := &pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()}
	page, err := l.diffPage(ctx, news, args.Offset, min(l.pageBytes(), tool.MaxBytes-len(proposalSnapshot)))
	return &pb.ToolResult{Output: proposalSnapshot + page, Proposals: []*pb.ProposalNews{news}}, err
}

func (l leadCall) acceptProposal(ctx context.Context, args acceptArgs) (*pb.ToolResult, error) {
	proposals, err := l.named(args.ID, func(proposal *pb.Proposal) bool { return toReview(proposal) || taskstate.Waiting(proposal) })
	if err != nil {
		return tool.Failure(err), nil
	}
	var unread []string
	for _, proposal := range proposals {
		if l.mustRead(proposal) && proposal.GetMovedTo() == "" {
			unread = append(unread, fmt.Sprintf("%s (%s, from offset %d)", proposal.GetId(), proposal.GetPath(), l.told[proposal.GetId()].GetShownLines()+1))
		}
	}
	if len(unread) > 0 {
		return tool.Failure(fmt.Errorf("nothing was accepted: you have not seen all of the diff. First call read_proposal for %s", text.List(unread, 10))), nil
	}
	// CarryOut has them written after the step, with whatever else it accepts.
	return l.decide(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: &pb.Decision{Proposals: proposals.IDs(), Hold: true}}})
}

func (l leadCall) rejectProposal(ctx context.Context, args rejectArgs) (*pb.ToolResult, error) {
	proposals, err := l.named(args.ID, func(proposal *pb.Proposal) bool {
		return (taskstate.Undecided(proposal) && !taskstate.Waiting(proposal)) || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED
	})
	if err != nil {
		return tool.Failure(err), nil
	}
	return l.decide(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: &pb.Decision{Proposals: proposals.IDs(), Reason: args.Reason}}})
}

func (l *lead) decide(ctx context.Context, request *pb.GateRequest) (*pb.ToolResult, error) {
	response, err := l.gate(ctx, request)
	if err != nil {
		return nil, err
	}
	if response.GetRefusal() != "" {
		return tool.Failure(errors.New(response.GetRefusal())), nil
	}
	for _, proposal := range response.GetProposals() {
		// The lead's own decision is no news, so it must not end a wait later in this step.
		if !toReview(proposal) {
			l.learn(&pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()})
		}
	}
	told, news, err := l.present(ctx, response.GetProposals())
	return &pb.ToolResult{Output: told, Proposals: news}, err
}
