package gate

import (
	"context"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// accept marks proposals as reviewed. It writes nothing: that is for writeAccepted.
func (t *transaction) accept(ctx context.Context, decision *pb.Decision) error {
	// One that was accepted or approved already needs nothing: the call may be a replay.
	proposals, err := t.chosen(decision, func(proposal *pb.Proposal) bool {
		return proposal.GetState() == applied || (proposal.GetAccepted() && proposal.GetState() != rejected) || t.displaced[proposal.GetId()]
	})
	if err != nil {
		return err
	}
	proposals, _ = proposals.FilesAndActions() // those wait for a person, whoever has reviewed them
	for _, proposal := range proposals {
		if state := proposal.GetState(); state != proposed && state != awaiting {
			return refuse("%s", report.DescribeProposal(proposal))
		}
	}
	for _, proposal := range proposals {
		if err := t.acceptOne(ctx, t.proposals.get(proposal.GetId())); err != nil {
			return err
		}
	}
	return nil
}

// acceptOne keeps to one waiting proposal for each file of a task, which is what its runs see.
func (t *transaction) acceptOne(ctx context.Context, proposal *pb.Proposal) error {
	if proposal.GetState() == conflict {
		return nil // through the other half of its move
	}
	earlier := t.at(proposal.GetPath(), taskstate.Waiting)
	base, next := sidesOf(proposal)
	first, between := sidesOf(earlier)
	if earlier != nil && !between.sameContent(base) {
		return t.rebase(ctx, proposal, between)
	}
	proposal = t.setState(proposal, proposed, "accepted")
	proposal.Accepted, proposal.Inherited = true, false
	if earlier == nil {
		return nil
	}
	t.unpair(proposal)
	setSides(proposal, first, withPermissions(base, between, next))
	proposal.ByCommand = proposal.GetByCommand() && earlier.GetByCommand()
	// Until it is measured again, which is after any write in this transaction.
	proposal.AddsSecret, proposal.AddsMask = proposal.GetAddsSecret() || earlier.GetAddsSecret(), proposal.GetAddsMask() || earlier.GetAddsMask()
	earlier = t.revise(earlier)
	if earlier.GetMovedFrom() != "" && next.Exists && !next.IsLink() && !between.IsLink() { // a move, then an edit
		proposal.Partner, proposal.MovedFrom, proposal.MovedBase, proposal.BaseMode = earlier.GetPartner(), earlier.GetMovedFrom(), earlier.GetMovedBase(), earlier.GetBaseMode()
		t.revise(t.proposals.get(earlier.GetPartner())).Partner, earlier.Partner = proposal.GetId(), ""
	}
	t.supersede(earlier, "its change is part of "+proposal.GetId(), proposal.GetId())
	return nil
}
