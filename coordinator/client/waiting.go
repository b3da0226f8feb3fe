package client

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// tasksAtOnce hides the broker's round trips when many tasks are read.
const tasksAtOnce = 16

// Proposals lists a workspace's undecided proposals, oldest first, and those whose write has
// begun and is not settled. An empty workspace means every one.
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
		proposals, index.Waiting = slices.DeleteFunc(fold.Proposals(), func(proposal *pb.Proposal) bool { return !undecided.holds(proposal) }), nil
		for _, ofTask := range byTask(proposals) {
			index.Waiting = append(index.Waiting, ofTask[0].GetTask())
		}
		return last, err
	})
	if err != nil {
		return new(pb.ProposalList), err
	}
	proposals = slices.DeleteFunc(proposals, func(proposal *pb.Proposal) bool { return !in(workspace, proposal.GetWorkspace()) })
	return &pb.ProposalList{Proposals: proposals}, c.markWriting(ctx, proposals)
}

func (c *Client) proposalsOf(ctx context.Context, tasks []string) (*taskstate.Fold, error) {
	found := make([][]*pb.Proposal, len(tasks))
	var reads errgroup.Group
	reads.SetLimit(tasksAtOnce)
	for i, task := range tasks {
		reads.Go(func() (err error) {
			found[i], err = c.proposals(ctx, bus.Proposals(task))
			return err
		})
	}
	fold, err := taskstate.NewFold(""), reads.Wait()
	for _, proposal := range slices.Concat(found...) {
		fold.Learn(proposal)
	}
	return fold, err
}

// markWriting replaces each proposal that the gate has begun to write with a copy that says so.
func (c *Client) markWriting(ctx context.Context, proposals []*pb.Proposal) error {
	looked, writing := map[string]bool{}, map[string]bool{}
	for i, proposal := range proposals {
		if workspace := proposal.GetWorkspace(); !looked[workspace] && taskstate.Undecided(proposal) {
			looked[workspace] = true
			last, err := c.bus.Last(ctx, bus.Intents(workspace))
			if err != nil {
				return err
			}
			for _, meant := range last.GetIntent().GetProposals() {
				writing[meant.GetId()] = applied.holds(meant)
			}
		}
		if writing[proposal.GetId()] && taskstate.Undecided(proposal) {
			proposals[i] = proto.CloneOf(proposal)
			proposals[i].State = pb.ProposalState_PROPOSAL_STATE_WRITING
			proposals[i].Reason = "its write has begun. If that was interrupted, the next approve, reject or undo here first finishes it or takes it back"
		}
	}
	return nil
}
