package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/text"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxRefusalBytes bounds a list of the files that are in the way. The proposals themselves have every reason.
const maxRefusalBytes = 2000

// approve writes all of a person's choice, or none of it.
func (t *transaction) approve(ctx context.Context, decision *pb.Decision) error {
	chosen, err := t.undecided(decision, applied)
	if err != nil {
		return err
	}
	files, actions := chosen.FilesAndActions()
	t.approved = actions
	// The task's runs read the commit that it began with, and would not see one that was made meanwhile.
	if early := files.Where(func(p *pb.Proposal) bool { return p.GetState() == proposed }); len(early) > 0 && t.target.Kind() != taskstate.Folder {
		return refuse("the task commits its files when it ends: %s", report.DescribeProposal(early[0]))
	}
	if err := t.requireFilesOf(files); err != nil {
		return err
	}
	files, err = t.writable(ctx, files)
	if err != nil || len(files) == 0 {
		return err
	}
	if decision.GetDespiteChecks() {
		return t.write(ctx, files, personDespiteChecks)
	}
	return t.write(ctx, files, person)
}

// undecided returns a decision's proposals, less those that a repeat of the request finds already in the wanted state.
func (t *transaction) undecided(decision *pb.Decision, wanted pb.ProposalState) (change.Change, error) {
	proposals, err := t.chosen(decision, func(proposal *pb.Proposal) bool {
		return proposal.GetState() == wanted || t.displaced[proposal.GetId()]
	})
	for _, proposal := range proposals {
		if !taskstate.Undecided(proposal) {
			return nil, refuse("%s", report.AlreadyDecided(proposal))
		}
	}
	return proposals, err
}

// writable returns the proposals to write, in order, or refuses if any has to be looked at again.
func (t *transaction) writable(ctx context.Context, proposals change.Change) (group change.Change, err error) {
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
		} else if now := t.proposals.get(proposal.GetId()); !fits {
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
		t.setState(proposal, rejected, reason)
	}
	t.rejectCommitsOf(proposals)
	return err
}

// undo takes a decision's applied proposals back.
func (t *transaction) undo(ctx context.Context, decision *pb.Decision) error {
	proposals, err := t.chosen(decision, func(proposal *pb.Proposal) bool { return proposal.GetState() == undone })
	if err != nil {
		return err
	}
	files, actions := proposals.FilesAndActions()
	t.remark = notUndone(actions)
	if len(files) == 0 && len(actions) > 0 {
		return refusal(t.remark)
	}
	return t.undoFiles(ctx, files)
}

func notUndone(actions change.Change) string {
	var names []string
	for _, action := range actions {
		names = append(names, action.GetPath())
	}
	if len(names) == 0 {
		return ""
	}
	return "an action cannot be undone: " + text.List(names, 10)
}

// undoFiles takes proposals back out of their files, latest first, around whatever others have changed since.
func (t *transaction) undoFiles(ctx context.Context, proposals change.Change) error {
	slices.SortFunc(proposals, func(a, b *pb.Proposal) int {
		return cmp.Compare(t.proposals.entries[b.GetId()].sequence, t.proposals.entries[a.GetId()].sequence)
	})
	for _, proposal := range proposals {
		if err := t.undoOne(ctx, proposal); err != nil {
			clear(t.staged)
			return err
		}
	}
	if err := t.checkGitUndo(ctx, proposals); err != nil {
		clear(t.staged)
		return err
	}
	for _, proposal := range proposals {
		t.setState(proposal, undone, "")
	}
	return nil
}

func (t *transaction) undoOne(ctx context.Context, proposal *pb.Proposal) error {
	if proposal.GetState() != applied {
		return refuse("%s", report.AlreadyDecided(proposal))
	}
	if taskstate.IsGit(proposal) {
		return nil
	}
	file, err := t.file(proposal.GetPath())
	if err != nil {
		return refuse("nothing was undone: %v", err)
	}
	base, next := sidesOf(proposal)
	// Untouched since, so both contents are stored. Turns of format 1 each have their own place, so a rewind copies them to one.
	if file.next.sameContent(next) && len(t.tasks) == 1 {
		file.next = withPermissions(next, file.next, base)
		return nil
	}
	if err := fetch(ctx, t.bus, proposal.GetConversation(), &base, &next, &file.next); err != nil {
		return err
	}
	restored, err := combine(ctx, next, file.next, base)
	if isRefusal(err) {
		return refuse("nothing was undone: %s: %v", proposal.GetPath(), err)
	} else if err != nil {
		return err
	}
	file.next = restored
	return t.store(ctx, t.blobOwner(proposal), file.disk, restored)
}
