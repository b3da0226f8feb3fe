package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// propose makes a proposal of each file of a draft. A worker wrote the draft, so none of it is taken on trust.
func (t *transaction) propose(ctx context.Context, request *pb.Propose) error {
	grant, err := t.Grant(ctx, request.GetRun())
	if err != nil {
		return err
	}
	draft, err := t.withoutUnfinished(ctx, request.GetDraft())
	if err != nil {
		return err
	}
	paths := map[string]bool{}
	for _, change := range draft {
		paths[change.GetPath()] = true
	}
	drafted := func(path string) bool { return paths[path] || t.at(path, taskstate.Waiting) != nil } // the run saw those too
	made, prefix := map[string]*pb.Proposal{}, t.Files.RepositoryPrefix()
	for _, change := range draft {
		id := ids.Proposal(request.GetRun(), request.GetStep(), change.GetPath())
		t.reported[id] = true
		proposal := &pb.Proposal{
			Id: id, Task: t.request.GetTask(), Run: request.GetRun(), Conversation: grant.GetConversation(), Workspace: t.name, State: proposed,
			Path: change.GetPath(), Base: change.GetBase(), Hash: change.GetHash(), Mode: workspace.NewFileMode,
			BaseMode: change.GetBaseMode(), NewMode: change.GetMode(), ByCommand: change.GetByCommand(), RepositoryPrefix: prefix,
		}
		refusal := cmp.Or(t.Permit(grant, change, drafted), t.staysInside(ctx, change))
		if refusal == nil && taskstate.IsGit(proposal) {
			refusal = t.inspect(ctx, proposal, grant)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if refusal != nil {
			proposal.State, proposal.Reason = rejected, "refused by the toolhost: "+refusal.Error()
		} else if change.GetBase() != "" {
			proposal.Mode = uint32(workspace.View{Workspace: t.Files}.Mode(change.GetPath()))
		}
		made[change.GetPath()] = proposal
	}
	for _, change := range draft {
		pair(made[change.GetMovedFrom()], made[change.GetPath()])
	}
	for _, change := range draft {
		if proposal := made[change.GetPath()]; t.proposals.get(proposal.GetId()) == nil { // otherwise the request is a repeat
			t.setState(proposal, proposal.GetState(), proposal.GetReason())
		}
	}
	// A draft's contents belong to its task, which erases the earlier versions when it ends.
	return forEachParallel(t.changed, func(proposal *pb.Proposal) error { return t.moveContents(ctx, proposal, proposal.GetTask()) })
}

// staysInside refuses a link that leads out of the workspace, or to a closed file.
func (t *transaction) staysInside(ctx context.Context, change *pb.FileChange) error {
	if change.GetMode() != patch.LinkMode || change.GetHash() == "" {
		return nil
	}
	content, err := t.bus.Blob(ctx, t.request.GetTask(), change.GetHash())
	if err != nil {
		return err
	}
	target := string(content)
	if !path.IsAbs(target) {
		target = path.Dir(change.GetPath()) + "/" + target
	}
	_, err = t.Files.Resolve(target)
	return err
}

// pair makes one move of a deletion and a creation, if that is what they are.
func pair(from, to *pb.Proposal) {
	if from.GetState() != proposed || to.GetState() != proposed || from.GetPartner() != "" {
		return
	}
	source, gone := sidesOf(from)
	absent, moved := sidesOf(to)
	if taskstate.IsGit(from) || taskstate.IsGit(to) || !source.Exists || gone.Exists || absent.Exists || !moved.Exists || source.IsLink() != moved.IsLink() {
		return
	}
	from.Partner, from.MovedTo = to.GetId(), to.GetPath()
	to.Partner, to.MovedFrom, to.MovedBase = from.GetId(), from.GetPath(), source.hash
	if to.GetNewMode() != 0 || source.Mode&0o111 != 0 {
		to.BaseMode = patch.Mode(source.Mode)
	}
}

// measure counts the changed lines, and looks for secrets, in each proposal that is new or shows other contents
// than before. That proves that its contents are stored: one whose are not is rejected.
func (t *transaction) measure(ctx context.Context, before proposalSet) error {
	shows := func(proposal *pb.Proposal) [4]string {
		return [4]string{proposal.GetBase(), proposal.GetHash(), proposal.GetMovedBase(), proposal.GetMovedTo()}
	}
	return forEachParallel(t.changed, func(proposal *pb.Proposal) error {
		if taskstate.IsGit(proposal) || shows(proposal) == shows(before.get(proposal.GetId())) {
			return nil
		}
		base, next, err := patch.Shown(ctx, t.bus, proposal)
		if err == nil && len(next.Content) > workspace.MaxFileBytes {
			err = fmt.Errorf("%w: the content is over %d MiB", bus.ErrDamaged, workspace.MaxFileBytes>>20)
		}
		if errors.Is(err, bus.ErrDamaged) && proposal.GetState() != applied {
			proposal.State, proposal.Reason = rejected, "refused by the toolhost: "+err.Error()
			return nil
		}
		if err != nil {
			return err
		}
		proposal.Binary = patch.Binary(base, next)
		// A header that the change itself adds to a hand-written file must not fold that file away.
		proposal.Generated = change.SaysGenerated(base.Content) || !base.Exists && proposal.GetByCommand() && change.SaysGenerated(next.Content)
		proposal.AddedLines, proposal.RemovedLines, proposal.AddsSecret, proposal.AddsMask, proposal.MaskedDiff = 0, 0, false, false, ""
		if proposal.GetBinary() || proposal.GetMovedTo() != "" {
			return nil
		}
		return t.measureText(ctx, proposal, base, next)
	})
}

func (t *transaction) measureText(ctx context.Context, proposal *pb.Proposal, base, next patch.File) (err error) {
	diff := patch.Unified(cmp.Or(proposal.GetMovedFrom(), proposal.GetPath()), proposal.GetPath(), base, next)
	added, removed := patch.Count(diff)
	proposal.AddedLines, proposal.RemovedLines = int32(added), int32(removed)
	proposal.WeakensTests = change.WeakensTests(proposal.GetPath(), diff)
	proposal.AddsMask = secret.AddsMask(string(base.Content), string(next.Content))

	masker := t.Files.Secrets()
	if secret.IsSettingsFile(proposal.GetPath()) {
		masker = masker.With(secret.Values(string(next.Content)))
	}
	// Only the toolhost knows the workspace's values, so it is here that a diff is masked for the lead.
	if masked := masker.Mask(string(diff)); masked != string(diff) {
		proposal.AddsSecret = masker.AddsSecret(string(base.Content), string(next.Content))
		proposal.MaskedDiff, err = t.bus.PutBlob(ctx, proposal.GetConversation(), []byte(masked))
	}
	return err
}

// atOnce hides the round trips to the broker and the waits for the disk when a change has many files.
const atOnce = 16

func forEachParallel[T any](items []T, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
