package client

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/conversation"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Rewind takes back the files and commits of a task and of every turn after it, or changes nothing. What they left
// waiting is rejected, and later edits by others are kept. The conversation goes on from the turn before.
func (c *Client) Rewind(ctx context.Context, id string) (*pb.ProposalList, error) {
	task, err := c.Report(ctx, id)
	if err != nil {
		return nil, err
	}
	if task.GetBranch() != "" {
		return nil, errorf(ErrRefused, "%s worked on the branch %s, so there is no folder to rewind: use git on that branch", task.GetId(), task.GetBranch())
	}
	response, err := c.gate(ctx, task.GetWorkspace(), &pb.GateRequest{Task: task.GetId(), Operation: &pb.GateRequest_Rewind{Rewind: &pb.Rewind{}}})
	return &pb.ProposalList{Proposals: response.GetProposals(), Notice: response.GetNotice()}, err
}

// Latest returns the latest turn that follows a task up and is not rewound, or nil. Of one that has not ended it has only the id and the prompt.
func (c *Client) Latest(ctx context.Context, task string) (*pb.Report, error) {
	turns, err := conversation.From(ctx, c.bus, task)
	if err != nil || len(turns) < 2 {
		return nil, err
	}
	err = conversation.MarkRewound(ctx, c.bus, turns)
	for _, turn := range slices.Backward(turns[1:]) {
		if !turn.GetRewound() {
			return turn, err
		}
	}
	return nil, err
}
