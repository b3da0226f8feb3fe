package client

import (
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Catalog returns the agents that a workspace's toolhost offers now.
func (c *Client) Catalog(ctx context.Context, workspace string) (*pb.Catalog, error) {
	response, err := c.gate(ctx, workspace, &pb.GateRequest{Operation: &pb.GateRequest_Describe{Describe: &pb.Describe{}}})
	return response.GetCatalog(), err
}

// Proposals lists a workspace's undecided proposals, oldest first. An empty workspace means every one.
func (c *Client) Proposals(ctx context.Context, workspace string) (*pb.ProposalList, error) {
	proposals, err := c.proposals(ctx, bus.AllProposals)
	return &pb.ProposalList{Proposals: slices.DeleteFunc(proposals, func(proposal *pb.Proposal) bool {
		return !taskstate.Undecided(proposal) || !in(workspace, proposal.GetWorkspace())
	})}, err
}

// Patches returns the diff of a proposal, or those of a run or a task, less the ones that others superseded.
func (c *Client) Patches(ctx context.Context, id string) (*pb.PatchList, error) {
	proposals, err := c.choose(ctx, id, func(proposal *pb.Proposal) bool {
		return proposal.GetState() != pb.ProposalState_PROPOSAL_STATE_SUPERSEDED
	})
	list := new(pb.PatchList)
	for _, proposal := range proposals {
		diff, err := patch.Of(ctx, c.bus, proposal)
		if err != nil {
			return nil, err
		}
		list.Patches = append(list.Patches, &pb.Patch{Proposal: proposal, Diff: diff})
	}
	return list, err
}

// Approve writes proposals, as a person's decision. The id of a run or a task
// means its undecided ones, and a task's files are written all or none. It returns
// what it changed, also with [ErrRefused]: a merge to review, say.
func (c *Client) Approve(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: decision}}
	})
}

// ApproveAlways is [Client.Approve], and also adds the paths to the workspace's allow-list.
func (c *Client) ApproveAlways(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		decision.Always = true
		return &pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: decision}}
	})
}

// Accept accepts proposals as a lead would: each is written only if the allow-list covers it, and otherwise awaits a person.
func (c *Client) Accept(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: decision}}
	})
}

// Reject rejects proposals for good. A lead that is still running hears the reason.
func (c *Client) Reject(ctx context.Context, reason string, ids ...string) (*pb.ProposalList, error) {
	return c.reject(ctx, reason, false, ids)
}

// Decline is Reject for a model that reviews, as Accept is. The record says that no person decided.
func (c *Client) Decline(ctx context.Context, reason string, ids ...string) (*pb.ProposalList, error) {
	return c.reject(ctx, reason, true, ids)
}

func (c *Client) reject(ctx context.Context, reason string, byModel bool, ids []string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		decision.Reason, decision.ByModel = strings.ToValidUTF8(reason, "\uFFFD"), byModel
		return &pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: decision}}
	})
}

// Undo takes back the applied proposals of a proposal, run or task, all or none, and keeps later edits by others.
func (c *Client) Undo(ctx context.Context, id string) (*pb.ProposalList, error) {
	return c.decide(ctx, []string{id}, applied, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Undo{Undo: decision}}
	})
}

// eligibility is which proposals a decision can apply to.
type eligibility struct {
	word  string
	holds func(*pb.Proposal) bool
}

var (
	undecided = eligibility{"undecided", taskstate.Undecided}
	applied   = eligibility{"applied", func(proposal *pb.Proposal) bool {
		return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED
	}}
)

// decide checks every id before it changes anything, then asks each task's gate once.
func (c *Client) decide(ctx context.Context, ids []string, eligible eligibility, request func(*pb.Decision) *pb.GateRequest) (*pb.ProposalList, error) {
	var firsts []*pb.Proposal
	byTask := map[string]*pb.Decision{}
	for _, id := range ids {
		proposals, err := c.choose(ctx, id, eligible.holds)
		if err != nil {
			return nil, err
		}
		if len(proposals) == 0 {
			return nil, errorf(ErrRefused, "%s has no %s proposal", id, eligible.word)
		}
		for _, proposal := range proposals {
			task := proposal.GetTask()
			switch {
			case !eligible.holds(proposal):
				return nil, errorf(ErrRefused, "%s", report.Standing(proposal))
			case byTask[task] == nil:
				firsts, byTask[task] = append(firsts, proposal), new(pb.Decision)
			}
			decision := byTask[task]
			decision.Proposals = append(decision.Proposals, proposal.GetId())
			decision.DespiteChecks = decision.GetDespiteChecks() || slices.ContainsFunc(proposal.GetChecks(), taskstate.Failed)
		}
	}
	changed := new(pb.ProposalList)
	for _, first := range firsts {
		asking := request(byTask[first.GetTask()])
		asking.Task = first.GetTask()
		response, err := c.gate(ctx, first.GetWorkspace(), asking)
		changed.Proposals = append(changed.Proposals, response.GetProposals()...)
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

// gate does not wait for an absent toolhost: a person is waiting for the answer.
func (c *Client) gate(ctx context.Context, workspace string, request *pb.GateRequest) (*pb.GateResponse, error) {
	toolhost := bus.Toolhost{Bus: c.bus, Workspace: workspace, Absent: func(reason string) error {
		return errorf(ErrNoToolhost, "%s: start 'errand toolhost' beside it", reason)
	}}
	response, err := toolhost.Gate(ctx, request)
	if err == nil && response.GetRefusal() != "" {
		err = errorf(ErrRefused, "%s", response.GetRefusal())
	}
	return response, err
}

// choose returns the proposal with that id, or those of a run or a task that qualify.
func (c *Client) choose(ctx context.Context, prefix string, qualifies func(*pb.Proposal) bool) ([]*pb.Proposal, error) {
	task, id, err := c.locate(ctx, prefix)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(id, ids.ProposalPrefix) {
		return c.proposals(ctx, bus.Proposal(task, id))
	}
	proposals, err := c.proposals(ctx, bus.Proposals(task))
	if err == nil && len(proposals) == 0 {
		_, _, err = c.standing(ctx, task) // it may not exist
	}
	return slices.DeleteFunc(proposals, func(proposal *pb.Proposal) bool {
		return (id != task && id != proposal.GetRun()) || !qualifies(proposal)
	}), err
}

// proposals returns the latest state of each proposal on a subject, in the order made.
func (c *Client) proposals(ctx context.Context, subject bus.Subject) ([]*pb.Proposal, error) {
	fold, err := taskstate.Read(ctx, c.bus, "", subject)
	return fold.Proposals(), err
}
