package toolhost

import (
	"context"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/gate"
)

// branch implements gate.Branch. That of a remote repository is only in the log until it is published.
type branch struct {
	router
	wanted *pb.Checkout
	files  *checkout.Checkout
}

func (b branch) Remote() bool { return b.folder == nil }

func (b branch) Lock() string {
	if b.Remote() {
		return b.files.Lock()
	}
	// By name alone: two workspaces may be folders or worktrees of one repository.
	return filepath.Join(b.StateDir, "locks", "branch-"+ids.Digest(b.wanted.GetBranch()))
}

func (b branch) Compose(ctx context.Context, intent *pb.Intent) (*pb.Commit, error) {
	if !b.Remote() && b.local(b.wanted).Parent(ctx, b.wanted) != b.files.Commit {
		return nil, gate.ErrMoved
	}
	task, err := taskstate.Read(ctx, b.Bus, intent.GetTask(), bus.TaskLog(intent.GetTask()))
	if err != nil {
		return nil, err
	}
	commit := &pb.Commit{Parent: b.files.Commit, Message: report.CommitMessage(task, titleOf(task, intent)), Author: b.wanted.GetAuthor(), Time: timestamppb.Now()}
	if commit.Hash, err = b.files.Make(ctx, b.Bus, intent, commit); commit.GetHash() == "" {
		return nil, err
	}
	return commit, err
}

// titleOf tells a task's later commits from its first.
func titleOf(task *taskstate.Fold, intent *pb.Intent) string {
	var paths []string
	for _, write := range intent.GetWrites() {
		paths = append(paths, write.GetChange().GetPath())
	}
	files := text.Brief(text.Visible(text.List(paths, 2)), 50)
	switch {
	case slices.ContainsFunc(intent.GetProposals(), func(p *pb.Proposal) bool { return p.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE }):
		return "Undo the change to " + files
	case task.Commit != "":
		return "Change " + files + ", as approved"
	}
	return report.Title(task.Opened.GetTask())
}

func (b branch) Advance(ctx context.Context, intent *pb.Intent) error {
	if b.Remote() || b.local(b.wanted).Has(ctx, intent.GetCommit().GetHash()) {
		return nil
	}
	return b.local(b.wanted).Advance(ctx, intent.GetCommit())
}
