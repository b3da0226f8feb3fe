package client

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxConcurrentTaskReads is how many tasks are read in parallel, to overlap the broker's round trips.
const maxConcurrentTaskReads = 16

// Proposals lists a workspace's undecided proposals, oldest first, and those whose write has
// begun and is not finished. An empty workspace means every one.
func (c *Client) Proposals(ctx context.Context, workspace string) (*pb.ProposalList, error) {
	var proposals []*pb.Proposal
	err := c.bus.Indexed(ctx, "proposals", func(index *pb.Index) (last uint64, err error) {
		fold, err := c.proposalsOf(ctx, index.GetWaiting())
		if err != nil {
			return 0, err
		}
		last, err = c.bus.Read(ctx, bus.AllProposals, index.GetSequence(), func(event *pb.Event) error {
			fold.Apply(event)
			return nil
		})
		proposals, index.Waiting = slices.DeleteFunc(fold.Proposals(), func(proposal *pb.Proposal) bool { return !undecided.matches(proposal) }), nil
		for _, ofTask := range change.Change(proposals).ByTask() {
			index.Waiting = append(index.Waiting, ofTask[0].GetTask())
		}
		return last, err
	})
	if err != nil {
		return new(pb.ProposalList), err
	}
	proposals = slices.DeleteFunc(proposals, func(proposal *pb.Proposal) bool { return !in(workspace, proposal.GetWorkspace()) })
	if workspace != "" {
		undoing, err := c.undoing(ctx, workspace)
		if err != nil {
			return new(pb.ProposalList), err
		}
		proposals = append(proposals, undoing...)
	}
	return &pb.ProposalList{Proposals: proposals}, c.markWriting(ctx, proposals)
}

// undoing returns the applied proposals whose undo has begun and is not finished.
func (c *Client) undoing(ctx context.Context, workspace string) ([]*pb.Proposal, error) {
	last, err := c.bus.Last(ctx, bus.Intents(workspace))
	if last.GetIntent() == nil {
		return nil, err
	}
	fold, err := taskstate.Read(ctx, c.bus, "", bus.Proposals(last.GetIntent().GetTask()))
	var proposals []*pb.Proposal
	for _, intendedState := range last.GetIntent().GetProposals() {
		if now := fold.Proposal(intendedState.GetId()); intendedState.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE && applied.matches(now) {
			proposals = append(proposals, now)
		}
	}
	return proposals, err
}

func (c *Client) proposalsOf(ctx context.Context, tasks []string) (*taskstate.Fold, error) {
	found := make([][]*pb.Proposal, len(tasks))
	var reads errgroup.Group
	reads.SetLimit(maxConcurrentTaskReads)
	for i, task := range tasks {
		reads.Go(func() (err error) {
			found[i], err = c.proposals(ctx, bus.Proposals(task))
			return err
		})
	}
	fold, err := taskstate.NewFold(""), reads.Wait()
	for _, proposal := range slices.Concat(found...) {
		fold.PutIfNewer(proposal)
	}
	return fold, err
}

// markWriting replaces each proposal that the gate has begun to write or to undo with a copy that says so.
func (c *Client) markWriting(ctx context.Context, proposals []*pb.Proposal) error {
	looked, intended := map[string]bool{}, map[string]*pb.Proposal{}
	for i, proposal := range proposals {
		if workspace := proposal.GetWorkspace(); !looked[workspace] {
			looked[workspace] = true
			last, err := c.bus.Last(ctx, bus.Intents(workspace))
			if err != nil {
				return err
			}
			for _, intendedState := range last.GetIntent().GetProposals() {
				intended[intendedState.GetId()] = intendedState
			}
		}
		intendedState := intended[proposal.GetId()]
		undoing := intendedState.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE
		if intendedState.GetRevision() <= proposal.GetRevision() || !undoing && !applied.matches(intendedState) {
			continue
		}
		proposal = proto.CloneOf(proposal)
		proposal.State, proposal.Undoing = pb.ProposalState_PROPOSAL_STATE_WRITING, undoing
		proposal.Reason = "its write has begun. If that was interrupted, approve finishes it, and reject takes it back"
		if undoing {
			proposal.Reason = "its undo has begun. If that was interrupted, undo finishes it"
		}
		proposals[i] = proposal
	}
	return nil
}
