package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/text"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxRefusalBytes bounds a list of the files that are in the way. The proposals themselves have every reason.
const maxRefusalBytes = 2000

// approve writes all of a person's choice, or none of it.
func (t *transaction) approve(ctx context.Context, decision *pb.Decision) error {
	proposals, err := t.undecided(decision, applied)
	if err != nil {
		return err
	}
	proposals, t.approved = taskstate.Apart(proposals)
	if err := t.tooEarly(proposals); err != nil {
		return err
	}
	group, err := t.writable(ctx, proposals)
	if err != nil || len(group) == 0 {
		return err
	}
	if decision.GetDespiteChecks() {
		for _, proposal := range group {
			// A pass on record may be of other files than there are now.
			written := t.apply(proposal)
			written.Checks = slices.DeleteFunc(written.Checks, func(check *pb.Check) bool { return !taskstate.Failed(check) })
		}
		return nil
	}
	var checks []*pb.Check
	if t.Check != nil {
		if checks = t.checksOn(group, false); checks == nil {
			return nil
		}
	}
	unmet := failures(checks)
	for i, proposal := range group {
		t.writeUnless(proposal, unmet, copyFor(i, checks))
	}
	if unmet != "" {
		return refuse("nothing was written: %s. See its output with 'errand diff'. To write the files all the same, approve with --despite-checks", unmet)
	}
	return nil
}

// undecided returns a decision's proposals, less those that a repeat of the request finds already in the wanted state.
func (t *transaction) undecided(decision *pb.Decision, wanted pb.ProposalState) ([]*pb.Proposal, error) {
	proposals, err := t.chosen(decision, func(proposal *pb.Proposal) bool { return proposal.GetState() == wanted || t.disposed[proposal.GetId()] })
	for _, proposal := range proposals {
		if !taskstate.Undecided(proposal) {
			return nil, refuse("%s", report.TooLate(proposal))
		}
	}
	return proposals, err
}

// writable returns the proposals to write, in order, or refuses if any has to be looked at again.
func (t *transaction) writable(ctx context.Context, proposals []*pb.Proposal) (group []*pb.Proposal, err error) {
	var obstacles []string
	latest := map[string]*pb.Proposal{}
	for _, proposal := range proposals {
		if before := latest[proposal.GetPath()]; before != nil {
			if before.GetHash() != proposal.GetBase() {
				return nil, refuse("nothing was written: %s and %s both change %s. Approve one, and the other can then be merged",
					before.GetId(), proposal.GetId(), proposal.GetPath())
			}
		} else if parent := t.parent(proposal); parent != nil {
			return nil, refuse("nothing was written: %s builds on %s, so decide on that first", proposal.GetId(), parent.GetId())
		} else if fits, err := t.fits(ctx, proposal); err != nil {
			return nil, err
		} else if now := t.book.get(proposal.GetId()); !fits {
			if now.GetState() == conflict || now.GetSuccessor() != "" {
				obstacles = append(obstacles, now.GetPath()+": "+now.GetReason())
			}
			continue
		}
		latest[proposal.GetPath()], group = proposal, append(group, proposal)
	}
	if len(obstacles) > 0 {
		return nil, refuse("nothing was written. %s", text.Clip(strings.Join(obstacles, "; "), maxRefusalBytes))
	}
	return group, nil
}

// parent returns the waiting proposal that this one was drafted on top of, if any.
func (t *transaction) parent(proposal *pb.Proposal) *pb.Proposal {
	return t.at(proposal.GetPath(), func(other *pb.Proposal) bool {
		return taskstate.Waiting(other) && !proposal.GetAccepted() && other.GetHash() == proposal.GetBase()
	})
}

func (t *transaction) reject(decision *pb.Decision) error {
	proposals, err := t.undecided(decision, rejected)
	reason := "by " + cmp.Or(t.By, "a person")
	if t.request.GetWriter() != 0 {
		reason = "by the lead"
	} else if decision.GetByModel() {
		reason = "by the reviewing model"
	}
	if given := strings.TrimSpace(decision.GetReason()); given != "" {
		reason += ": " + given
	}
	for _, proposal := range proposals {
		t.change(proposal, rejected, reason)
	}
	return err
}

// undo takes applied proposals back out of their files, latest first, around whatever others have changed since.
func (t *transaction) undo(ctx context.Context, decision *pb.Decision) error {
	proposals, err := t.chosen(decision, func(proposal *pb.Proposal) bool { return proposal.GetState() == undone })
	if err != nil {
		return err
	}
	proposals, actions := taskstate.Apart(proposals)
	if len(actions) > 0 {
		var names []string
		for _, action := range actions {
			names = append(names, action.GetPath())
		}
		if t.remark = "an action cannot be undone: " + text.List(names, 10); len(proposals) == 0 {
			return refusal(t.remark)
		}
	}
	slices.SortFunc(proposals, func(a, b *pb.Proposal) int {
		return int(t.book.entries[b.GetId()].sequence) - int(t.book.entries[a.GetId()].sequence)
	})
	for _, proposal := range proposals {
		if err := t.undoOne(ctx, proposal); err != nil {
			clear(t.staged)
			return err
		}
	}
	for _, proposal := range proposals {
		t.change(proposal, undone, "")
	}
	return nil
}

func (t *transaction) undoOne(ctx context.Context, proposal *pb.Proposal) error {
	if proposal.GetState() != applied {
		return refuse("%s", report.TooLate(proposal))
	}
	file, err := t.file(proposal.GetPath())
	if err != nil {
		return refuse("nothing was undone: %v", err)
	}
	base, next := sidesOf(proposal)
	if file.next.like(next) { // untouched since, so both contents are stored
		file.next = over(next, file.next, base)
		return nil
	}
	if err := t.fetch(ctx, proposal.GetTask(), &base, &next, &file.next); err != nil {
		return err
	}
	restored, err := combine(ctx, next, file.next, base)
	if isRefusal(err) {
		return refuse("nothing was undone: %s: %v", proposal.GetPath(), err)
	} else if err != nil {
		return err
	}
	file.next = restored
	return t.store(ctx, file.disk, restored)
}
