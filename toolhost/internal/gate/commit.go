package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// ErrMoved means that a branch is no longer at the commit that is checked out. Nothing was decided.
var ErrMoved = errors.New("the branch has moved")

// Branch takes the writes of a gate whose files are a checkout, which is never written.
type Branch interface {
	// Compose returns the commit that makes an intent's writes, or nil if git sees no change in them.
	Compose(ctx context.Context, intent *pb.Intent) (*pb.Commit, error)
	// Advance moves the branch to an intent's commit, unless it has that already.
	Advance(ctx context.Context, intent *pb.Intent) error
	// Remote holds if the commit waits to be published, which is its approval. No person decides on single files then.
	Remote() bool
	// Lock names a file that every gate of this branch locks.
	Lock() string
}

// OpenCheckout returns the gate of one task's checkout. It follows the log until ctx ends.
func OpenCheckout(ctx context.Context, b *bus.Bus, name, task string, files *workspace.Workspace, branch Branch) (*Gate, error) {
	g := newGate(b, name, files, bus.Commits(task), branch.Lock())
	g.branch = branch
	return g, b.OnChange(ctx, bus.Proposals(task), g.ledgers.expire)
}

// compose completes an intent with its commit, or with what is in the way of one.
func (t *transaction) compose(ctx context.Context, intent *pb.Intent) (err error) {
	switch intent.Commit, err = t.branch.Compose(ctx, intent); {
	case errors.Is(err, ErrMoved) || ctx.Err() != nil:
		return errors.Join(err, ctx.Err())
	case err != nil:
		intent.Obstacle = obstacleToCommit(err)
	}
	for _, proposal := range intent.GetProposals() {
		switch {
		case err != nil || !wrote(proposal):
		case intent.GetCommit() != nil:
			proposal.Commit = intent.GetCommit().GetHash()
		case proposal.GetState() == applied:
			proposal.State, proposal.Reason = superseded, "git sees no change in it"
		}
	}
	return nil
}

// advanceBranch sets the intent's obstacle if the branch does not take its commit.
func (g *Gate) advanceBranch(ctx context.Context, intents *bus.Appender, intent *pb.Intent) error {
	if intent.GetCommit() == nil || intent.GetObstacle() != nil {
		return nil
	}
	err := g.branch.Advance(ctx, intent)
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	intent.Obstacle = obstacleToCommit(err)
	return g.recordIntent(ctx, intents, intent)
}

func obstacleToCommit(cause error) *pb.Obstacle {
	return &pb.Obstacle{Cause: strings.ToValidUTF8(cause.Error(), "\uFFFD")}
}

// tooEarly refuses a commit that the task's runs, which read the commit that it began with, would not see.
func (t *transaction) tooEarly(proposals []*pb.Proposal) error {
	if at := slices.IndexFunc(proposals, func(proposal *pb.Proposal) bool { return proposal.GetState() == proposed }); at >= 0 && t.branch != nil {
		return refuse("the task commits its files when it ends: %s", report.Standing(proposals[at]))
	}
	return nil
}

// dropUncommitted ends what a task on a remote repository leaves undecided.
func (t *transaction) dropUncommitted() {
	for _, proposal := range t.book.where(taskstate.Undecided) {
		reason := proposal.GetReason()
		if proposal.GetState() == proposed {
			reason = "the task did not finish it"
		}
		t.change(proposal, rejected, taskstate.NotCommitted+reason)
	}
}
