package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/history"
	"github.com/errand/errand/toolhost/internal/tools"
)

// A draft's entry for a repository becomes one proposal, which moves branches, HEAD and the index.

// withoutUnfinished takes out of a draft what an operation that is still in progress, such as a rebase, has done to it.
func (t *transaction) withoutUnfinished(ctx context.Context, draft []*pb.FileChange) ([]*pb.FileChange, error) {
	entries := loop.Draft{}
	entries.Lay(draft...)
	for _, entry := range draft {
		if !patch.IsGitPath(entry.GetPath()) {
			continue
		}
		state, err := patch.LoadGitState(ctx, t.bus, t.request.GetTask(), entry.GetHash())
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err == nil && state.GetUnfinished() != "" { // one that cannot be read is refused when it is inspected
			entries.Lay(state.GetBeforeUnfinished()...)
			t.remark = "a git " + text.Brief(state.GetUnfinished(), 40) + " was left in progress, so nothing that it did to the files is proposed"
		}
	}
	return entries.Changes(), nil
}

// inspect works out what a new proposal does to its repository, and says why the run may not do that, if it may not.
func (t *transaction) inspect(ctx context.Context, proposal *pb.Proposal, grant *pb.Grant) error {
	state, err := patch.LoadGitState(ctx, t.bus, proposal.GetTask(), proposal.GetHash())
	if state == nil || err != nil {
		return err
	}
	var earlier []string
	for _, commit := range t.at(proposal.GetPath(), taskstate.Waiting).GetGit().GetCommits() {
		earlier = append(earlier, commit.GetHash())
	}
	found, err := tools.InspectCommits(ctx, t.Files, grant, proposal.GetPath(), state, earlier)
	if err != nil {
		return err
	}
	masker := t.Files.Secrets()
	proposal.Git, proposal.AddsSecret = found.Change, found.AddsSecret(masker)
	for _, commit := range proposal.GetGit().GetCommits() {
		commit.Subject = masker.Mask(commit.GetSubject())
	}
	if proposal.Git.Log, err = t.bus.PutBlob(ctx, proposal.GetConversation(), []byte(found.Log)); err != nil {
		return err
	}
	if masked := masker.Mask(found.Log); masked != found.Log {
		proposal.MaskedDiff, err = t.bus.PutBlob(ctx, proposal.GetConversation(), patch.DescribeGit(found.Change, masked))
	}
	return err
}

// gitFits is fits for a proposal that moves branches.
func (t *transaction) gitFits(ctx context.Context, proposal *pb.Proposal) (bool, error) {
	if proposal.GetGit() == nil {
		t.supersede(proposal, "the branches are back where they were", "")
		return false, nil
	}
	if t.target.Kind() != taskstate.Folder { // the target's own commit is made against the branch as it is now
		return true, nil
	}
	repository, err := history.Open(t.Files, proposal.GetPath())
	if err == nil {
		err = repository.Fits(ctx, proposal.GetGit())
	}
	if err != nil && ctx.Err() == nil {
		t.setState(proposal, conflict, err.Error()+". Reject "+proposal.GetId()+" to write only the files, or have the agent commit again")
	}
	return err == nil, ctx.Err()
}

// requireFilesOf refuses to apply commits without the undecided files that they change.
func (t *transaction) requireFilesOf(chosen change.Change) error {
	ids := map[string]bool{}
	for _, proposal := range chosen {
		ids[proposal.GetId()] = true
	}
	rest := t.proposals.where(func(other *pb.Proposal) bool { return taskstate.Undecided(other) && !ids[other.GetId()] })
	for _, commits := range chosen.Where(taskstate.IsGit) {
		if missing := rest.FilesOf(commits); len(missing) > 0 {
			return refuse("nothing was written: the commits of %s change %s, so approve them together: errand approve %s", commits.GetId(), missing[0].GetPath(), commits.GetTask())
		}
	}
	return nil
}

// rejectCommitsOf rejects the commits that hold a file which a person does not want as it was proposed.
func (t *transaction) rejectCommitsOf(unwanted change.Change) {
	for _, commits := range t.proposals.where(func(other *pb.Proposal) bool { return taskstate.IsGit(other) && taskstate.Undecided(other) }) {
		if files := unwanted.FilesOf(commits); len(files) > 0 {
			t.setState(commits, rejected, "its commits hold "+files[0].GetPath()+", which was not approved as it is there")
		}
	}
}

// checkGitUndo takes proposals latest first.
func (t *transaction) checkGitUndo(ctx context.Context, proposals change.Change) error {
	if t.target.Kind() != taskstate.Folder { // there an undo is a new commit
		return nil
	}
	moves, err := reversals(proposals)
	for _, move := range moves {
		repository, openErr := history.Open(t.Files, move.path)
		if err = cmp.Or(err, openErr); err == nil {
			err = repository.Fits(ctx, move.change)
		}
	}
	if errors.Is(err, history.ErrMoved) {
		return refuse("nothing was undone: a branch or HEAD has moved since the commits were applied. Use git itself for them")
	} else if err != nil {
		return refuse("nothing was undone: %v", err)
	}
	return nil
}

// reasonToAskAboutCommits holds each file of each commit to the rules for a proposal.
func (t *transaction) reasonToAskAboutCommits(proposal *pb.Proposal, grant *pb.Grant) taskstate.Reason {
	if t.target.Kind() == taskstate.Folder {
		return taskstate.AlwaysAsks("it changes your repository")
	}
	for _, commit := range proposal.GetGit().GetCommits() {
		for _, path := range commit.GetPaths() {
			if reason := t.NeedsPerson(grant, path); reason.Text != "" {
				return taskstate.Reason{Code: reason.Code, Text: "a commit changes " + path + ": " + reason.Text}
			}
		}
	}
	return taskstate.Reason{}
}

// gitWrites returns the proposals of an intent that move a repository's branches, or move them back.
func gitWrites(intent *pb.Intent) change.Change {
	return change.Change(intent.GetProposals()).Where(func(proposal *pb.Proposal) bool { return proposal.GetGit() != nil && wrote(proposal) })
}

func writesAnything(intent *pb.Intent) bool {
	return len(intent.GetWrites())+len(gitWrites(intent)) > 0
}

// gitMove is what an intent does to one repository.
type gitMove struct {
	path   string
	change *pb.GitChange
	// staged are the index entries to put back with it.
	staged []byte
}

// reversals takes proposals latest first, and returns one move for each repository. Only a single move can be finished after a crash.
func reversals(proposals change.Change) (moves []gitMove, err error) {
	for _, proposal := range proposals.Where(func(proposal *pb.Proposal) bool { return proposal.GetGit() != nil }) {
		next := gitMove{proposal.GetPath(), history.Reverse(proposal.GetGit()), proposal.GetGit().GetReplacedIndex()}
		at := slices.IndexFunc(moves, func(move gitMove) bool { return move.path == next.path })
		if at < 0 {
			moves = append(moves, next)
			continue
		}
		if next.change, err = history.Join(moves[at].change, next.change); err != nil {
			return nil, err
		}
		moves[at] = gitMove{next.path, next.change, slices.Concat(moves[at].staged, next.staged)}
	}
	return moves, nil
}

func gitMoves(intent *pb.Intent) []gitMove {
	undoing, applying := gitWrites(intent).Split(func(proposal *pb.Proposal) bool { return proposal.GetState() == undone })
	moves, _ := reversals(undoing) // the undo was refused if they do not join
	for _, proposal := range applying {
		moves = append(moves, gitMove{path: proposal.GetPath(), change: proposal.GetGit()})
	}
	return moves
}

func (f Folder) prepare(ctx context.Context, intent *pb.Intent) error {
	for _, proposal := range gitWrites(intent).Where(func(proposal *pb.Proposal) bool { return proposal.GetState() == applied }) {
		state, err := patch.LoadGitState(ctx, f.Bus, proposal.GetConversation(), proposal.GetHash())
		if err != nil {
			return err
		}
		repository, err := history.Open(f.Tree, proposal.GetPath())
		if err == nil {
			err = repository.Prepare(ctx, proposal.GetGit(), state.GetPack())
		}
		if err != nil {
			intent.Obstacle = obstacleOf(proposal.GetPath(), err)
		}
	}
	return ctx.Err()
}

func (f Folder) applyGit(ctx context.Context, intent *pb.Intent) *pb.Obstacle {
	for _, move := range gitMoves(intent) {
		repository, err := history.Open(f.Tree, move.path)
		if err == nil {
			err = repository.Apply(ctx, move.change, move.staged)
		}
		if err != nil {
			return obstacleOf(move.path, err)
		}
	}
	return nil
}

func (f Folder) revertGit(ctx context.Context, intent *pb.Intent) error {
	for _, move := range gitMoves(intent) {
		if repository, gone := history.Open(f.Tree, move.path); gone == nil {
			if err := repository.Revert(ctx, move.change); err != nil {
				return err
			}
		}
	}
	return nil
}
