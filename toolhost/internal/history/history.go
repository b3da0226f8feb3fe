// Package history inspects the commits that an agent has made in its sandbox, and moves a real repository's branches to them.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxLogBytes is as much as a person can be asked to review of new commits.
const maxLogBytes = workspace.MaxFileBytes

// Repository is a real one: the workspace's, or a submodule's.
type Repository struct {
	files *workspace.Workspace
	top   string
}

// Open returns the repository of a draft's entry, such as ".git" or "vendor/lib/.git".
func Open(files *workspace.Workspace, entry string) (Repository, error) {
	dir := path.Dir(entry)
	if resolved, err := files.Resolve(dir); err != nil || resolved != dir {
		return Repository{}, fmt.Errorf("%s is no folder of the workspace", dir)
	}
	folder := filepath.Join(files.Dir(), dir)
	top := workspace.RepositoryTop(folder)
	if top == "" || dir != "." && top != folder {
		return Repository{}, fmt.Errorf("there is no git repository at %s", dir)
	}
	return Repository{files, top}, nil
}

func (r Repository) git() gitcmd.Git {
	return gitcmd.Git{Dir: r.top, Settings: []string{"core.fsync=loose-object,pack,reference,index"}}
}

// Inspection is what a state comes to, worked out from its objects and not from anyone's word.
type Inspection struct {
	Change *pb.GitChange
	// Log has each new commit's message and diff.
	Log string
}

// Inspect checks a state's objects in a folder of their own, which leaves the repository as it is. The error says why they cannot be proposed.
func (r Repository) Inspect(ctx context.Context, state *pb.GitState) (Inspection, error) {
	if err := cmp.Or(validate(state), r.idle(ctx)); err != nil {
		return Inspection{}, err
	}
	g, remove, err := r.quarantine(ctx, state.GetPack())
	if err != nil {
		return Inspection{}, err
	}
	defer remove()
	change := &pb.GitChange{Moves: state.GetMoves(), HeadBefore: state.GetHeadBefore(), HeadAfter: state.GetHeadAfter()}
	nameMainBranch(change)
	var tips, known []string
	for _, move := range append(slices.Clip(change.GetMoves()), &pb.BranchMove{From: change.GetHeadBefore().GetCommit(), To: change.GetHeadAfter().GetCommit()}) {
		tips, known = append(tips, move.GetTo()), append(known, move.GetFrom())
		if move.GetBranch() != "" && move.GetFrom() != "" {
			_, notAncestor := g.Run(ctx, "merge-base", "--is-ancestor", move.GetFrom(), cmp.Or(move.GetTo(), change.GetHeadAfter().GetCommit()))
			change.RewritesHistory = change.GetRewritesHistory() || notAncestor != nil
		}
	}
	// What the state says was there counts as known only if the repository itself has it.
	if _, err := r.git().Run(ctx, slices.Concat([]string{"rev-list", "--no-walk", "--quiet", "--branches"}, present(known), []string{"--"})...); err != nil {
		return Inspection{}, errors.New("it starts from a commit that the repository does not have")
	}
	revisions := slices.Concat(present(tips), []string{"--not", "--branches", "--remotes", "--tags"}, present(known), []string{"--"})
	if change.Commits, err = r.newCommits(ctx, g, revisions); err != nil {
		return Inspection{}, err
	}
	entries, err := treeDiff(ctx, g, change)
	if err != nil {
		return Inspection{}, err
	}
	if change.Paths, err = r.workspacePaths(ctx, slices.Sorted(maps.Keys(entries))); err != nil {
		return Inspection{}, err
	}
	log, err := g.Run(ctx, slices.Concat(logArguments, []string{"--patch", "--pretty=medium", "--no-decorate", "--src-prefix=a/", "--dst-prefix=b/"}, revisions)...)
	if len(log) > maxLogBytes {
		err = fmt.Errorf("the new commits' diffs are over %d MiB, which is too much to review", maxLogBytes>>20)
	}
	return Inspection{change, log}, err
}

// logArguments keep the person's settings from hiding a part of a commit, or running a program on it.
var logArguments = []string{
	"log", "--reverse", "--topo-order", "--root", "--diff-merges=dense-combined", "--no-ext-diff", "--no-textconv", "--no-show-signature",
	"--no-color", "--no-relative", "--no-notes", "--ignore-submodules=none", "--encoding=UTF-8",
}

func present(commits []string) []string {
	return slices.DeleteFunc(slices.Clone(commits), func(commit string) bool { return commit == "" })
}

var objectName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})?$`) })

// validate holds a state, which a command wrote, to names that are safe to give to git and that agree with each other.
func validate(state *pb.GitState) (err error) {
	before, after := state.GetHeadBefore(), state.GetHeadAfter()
	for _, move := range append(slices.Clip(state.GetMoves()), &pb.BranchMove{Branch: before.GetBranch(), From: before.GetCommit()}, &pb.BranchMove{Branch: after.GetBranch(), To: after.GetCommit()}) {
		if !objectName().MatchString(move.GetFrom()) || !objectName().MatchString(move.GetTo()) {
			return fmt.Errorf("the branch %.100q is at no commit", move.GetBranch())
		}
		if move.GetBranch() != "" {
			err = cmp.Or(err, remote.CheckBranch(move.GetBranch()))
		}
	}
	for _, move := range state.GetMoves() {
		if move.GetBranch() == "" || move.GetBranch() == before.GetBranch() && move.GetFrom() != before.GetCommit() ||
			move.GetBranch() == after.GetBranch() && move.GetTo() != after.GetCommit() {
			return errors.New("HEAD and its branch disagree")
		}
	}
	return err
}

func nameMainBranch(change *pb.GitChange) {
	after := change.GetHeadAfter()
	change.Branch, change.From, change.To = after.GetBranch(), after.GetCommit(), after.GetCommit()
	for i, move := range change.GetMoves() {
		if i == 0 || move.GetBranch() == after.GetBranch() {
			change.Branch, change.From, change.To = move.GetBranch(), move.GetFrom(), move.GetTo()
		}
	}
}

// idle fails while the person is in the middle of something that moving HEAD would upset.
func (r Repository) idle(ctx context.Context) error {
	dir, err := r.git().Run(ctx, "rev-parse", "--absolute-git-dir")
	for _, mark := range []string{"rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START"} {
		if _, absent := os.Lstat(filepath.Join(dir, mark)); absent == nil && err == nil {
			return errors.New("the user is in the middle of a merge, rebase or bisect there, and finishing that is theirs to do")
		}
	}
	return err
}

// quarantine returns a git that sees a pack beside the repository's own objects.
func (r Repository) quarantine(ctx context.Context, pack []byte) (g gitcmd.Git, remove func(), err error) {
	objects, err := r.git().Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return g, nil, err
	}
	held, err := tempdir.Make(os.TempDir(), "errand-objects-")
	if err != nil {
		return g, nil, err
	}
	g = gitcmd.Git{Dir: r.top, Env: []string{"GIT_OBJECT_DIRECTORY=" + held.Path, "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strconv.Quote(objects)}}
	if err := cmp.Or(os.Mkdir(filepath.Join(held.Path, "pack"), 0o700), gitcmd.StorePack(ctx, g, pack)); err != nil {
		held.Remove()
		return g, nil, err
	}
	return g, held.Remove, nil
}

func (r Repository) newCommits(ctx context.Context, g gitcmd.Git, revisions []string) (commits []*pb.NewCommit, err error) {
	// A path cannot be empty, so two NULs in a row start a commit.
	listed, err := g.Run(ctx, slices.Concat(logArguments, []string{"-z", "--name-only", "--no-renames", "--format=%x00%x00%H %s"}, revisions)...)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, entry := range strings.Split(listed, "\x00\x00")[1:] {
		fields := strings.FieldsFunc(entry, func(r rune) bool { return r == 0 })
		if len(fields) == 0 {
			continue
		}
		hash, subject, _ := strings.Cut(fields[0], " ")
		commit := &pb.NewCommit{Hash: hash, Subject: strings.ToValidUTF8(subject, "\uFFFD")}
		for _, name := range fields[1:] {
			name = strings.TrimPrefix(name, "\n")
			if name != "" {
				commit.Paths, all = append(commit.Paths, name), append(all, name)
			}
		}
		if commit.Paths, err = r.workspacePaths(ctx, commit.GetPaths()); err != nil {
			return nil, err
		}
		commits = append(commits, commit)
	}
	return commits, gitcmd.RefuseFiltered(ctx, r.git(), all)
}

// workspacePaths takes paths from the repository's top, and refuses one that an agent could not propose a change to.
func (r Repository) workspacePaths(ctx context.Context, names []string) (paths []string, err error) {
	for _, name := range names {
		path, inside := workspace.Within(r.files.Dir(), filepath.Join(r.top, name))
		if !inside {
			return nil, fmt.Errorf("it changes %.200q, which is outside the workspace", name)
		}
		if reason := r.files.Refusal(path); reason != "" {
			return nil, fmt.Errorf("it changes %.200q, which %s", path, reason)
		}
		paths = append(paths, path)
	}
	return paths, ctx.Err()
}

// OnlyAdvances fails unless a change moves nothing but one branch, and that forwards.
func OnlyAdvances(change *pb.GitChange, branch string) error {
	moves := change.GetMoves()
	if len(moves) != 1 || moves[0].GetBranch() != branch || change.GetHeadAfter().GetBranch() != branch || change.GetRewritesHistory() {
		return fmt.Errorf("this task can only add commits to the branch %s", branch)
	}
	return nil
}

// AddsSecret reports whether the new commits add a secret that they do not also remove from elsewhere, or have one in a message.
func (i Inspection) AddsSecret(masker *secret.Masker) bool {
	var before, after strings.Builder
	for line := range strings.Lines(i.Log) {
		// A secret that one commit adds and the next removes is still in the history, so removed lines excuse nothing.
		if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "    ") {
			after.WriteString(line[1:])
		} else if strings.HasPrefix(line, " ") {
			before.WriteString(line[1:])
		}
	}
	return masker.AddsSecret(before.String(), after.String())
}

// ActsOnForge reports whether a new commit's message has words that a forge obeys.
func (i Inspection) ActsOnForge() bool {
	inMessage := false
	for line := range strings.Lines(i.Log) {
		inMessage = strings.HasPrefix(line, "Date:") || inMessage && !strings.HasPrefix(line, "diff ") && !strings.HasPrefix(line, "commit ")
		if inMessage && report.Inert(line) != line {
			return true
		}
	}
	return false
}
