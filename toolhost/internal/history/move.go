package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// ErrMoved means that a branch or HEAD is not where a change found it.
var ErrMoved = errors.New("has moved since the agent saw it")

// Reverse returns the change that takes one back.
func Reverse(change *pb.GitChange) *pb.GitChange {
	reversed := &pb.GitChange{HeadBefore: change.GetHeadAfter(), HeadAfter: change.GetHeadBefore()}
	for _, move := range change.GetMoves() {
		reversed.Moves = append(reversed.Moves, &pb.BranchMove{Branch: move.GetBranch(), From: move.GetTo(), To: move.GetFrom()})
	}
	return reversed
}

// Join returns the change that makes one and then another. It fails with ErrMoved unless the second starts where the first ends.
func Join(first, second *pb.GitChange) (*pb.GitChange, error) {
	joined := proto.CloneOf(first)
	switch {
	case !movesHead(first):
		joined.HeadBefore, joined.HeadAfter = second.GetHeadBefore(), second.GetHeadAfter()
	case !movesHead(second):
	case !proto.Equal(first.GetHeadAfter(), second.GetHeadBefore()):
		return nil, ErrMoved
	default:
		joined.HeadAfter = second.GetHeadAfter()
	}
	for _, move := range second.GetMoves() {
		switch at := slices.IndexFunc(joined.Moves, func(earlier *pb.BranchMove) bool { return earlier.GetBranch() == move.GetBranch() }); {
		case at < 0:
			joined.Moves = append(joined.Moves, proto.CloneOf(move))
		case joined.Moves[at].GetTo() != move.GetFrom():
			return nil, ErrMoved
		default:
			joined.Moves[at].To = move.GetTo()
		}
	}
	joined.Moves = slices.DeleteFunc(joined.Moves, func(move *pb.BranchMove) bool { return move.GetFrom() == move.GetTo() })
	return joined, nil
}

func movesHead(change *pb.GitChange) bool {
	return !proto.Equal(change.GetHeadBefore(), change.GetHeadAfter())
}

// progress is how far a repository has got with a change.
type progress struct {
	// pending are the moves that are still to be made, and headPending holds if HEAD is.
	pending     []*pb.BranchMove
	headPending bool
	begun       bool
	// moved says what is neither where the change found it, nor where it leaves it.
	moved error
}

func (r Repository) progress(ctx context.Context, change *pb.GitChange) (p progress, err error) {
	listed, err := r.git().Run(ctx, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
	branches := map[string]string{}
	for line := range strings.Lines(listed) {
		branch, commit, _ := strings.Cut(strings.TrimSpace(line), " ")
		branches[branch] = commit
	}
	moving := map[string]bool{}
	for _, move := range change.GetMoves() {
		moving[move.GetBranch()] = true
		switch branches[move.GetBranch()] {
		case move.GetFrom():
			p.pending = append(p.pending, move)
		case move.GetTo():
			p.begun = true
		default:
			p.moved = fmt.Errorf("the branch %s %w", move.GetBranch(), ErrMoved)
		}
	}
	if !movesHead(change) {
		return p, err
	}
	before, after := change.GetHeadBefore(), change.GetHeadAfter()
	for _, head := range []*pb.Head{before, after} {
		if branch := head.GetBranch(); branch != "" && !moving[branch] && branches[branch] != head.GetCommit() {
			p.moved = fmt.Errorf("the branch %s %w", branch, ErrMoved)
		}
	}
	now, detached := r.git().Run(ctx, "symbolic-ref", "-q", "HEAD")
	if detached != nil {
		now, _ = r.git().Run(ctx, "rev-parse", "HEAD") // if it fails, HEAD has moved
	}
	switch now {
	case headTarget(before):
		p.headPending = now != headTarget(after)
	case headTarget(after):
		p.begun = true
	default:
		p.moved = fmt.Errorf("HEAD %w", ErrMoved)
	}
	return p, err
}

func headTarget(head *pb.Head) string {
	if head.GetBranch() == "" {
		return head.GetCommit()
	}
	return "refs/heads/" + head.GetBranch()
}

// Fits says why a change cannot be applied to the repository as it is now, if it cannot.
func (r Repository) Fits(ctx context.Context, change *pb.GitChange) error {
	p, err := r.progress(ctx, change)
	if p.begun {
		p.moved = cmp.Or(p.moved, fmt.Errorf("a branch or HEAD %w", ErrMoved))
	}
	err = cmp.Or(err, p.moved, r.idle(ctx))
	branches := []string{}
	for _, move := range change.GetMoves() {
		branches = append(branches, move.GetBranch())
	}
	if movesHead(change) {
		branches = slices.DeleteFunc(append(branches, change.GetHeadAfter().GetBranch()), func(branch string) bool {
			return branch == "" || branch == change.GetHeadBefore().GetBranch()
		})
	}
	for _, branch := range branches {
		err = cmp.Or(err, checkout.Local{Dir: r.top, Branch: branch}.Free(ctx))
	}
	return err
}

// Prepare stores a change's objects, signs its commits if the person's settings ask for that, and notes what of theirs is staged.
// It updates the change to match. Nothing that a person could see is changed.
func (r Repository) Prepare(ctx context.Context, change *pb.GitChange, pack []byte) error {
	if err := gitcmd.StorePack(ctx, r.git(), pack); err != nil {
		return err
	}
	var hashes []string
	for _, commit := range change.GetCommits() {
		hashes = append(hashes, commit.GetHash())
	}
	signed, err := gitcmd.SignIfAsked(ctx, r.git(), hashes)
	if err != nil {
		return err
	}
	for _, commit := range change.GetCommits() {
		commit.Hash = cmp.Or(signed[commit.GetHash()], commit.GetHash())
	}
	for _, move := range change.GetMoves() {
		move.To = cmp.Or(signed[move.GetTo()], move.GetTo())
	}
	change.HeadAfter.Commit = cmp.Or(signed[change.GetHeadAfter().GetCommit()], change.GetHeadAfter().GetCommit())
	nameMainBranch(change)

	// Undo returns the index to the earlier commit, so only what differs from that has to be kept.
	unstaged, err := treeDiff(ctx, r.git(), Reverse(change))
	if err != nil {
		return err
	}
	index, err := r.readIndex(ctx)
	replaced := entries{}
	for name, entry := range unstaged {
		if index[name] != entry {
			replaced[name] = index[name]
		}
	}
	change.ReplacedIndex = []byte(replaced.indexInfo(change))
	return err
}

// Apply moves the branches, then HEAD, then the index. After a crash it does what is left.
// Staged is laid over the index last, as in GitChange.replaced_index.
func (r Repository) Apply(ctx context.Context, change *pb.GitChange, staged []byte) error {
	if err := r.moveRefs(ctx, change); err != nil {
		return err
	}
	return r.updateIndex(ctx, change, staged)
}

// Revert takes back whatever part of a change Apply has made. It goes in the opposite order, so that it can be repeated too.
func (r Repository) Revert(ctx context.Context, change *pb.GitChange) error {
	p, err := r.progress(ctx, change)
	if err != nil || !p.begun || p.moved != nil { // what somebody else has moved is theirs now
		return err
	}
	if err := r.updateIndex(ctx, Reverse(change), change.GetReplacedIndex()); err != nil {
		return err
	}
	return r.moveRefs(ctx, Reverse(change))
}

func (r Repository) moveRefs(ctx context.Context, change *pb.GitChange) error {
	p, err := r.progress(ctx, change)
	if err = cmp.Or(err, p.moved); err != nil {
		return err
	}
	var transaction strings.Builder
	for _, move := range p.pending {
		absent := strings.Repeat("0", len(cmp.Or(move.GetFrom(), move.GetTo())))
		fmt.Fprintf(&transaction, "update refs/heads/%s %s %s\n", move.GetBranch(), cmp.Or(move.GetTo(), absent), cmp.Or(move.GetFrom(), absent))
	}
	const reason = "errand: approved or undone"
	if len(p.pending) > 0 {
		_, err = r.git().Feed(ctx, transaction.String(), "update-ref", "-m", reason, "--stdin")
	}
	switch after := change.GetHeadAfter(); {
	case err != nil || !p.headPending:
	case after.GetBranch() == "":
		_, err = r.git().Run(ctx, "update-ref", "-m", reason, "--no-deref", "HEAD", after.GetCommit())
	default:
		_, err = r.git().Run(ctx, "symbolic-ref", "-m", reason, "HEAD", headTarget(after))
	}
	return err
}
