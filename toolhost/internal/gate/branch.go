package gate

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// ErrBranchMoved means that a branch is no longer at the commit that is checked out. Nothing was decided.
var ErrBranchMoved = errors.New("the branch has moved")

// Checkout is one task's copy of a commit. It is never written: a change to it becomes a new commit.
type Checkout struct {
	Bus  *bus.Bus
	Task string
	// Request is what the task asked for, Git the repository that it is laid out in, and Tree its files.
	Request *pb.Checkout
	Git     *checkout.Checkout
	Tree    *workspace.Workspace
}

// Files implements Target.
func (c Checkout) Files() *workspace.Workspace { return c.Tree }

func (c Checkout) intents() bus.Subject { return bus.Commits(c.Task) }

// revert has nothing to do, since a commit is made whole or not at all.
func (c Checkout) revert(context.Context, *pb.Intent) error { return nil }

// prepare makes the intent's commit, or records what is in the way of one.
func (c Checkout) prepare(ctx context.Context, intent *pb.Intent) error {
	task, err := taskstate.Read(ctx, c.Bus, c.Task, bus.TaskLog(c.Task))
	if err != nil {
		return err
	}
	commit := &pb.Commit{Parent: c.Git.Commit, Merged: c.Git.Merged, Message: report.CommitMessage(task, titleOf(task, intent)), Author: c.Request.GetAuthor(), Time: timestamppb.Now()}
	for _, commits := range gitWrites(intent) {
		if own := commits.GetGit(); commits.GetState() == applied && own.GetFrom() == c.Git.Commit {
			commit.GitState, commit.AgentTip = commits.GetHash(), own.GetTo()
		} else if commits.GetState() == applied {
			commits.State, commits.Reason = superseded, "the branch has moved, so the files go into one commit on top of it"
		}
	}
	if commit.Hash, err = c.Git.Make(ctx, c.Bus, intent, commit); err != nil {
		intent.Obstacle = obstacleOf("", err)
		return ctx.Err()
	}
	if commit.GetHash() != "" {
		intent.Commit = commit
	}
	for _, proposal := range intent.GetProposals() {
		switch {
		case !wrote(proposal):
		case intent.GetCommit() != nil:
			proposal.Commit = commit.GetHash()
		case proposal.GetState() == applied:
			proposal.State, proposal.Reason = superseded, "git sees no change in it"
		}
	}
	return nil
}

// titleOf tells a task's later commits from its first.
func titleOf(task *taskstate.Fold, intent *pb.Intent) string {
	var paths []string
	for _, write := range intent.GetWrites() {
		paths = append(paths, write.GetChange().GetPath())
	}
	files := text.Brief(text.Visible(text.List(paths, 2)), 50)
	switch {
	case slices.ContainsFunc(intent.GetProposals(), func(p *pb.Proposal) bool { return p.GetState() == undone }):
		return "Undo the change to " + files
	case task.Commit != "":
		return "Change " + files + ", as approved"
	}
	return report.Title(task.Opened.GetTask())
}

func obstacleOf(path string, cause error) *pb.Obstacle {
	return &pb.Obstacle{Path: path, Cause: strings.ToValidUTF8(cause.Error(), "\uFFFD"), Changed: errors.Is(cause, errChanged)}
}

// Branch is the Target of a task that commits to a branch of the workspace's repository.
type Branch struct {
	Checkout
	Local    checkout.Local
	StateDir string
}

// Kind implements Target.
func (Branch) Kind() taskstate.TargetKind { return taskstate.Branch }

// lockFile goes by the branch's name alone: two workspaces may be folders or worktrees of one repository.
func (b Branch) lockFile() string {
	return filepath.Join(b.StateDir, lockFolder, "branch-"+ids.Digest(b.Local.Branch))
}

func (b Branch) prepare(ctx context.Context, intent *pb.Intent) error {
	if b.Local.Parent(ctx, b.Request) != b.Git.Commit {
		return ErrBranchMoved
	}
	if err := b.Checkout.prepare(ctx, intent); err != nil || intent.GetCommit() == nil {
		return err
	}
	if err := b.Local.Sign(ctx, intent.GetCommit()); err != nil {
		intent.Obstacle = obstacleOf("", err)
	}
	for _, proposal := range change.Change(intent.GetProposals()).Where(wrote) {
		proposal.Commit = intent.GetCommit().GetHash()
	}
	return ctx.Err()
}

func (b Branch) apply(ctx context.Context, intent *pb.Intent) *pb.Obstacle {
	if intent.GetCommit() == nil || b.Local.Has(ctx, intent.GetCommit().GetHash()) {
		return nil
	}
	if err := b.Local.Advance(ctx, intent.GetCommit()); err != nil {
		return obstacleOf("", err)
	}
	return nil
}

// Remote is the Target of a task on a cloned repository.
type Remote struct{ Checkout }

// Kind implements Target.
func (Remote) Kind() taskstate.TargetKind { return taskstate.Remote }

func (r Remote) lockFile() string { return r.Git.Lock() }

// apply has nothing to do: the recorded intent is the commit, until a person publishes it.
func (Remote) apply(context.Context, *pb.Intent) *pb.Obstacle { return nil }
