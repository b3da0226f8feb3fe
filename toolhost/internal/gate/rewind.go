package gate

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/conversation"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// turnsToRewind returns the request's task and those that follow it up, oldest first, and the turn before them.
func (t *transaction) turnsToRewind(ctx context.Context) (turns []string, previous string, err error) {
	if t.target.Kind() != taskstate.Folder {
		return nil, "", refuse("a conversation on a branch is not rewound: its work is commits. Take one turn's back with 'errand undo'")
	}
	reports, err := conversation.From(ctx, t.bus, t.request.GetTask())
	if err != nil {
		return nil, "", err
	}
	for _, turn := range reports {
		if turn.GetStatus() != pb.Status_STATUS_FINISHED {
			return nil, "", refuse("nothing was rewound: %s has not ended. Stop it first", turn.GetId())
		}
		turns = append(turns, turn.GetId())
	}
	if len(turns) == 0 || reports[0].GetWorkspace() != t.name {
		return nil, "", refuse("workspace %s has no task %s", t.name, t.request.GetTask())
	}
	return turns, reports[0].GetContinues(), nil
}

// rewind undoes what some turns wrote and rejects what they left waiting. What they took over from the turn before them waits there again.
func (t *transaction) rewind(ctx context.Context, turns []string) error {
	rewound := func(proposal *pb.Proposal) bool { return slices.Contains(turns, proposal.GetTask()) }
	files, actions := t.proposals.where(func(proposal *pb.Proposal) bool { return rewound(proposal) && proposal.GetState() == applied }).FilesAndActions()
	if err := t.undoFiles(ctx, files); err != nil {
		return err
	}
	t.remark = notUndone(actions)
	for _, proposal := range t.proposals.where(func(proposal *pb.Proposal) bool { return rewound(proposal) && taskstate.Undecided(proposal) }) {
		t.setState(proposal, rejected, "its turn was rewound")
	}
	for _, proposal := range t.proposals.where(func(proposal *pb.Proposal) bool {
		return !rewound(proposal) && slices.Contains(turns, proposal.GetCarriedTo())
	}) {
		proposal = t.setState(proposal, awaiting, "the turn that took it over was rewound")
		proposal.CarriedTo, proposal.Successor = "", ""
	}
	t.rewound = turns
	return nil
}

// markRewound goes from the latest turn back, so that a crash in between leaves a shorter, whole conversation.
func (g *Gate) markRewound(ctx context.Context, turns []string) error {
	for _, task := range slices.Backward(turns) {
		if _, err := g.bus.Create(ctx, bus.Rewind(task), &pb.Event{Kind: &pb.Event_Rewound{Rewound: &pb.Rewound{}}}); err != nil {
			return err
		}
	}
	return nil
}
