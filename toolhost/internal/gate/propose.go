package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate/merge"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// propose makes a proposal of each file of a draft. A worker wrote the draft, so none of it is taken on trust.
func (t *transaction) propose(ctx context.Context, request *pb.Propose) error {
	grant, err := t.Grant(ctx, request.GetRun())
	if err != nil {
		return err
	}
	for _, change := range request.GetDraft() {
		id := ids.Proposal(request.GetRun(), request.GetStep(), change.GetPath())
		if t.concerned[id] = true; t.book.get(id) != nil {
			continue
		}
		proposal := t.change(&pb.Proposal{
			Id: id, Task: t.request.GetTask(), Run: request.GetRun(), Workspace: t.name,
			Path: change.GetPath(), Base: change.GetBase(), Hash: change.GetHash(), Mode: workspace.NewFileMode,
		}, proposed, "")
		err := t.measure(ctx, proposal)
		if err != nil && !errors.Is(err, bus.ErrDamaged) {
			return err
		}
		if err = cmp.Or(t.Permit(grant, change), err); err != nil {
			t.change(proposal, rejected, "refused by the toolhost: "+err.Error())
		} else if file, err := t.Files.Read(change.GetPath()); err == nil && file.Exists {
			proposal.Mode = uint32(file.Mode)
		}
	}
	return nil
}

// measure counts a proposal's changed lines, and so proves that both its contents are stored.
func (t *transaction) measure(ctx context.Context, proposal *pb.Proposal) error {
	base, next, err := t.sides(ctx, proposal)
	if err != nil {
		return err
	}
	if len(next.Content) > workspace.MaxFileBytes {
		return fmt.Errorf("%w: the content is over %d MiB", bus.ErrDamaged, workspace.MaxFileBytes>>20)
	}
	added, removed := patch.Count(patch.Unified(proposal.GetPath(),
		patch.File{Content: base.Content, Exists: base.Exists}, patch.File{Content: next.Content, Exists: next.Exists}, next.Mode))
	proposal.AddedLines, proposal.RemovedLines = int32(added), int32(removed)
	return nil
}

// fits reports whether a proposal can be written over its file as this transaction would leave it.
// If not, the proposal is now superseded or in conflict.
func (t *transaction) fits(ctx context.Context, proposal *pb.Proposal) (bool, error) {
	file, err := t.file(proposal.GetPath())
	if err != nil {
		t.change(proposal, conflict, err.Error())
		return false, nil
	}
	if file.next.hash == proposal.GetBase() && proposal.GetBase() != proposal.GetHash() {
		return true, nil
	}
	onto := file.disk
	if file.next.hash != onto.hash {
		if onto, err = t.blob(ctx, proposal.GetTask(), file.next.hash, proposal.GetMode()); err != nil {
			return false, err
		}
	}
	return false, t.rebase(ctx, proposal, onto)
}

// rebase answers a file that has changed since a proposal's base, with a merged proposal or a conflict.
func (t *transaction) rebase(ctx context.Context, proposal *pb.Proposal, onto version) error {
	base, next, err := t.sides(ctx, proposal)
	if err != nil {
		return err
	}
	merged, err := combine(ctx, base, onto, next)
	switch {
	case isRefusal(err):
		t.change(proposal, conflict, err.Error())
		return nil
	case err != nil:
		return err
	case merged.hash == onto.hash:
		t.change(proposal, superseded, "the file already has this change")
		return nil
	}
	state, err := t.reviewState(ctx)
	if err == nil {
		err = t.store(ctx, onto, merged)
	}
	if err != nil {
		return err
	}
	successor := t.change(&pb.Proposal{
		Id: ids.Merged(proposal.GetId(), onto.hash), Task: proposal.GetTask(), Run: proposal.GetRun(), Workspace: t.name,
		Path: proposal.GetPath(), Base: onto.hash, Hash: merged.hash, Mode: proposal.GetMode(),
	}, state, "merged with later changes to the file, so it needs reviewing again")
	t.change(proposal, superseded, "the file changed; review the merge, "+successor.GetId()).Successor = successor.GetId()
	return t.measure(ctx, successor)
}

// combine returns current with the change from base to next made to it, or a refusal that says what clashes.
func combine(ctx context.Context, base, current, next version) (version, error) {
	switch {
	case current.hash == base.hash, current.hash == next.hash:
		return next, nil
	case !current.Exists:
		return version{}, refuse("the file has been deleted")
	case !base.Exists:
		return version{}, refuse("the file has been created meanwhile, with other content")
	case !next.Exists:
		return version{}, refuse("the file has changed, and deleting it would lose that")
	}
	content, err := merge.Three(ctx, base.Content, current.Content, next.Content)
	if clash, clashed := errors.AsType[*merge.Conflict](err); clashed {
		return version{}, refusal(clash.Error())
	}
	if len(content) > workspace.MaxFileBytes {
		return version{}, refuse("the merged file would be over %d MiB", workspace.MaxFileBytes>>20)
	}
	return versionOf(workspace.File{Content: content, Mode: current.Mode, Exists: true}), err
}

func (t *transaction) store(ctx context.Context, versions ...version) error {
	for _, version := range versions {
		if version.Exists {
			if _, err := t.bus.PutBlob(ctx, t.request.GetTask(), version.Content); err != nil {
				return err
			}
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
