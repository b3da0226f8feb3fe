package gate

import (
	"context"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// writeAccepted writes what the task has accepted and its allow-lists cover, and passes the rest to a person.
// With moreToCome, a change that needs checks is held back, since they would run on half of it.
func (t *transaction) writeAccepted(ctx context.Context, moreToCome bool) error {
	changes, err := t.acceptedChanges(ctx)
	if err != nil {
		return err
	}
	for _, c := range changes {
		unreviewed := t.missingPart(c).Where(func(other *pb.Proposal) bool { return other.GetState() == proposed })
		switch {
		case len(unreviewed) > 0:
			t.hold(c, goesWith(unreviewed[0]))
		case moreToCome && t.Check != nil:
			t.hold(c, taskstate.Reason{Text: "accepted; the required checks run once the rest of the change is in"})
		default:
			if err := t.write(ctx, c, allowList); err != nil {
				return err
			}
		}
	}
	return nil
}

// acceptedChanges returns the accepted files that still fit the target. Each run's are one
// change. Where checks are required, all are one, since it is together that they are checked.
func (t *transaction) acceptedChanges(ctx context.Context) ([]change.Change, error) {
	writable := func(proposal *pb.Proposal) bool {
		return taskstate.Waiting(proposal) && (t.Check != nil || held(proposal) || proposal.GetReasonCode() == pb.ReasonCode_REASON_CODE_PART_OF_CHANGE)
	}
	for _, proposal := range t.proposals.where(writable) {
		if _, err := t.fits(ctx, proposal); err != nil {
			return nil, err
		}
	}
	accepted := t.proposals.where(writable) // those that did not fit are superseded or in conflict now
	if t.Check == nil || len(accepted) == 0 {
		return accepted.ByRun(), nil
	}
	return []change.Change{accepted}, nil
}

// missingPart returns the undecided files that a change must not be written without: those of its runs that have
// met a merge or a conflict and, where checks are required, any other of its runs that has not been accepted.
func (t *transaction) missingPart(c change.Change) change.Change {
	runs := map[string]bool{}
	for _, proposal := range c {
		runs[proposal.GetRun()] = true
	}
	return t.proposals.where(func(other *pb.Proposal) bool {
		displaced := other.GetState() == conflict || other.GetReplaces() != ""
		return runs[other.GetRun()] && taskstate.IsFile(other) && taskstate.Undecided(other) && !taskstate.Waiting(other) && (displaced || t.Check != nil)
	})
}

func goesWith(other *pb.Proposal) taskstate.Reason {
	return taskstate.Reason{Code: pb.ReasonCode_REASON_CODE_PART_OF_CHANGE, Text: "it goes with " + other.GetPath() + ", which is undecided"}
}

// held reports whether a proposal is accepted, and has been neither written nor passed to a person.
func held(proposal *pb.Proposal) bool {
	return proposal.GetAccepted() && proposal.GetState() == proposed
}

// hold records why accepted files are not written yet.
func (t *transaction) hold(c change.Change, reason taskstate.Reason) {
	for _, proposal := range c.Where(held) {
		if proposal.GetReason() != reason.Text {
			t.setStateFor(proposal, proposed, reason)
		}
	}
}

// handToPerson passes to a person whatever the task's end leaves undecided. On a remote repository it drops that instead.
func (t *transaction) handToPerson() {
	for _, proposal := range t.proposals.where(taskstate.Undecided) {
		state, reason := awaiting, taskstate.Reason{Code: proposal.GetReasonCode(), Text: proposal.GetReason()}
		switch {
		case t.target.Kind() == taskstate.Remote:
			if proposal.GetState() == proposed {
				reason.Text = "the task did not finish it"
			}
			state, reason = rejected, taskstate.Reason{Code: pb.ReasonCode_REASON_CODE_NOT_COMMITTED, Text: "not committed: " + reason.Text}
		case proposal.GetState() != proposed:
			continue
		case proposal.GetAccepted() && reason.Code != pb.ReasonCode_REASON_CODE_PART_OF_CHANGE:
			reason.Text = "the task ended before it was checked and written"
		case reason.Text == "":
			reason.Text = "no lead accepted it"
		}
		t.setStateFor(proposal, state, reason)
	}
}
