package gate

import (
	"context"
	"errors"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate/merge"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// fits reports whether a proposal can be written over its file as this transaction would leave it.
// If not, the proposal is now superseded or in conflict.
func (t *transaction) fits(ctx context.Context, proposal *pb.Proposal) (bool, error) {
	if taskstate.IsGit(proposal) {
		return t.gitFits(ctx, proposal)
	}
	file, err := t.file(proposal.GetPath())
	if err != nil {
		t.setState(proposal, conflict, err.Error())
		return false, nil
	}
	if base, next := sidesOf(proposal); file.next.sameContent(base) && !withPermissions(base, file.next, next).equal(file.next) {
		return true, nil
	}
	return false, t.rebase(ctx, proposal, file.next)
}

// rebase answers a file that has changed since a proposal's base, with a merged proposal or a conflict.
func (t *transaction) rebase(ctx context.Context, proposal *pb.Proposal, onto version) error {
	if taskstate.IsGit(proposal) {
		t.setState(proposal, conflict, "another run has moved branches meanwhile. Reject this, accept its files, and commit them again")
		return nil
	}
	base, next := sidesOf(proposal)
	if err := fetch(ctx, t.bus, proposal.GetConversation(), &base, &next, &onto); err != nil {
		return err
	}
	merged, err := combine(ctx, base, onto, next)
	switch {
	case isRefusal(err):
		return t.recordConflict(ctx, proposal, onto, err)
	case err != nil:
		return err
	case merged.equal(onto):
		t.supersede(proposal, "the file already has this change", "")
		return nil
	}
	state, err := t.reviewState(ctx)
	if err == nil {
		err = t.store(ctx, proposal.GetConversation(), onto, merged)
	}
	if err != nil {
		return err
	}
	successor := t.setState(&pb.Proposal{
		Id: ids.Merged(proposal.GetId(), onto.hash), Task: proposal.GetTask(), Run: proposal.GetRun(), Workspace: t.name,
		Path: proposal.GetPath(), Mode: proposal.GetMode(), ByCommand: proposal.GetByCommand(), Replaces: proposal.GetId(),
		Amendment: proposal.GetAmendment(), Conversation: proposal.GetConversation(), Inherited: proposal.GetInherited(), RepositoryPrefix: proposal.GetRepositoryPrefix(),
	}, state, "merged with later changes to the file, so it needs reviewing again")
	setSides(successor, onto, merged)
	t.supersede(proposal, "the file changed; review the merge ("+successor.GetId()+")", successor.GetId())
	return nil
}

// recordConflict stores the file as it was found, so that a person can see both sides and choose.
func (t *transaction) recordConflict(ctx context.Context, proposal *pb.Proposal, found version, cause error) error {
	var marked version
	if clash, ok := errors.AsType[*merge.Conflict](cause); ok && clash.Marked != nil && len(clash.Marked) <= workspace.MaxFileBytes {
		marked = versionOf(workspace.File{Content: clash.Marked, Exists: true})
	}
	t.setState(proposal, conflict, cause.Error()).Conflict = &pb.Conflict{Current: found.hash, Marked: marked.hash}
	if found.IsLink() { // its target is no content to write over
		t.revise(proposal).Conflict = nil
	}
	if partner := t.proposals.get(proposal.GetPartner()); taskstate.Undecided(partner) && partner.GetState() != conflict {
		t.setState(partner, conflict, "it is one move with "+proposal.GetPath()+", where "+cause.Error())
	}
	return t.store(ctx, proposal.GetConversation(), found, marked)
}

// supersede retires a proposal, with the check results that were about it.
func (t *transaction) supersede(proposal *pb.Proposal, reason, successor string) {
	proposal = t.setState(proposal, superseded, reason)
	proposal.Successor, proposal.Checks = successor, nil
	t.unpair(proposal)
}

// unpair turns a move into a deletion and a creation, once one of the two has gone its own way.
func (t *transaction) unpair(proposal *pb.Proposal) {
	if proposal.GetPartner() == "" {
		return
	}
	for _, half := range []*pb.Proposal{t.proposals.get(proposal.GetPartner()), proposal} {
		half = t.revise(half)
		if half.GetMovedFrom() != "" {
			half.BaseMode = 0
		}
		half.Partner, half.MovedTo, half.MovedFrom, half.MovedBase = "", "", "", ""
	}
}

func (t *transaction) store(ctx context.Context, conversation string, versions ...version) error {
	for _, version := range versions {
		if version.Exists {
			if _, err := t.bus.PutBlob(ctx, conversation, version.Content); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveContents copies a proposal's contents from where they were stored to its conversation, unless that is the same place.
func (t *transaction) moveContents(ctx context.Context, proposal *pb.Proposal, from string) error {
	if from == proposal.GetConversation() {
		return nil
	}
	for _, hash := range []string{proposal.GetBase(), proposal.GetHash(), proposal.GetMaskedDiff()} {
		content := hashOnly(hash, 0)
		err := fetch(ctx, t.bus, from, &content)
		if err == nil {
			err = t.store(ctx, proposal.GetConversation(), content)
		}
		if err != nil && !errors.Is(err, bus.ErrDamaged) { // measuring it finds that out, and refuses it
			return err
		}
	}
	return nil
}

// reviewState is the state of a merge: it goes to the lead while there is one, and otherwise to a person.
func (t *transaction) reviewState(ctx context.Context) (pb.ProposalState, error) {
	task := t.request.GetTask()
	if t.request.GetWriter() != 0 {
		return proposed, nil
	}
	if closing, err := t.bus.Last(ctx, bus.Closing(task)); closing != nil || err != nil {
		return awaiting, err
	}
	if lead, err := t.bus.Last(ctx, bus.Grant(task, ids.Lead(task))); lead == nil {
		return awaiting, err
	}
	return proposed, nil
}
