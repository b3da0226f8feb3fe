package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxAmendmentBytes bounds the diff that a proposal carries for the model.
const maxAmendmentBytes = 30_000

// amend puts a person's version in place of what a proposal would write. The proposal then waits for approval, and its checks run afresh.
func (t *transaction) amend(ctx context.Context, request *pb.Amend) error {
	id := request.GetProposal()
	if _, err := t.undecided(&pb.Decision{Proposals: []string{id}, Revisions: map[string]int32{id: request.GetRevision()}}, 0); err != nil {
		return err
	}
	proposal := t.proposals.get(id)
	switch {
	case !taskstate.IsFile(proposal) || taskstate.IsGit(proposal):
		return refuse("%s is no file: approve or reject it whole", id)
	case proposal.GetMovedTo() != "" && !taskstate.InConflict(proposal):
		return refuse("%s is the old half of a move: give the id of the new one, %s", id, proposal.GetPartner())
	case taskstate.InConflict(proposal) && proposal.GetConflict() == nil:
		return refuse("%s can only be rejected: %s", proposal.GetPath(), proposal.GetReason())
	}
	own, err := t.personsVersion(ctx, proposal, request)
	if err != nil || own.hash == proposal.GetHash() && !taskstate.InConflict(proposal) {
		return err
	}
	amendment, err := t.amendmentTo(ctx, proposal, own)
	if err != nil {
		return err
	}
	if request.GetContent() != "" && !slices.Contains(amendment.GetEditedBy(), t.By) {
		amendment.EditedBy = append(amendment.EditedBy, t.By)
	}
	if taskstate.InConflict(proposal) {
		t.resolve(proposal)
	}
	proposal = t.setStateFor(proposal, awaiting, taskstate.AlwaysAsks("a person has changed it"))
	proposal.Hash, proposal.Amendment, proposal.Checks, proposal.ByCommand = own.hash, amendment, nil, false
	t.rejectCommitsOf(change.Change{proposal})
	return t.store(ctx, proposal.GetConversation(), own)
}

func (t *transaction) personsVersion(ctx context.Context, proposal *pb.Proposal, request *pb.Amend) (version, error) {
	before, after, err := patch.Shown(ctx, t.bus, proposal)
	switch {
	case err != nil:
		return version{}, err
	case request.GetAgents():
		return versionOf(after), nil
	case before.IsLink() || after.IsLink():
		return version{}, refuse("%s is a link: approve or reject it whole", proposal.GetPath())
	case request.GetContent() != "":
		own := hashOnly(request.GetContent(), after.Mode)
		if err := fetch(ctx, t.bus, proposal.GetConversation(), &own); err != nil {
			return own, err
		}
		if len(own.Content) > workspace.MaxFileBytes {
			return own, refuse("that version is over %d MiB", workspace.MaxFileBytes>>20)
		}
		return own, nil
	case taskstate.InConflict(proposal):
		return version{}, refuse("%s is in conflict, so its hunks no longer fit: give the whole file with --with", proposal.GetPath())
	case patch.Binary(before, after):
		return version{}, refuse("%s is binary, and has no hunks: approve or reject it whole", proposal.GetPath())
	case len(request.GetHunks().GetNumbers()) == 0:
		return version{}, refuse("no hunk of %s is taken: reject it instead", proposal.GetPath())
	}
	after.Content, err = patch.TakeHunks(before.Content, after.Content, request.GetHunks().GetNumbers())
	if err != nil {
		return version{}, refuse("%s: %v", proposal.GetPath(), err)
	}
	return versionOf(after), nil
}

// amendmentTo compares with what the agent proposed, however often a person has changed it since.
func (t *transaction) amendmentTo(ctx context.Context, proposal *pb.Proposal, own version) (*pb.Amendment, error) {
	amendment := cmp.Or(proto.CloneOf(proposal.GetAmendment()), &pb.Amendment{AgentHash: proposal.GetHash()})
	agents := hashOnly(amendment.GetAgentHash(), own.Mode)
	if err := fetch(ctx, t.bus, proposal.GetConversation(), &agents); err != nil {
		return nil, err
	}
	masker := t.Files.Secrets()
	if secret.IsSettingsFile(proposal.GetPath()) {
		masker = masker.With(secret.Values(string(own.Content)))
	}
	diff := masker.Mask(string(patch.Readable(patch.Unified(proposal.GetPath(), proposal.GetPath(), agents.File, own.File))))
	if len(diff) > maxAmendmentBytes {
		diff = text.Clip(diff, maxAmendmentBytes) + "\n[The rest is cut: read the file.]\n"
	}
	amendment.Diff = strings.ToValidUTF8(diff, "\uFFFD")
	return amendment, nil
}

// resolve has a conflict start from its file as that was found. The other half of a move then stands by itself.
func (t *transaction) resolve(proposal *pb.Proposal) {
	if partner := t.proposals.get(proposal.GetPartner()); taskstate.InConflict(partner) && partner.GetConflict() == nil {
		t.setState(partner, awaiting, "it was one move with "+proposal.GetPath())
	}
	t.unpair(proposal)
	another := t.at(proposal.GetPath(), taskstate.Waiting) // a task has one waiting proposal for each file
	proposal = t.revise(proposal)
	if (proposal.GetBase() == "") != (proposal.GetConflict().GetCurrent() == "") {
		proposal.BaseMode = 0
	}
	proposal.Base, proposal.Conflict, proposal.Accepted = proposal.GetConflict().GetCurrent(), nil, proposal.GetAccepted() && another == nil
}
