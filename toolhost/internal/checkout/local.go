package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// Local is a branch of the repository that a workspace is in. Only its objects and that branch are ever written.
type Local struct {
	// Dir is the workspace.
	Dir, Branch string
}

func (l Local) git() gitcmd.Git { return gitcmd.Git{Dir: l.Dir} }
func (l Local) ref() string     { return "refs/heads/" + l.Branch }

// resolve returns the commit that a name means, or nothing.
func (l Local) resolve(ctx context.Context, name string) string {
	commit, _ := l.git().Run(ctx, "rev-parse", "-q", "--verify", "--end-of-options", name+"^{commit}")
	return commit
}

func (l Local) leadsTo(ctx context.Context, earlier, later string) bool {
	if earlier == later {
		return true
	}
	_, err := l.git().Run(ctx, "merge-base", "--is-ancestor", earlier, later)
	return err == nil
}

// ResolveBaseAndTip returns the commit that a task begins with and the branch's own, or says why it cannot work on the branch.
func (l Local) ResolveBaseAndTip(ctx context.Context, base string) (start, tip string, err error) {
	if err := cmp.Or(remote.CheckBranch(l.Branch), l.Free(ctx)); err != nil {
		return "", "", err
	}
	tip = l.resolve(ctx, l.ref())
	start = l.resolve(ctx, cmp.Or(base, tip, "HEAD"))
	switch {
	case start == "" && base == "":
		err = errors.New("the repository has no commit yet to start a branch from")
	case start == "":
		err = fmt.Errorf("the base %q is no commit of this repository", base)
	case tip != "" && !l.leadsTo(ctx, tip, start) && !l.leadsTo(ctx, start, tip):
		err = fmt.Errorf("the branch %s and the base %s have gone separate ways: leave the base out, or name a new branch", l.Branch, base)
	}
	return start, tip, err
}

// Free says why the branch may not be moved, or made, if it may not.
func (l Local) Free(ctx context.Context) error {
	worktrees, err := l.git().Run(ctx, "worktree", "list", "--porcelain")
	if err != nil {
		return fmt.Errorf("a branch needs a git repository: %w", err)
	}
	for worktree := range strings.SplitSeq(worktrees, "\n\n") {
		if where, _, _ := strings.Cut(worktree, "\n"); strings.Contains(worktree+"\n", "\nbranch "+l.ref()+"\n") {
			return fmt.Errorf("the branch %s is checked out in %s, and moving it would upset those files: name another", l.Branch, strings.TrimPrefix(where, "worktree "))
		}
	}
	if l.underWay(ctx) {
		return fmt.Errorf("the branch %s is being rebased or bisected: finish that first, or name another", l.Branch)
	}
	branches, err := l.git().Run(ctx, "for-each-ref", "--format=%(refname) %(symref)", "refs/heads")
	for line := range strings.Lines(branches) {
		other, target, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if strings.HasPrefix(other, l.ref()+"/") || strings.HasPrefix(l.ref(), other+"/") || other == l.ref() && target != "" {
			return fmt.Errorf("git cannot keep a branch %s beside %s: name another", l.Branch, cmp.Or(target, other))
		}
	}
	return err
}

// underWay reports whether a worktree is to come back to the branch, which would drop what it has gained meanwhile.
func (l Local) underWay(ctx context.Context) bool {
	common, _ := l.git().Run(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir") // git has just read the repository
	files := os.DirFS(common)
	linked, _ := fs.Glob(files, "worktrees/*")
	for _, dir := range append(linked, ".") {
		for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"} {
			if branch, _ := fs.ReadFile(files, path.Join(dir, name)); strings.TrimPrefix(strings.TrimSpace(string(branch)), "refs/heads/") == l.Branch {
				return true
			}
		}
	}
	return false
}

// Parent returns the commit that a task's next one goes on top of: the branch's, unless that has stayed behind the task's base.
func (l Local) Parent(ctx context.Context, began *pb.Checkout) string {
	if tip := l.resolve(ctx, l.ref()); tip != "" && (tip != began.GetTip() || !l.leadsTo(ctx, tip, began.GetCommit())) {
		return tip
	}
	return began.GetCommit()
}

// Has reports whether a commit is on the branch.
func (l Local) Has(ctx context.Context, commit string) bool { return l.leadsTo(ctx, commit, l.ref()) }

// Sign signs a stored commit, and the new ones before it, if the person's settings ask for that.
func (l Local) Sign(ctx context.Context, commit *pb.Commit) error {
	g := gitcmd.Git{Dir: l.Dir, Settings: []string{"core.fsync=loose-object"}}
	listed, err := g.Run(ctx, "rev-list", "--reverse", "--topo-order", commit.GetHash(), "--not", commit.GetParent(), "--branches", "--remotes", "--")
	if err != nil {
		return err
	}
	signed, err := gitcmd.SignIfAsked(ctx, g, strings.Fields(listed))
	commit.Hash = cmp.Or(signed[commit.GetHash()], commit.GetHash())
	return err
}

// Advance moves the branch to a stored commit, unless that would lose one.
func (l Local) Advance(ctx context.Context, commit *pb.Commit) error {
	if err := l.Free(ctx); err != nil {
		return err
	}
	tip := l.resolve(ctx, l.ref())
	if tip != "" && !l.leadsTo(ctx, tip, commit.GetParent()) {
		return fmt.Errorf("the branch %s moved while the commit was being made", l.Branch)
	}
	title, _, _ := strings.Cut(commit.GetMessage(), "\n")
	_, err := gitcmd.Git{Dir: l.Dir, Env: signature(commit), Settings: []string{"core.fsync=reference"}}.Run(ctx, "update-ref", "--no-deref", "-m", "errand: "+title, l.ref(), commit.GetHash(), tip)
	return err
}

// CheckOut lays a commit out. It borrows the repository's objects, and copies its branches and tags for commands to read.
func (l Local) CheckOut(ctx context.Context, in Folder, commit string) (*Checkout, error) {
	c, err := l.checkOut(ctx, in, commit)
	if err != nil {
		if promisors, _ := l.git().Run(ctx, "config", "--get-regexp", `^remote\..*\.promisor$`); promisors != "" {
			err = fmt.Errorf("this is a partial clone, and errand fetches nothing into it: first get all the files of %.12s, as with 'git archive %.12s >/dev/null' (%w)", commit, commit, err)
		}
	}
	return c, err
}

func (l Local) checkOut(ctx context.Context, in Folder, commit string) (*Checkout, error) {
	return in.fill(ctx, true, func(c *Checkout) error {
		places, err := l.git().Run(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
		if err != nil {
			return err
		}
		common, below, _ := strings.Cut(places, "\n")
		c.below, c.objects = filepath.Clean(below), filepath.Join(common, "objects")
		refs, err := l.git().Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
		err = cmp.Or(err, c.create(ctx, commit))
		if err == nil && refs != "" {
			err = c.writeGitFile("packed-refs", refs+"\n")
		}
		borrowed, _ := os.ReadFile(filepath.Join(c.objects, "info/alternates")) // most have none
		err = errors.Join(err, c.writeGitFile("objects/info/alternates", c.objects+"\n"+string(borrowed)))
		for _, name := range []string{"shallow", "info/exclude", "info/attributes"} {
			if content, missing := os.ReadFile(filepath.Join(common, name)); missing == nil {
				err = errors.Join(err, c.writeGitFile(name, string(content)))
			}
		}
		return err
	})
}
