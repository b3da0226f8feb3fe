// Package checkout lays one commit of a repository out in the state folder, and makes commits on it.
// A checkout is never written once it is made, so any toolhost can make the same one again.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/toolhost/internal/gitcmd"
	"github.com/errand/errand/toolhost/internal/tempdir"
)

// Checkout is the files of one commit.
type Checkout struct {
	// Dir is the workspace: the top folder, or the one below it that the person works in.
	Dir    string
	Commit string
	// Base is the branch of a remote that it was cloned from, if it was.
	Base string

	// Merged is set if the files are those of Commit with that one merged in. Conflicts are the paths where that failed.
	Merged    string
	Conflicts []string
	// Head is the commit that has the files. It is Commit unless there is a merge.
	Head string

	held tempdir.Dir
	tree string
	// below is the path from the top folder to Dir.
	below string
	// objects is where its new commits are stored, if not in the checkout itself.
	objects string
}

// Folder is where a toolhost keeps its checkouts.
type Folder string

const namePrefix = "checkout-"

// Sweep removes the checkouts of toolhosts that were killed.
func (f Folder) Sweep() { tempdir.Sweep(string(f), namePrefix) }

// fill returns a new checkout whose repository obtain has made, with or without its files.
func (f Folder) fill(ctx context.Context, withFiles bool, obtain func(*Checkout) error) (_ *Checkout, err error) {
	c := new(Checkout)
	err = os.MkdirAll(string(f), 0o700)
	if err == nil {
		c.held, err = tempdir.Make(string(f), namePrefix)
	}
	if err != nil {
		return nil, fmt.Errorf("make a folder for the checkout: %w", err)
	}
	err = obtain(c)
	if err == nil {
		err = c.readHead(ctx)
	}
	if err == nil && withFiles {
		_, err = gitcmd.Sealed(c.top()).Run(ctx, "read-tree", "--reset", "-u", "HEAD")
	}
	c.Dir = filepath.Join(c.top(), c.below)
	if err == nil && withFiles && !c.isOwnFolder() {
		err = fmt.Errorf("commit %.12s has no folder %s", c.Commit, c.below)
	}
	if err != nil {
		c.Remove()
		return nil, err
	}
	return c, nil
}

func (c *Checkout) top() string { return filepath.Join(c.held.Path, "repository") }

// isOwnFolder is false where the commit has a link, which could lead anywhere, in place of the workspace.
func (c *Checkout) isOwnFolder() bool {
	top, err := filepath.EvalSymlinks(c.top())
	dir, dirErr := filepath.EvalSymlinks(c.Dir)
	return err == nil && dirErr == nil && dir == filepath.Join(top, c.below)
}

func (c *Checkout) readHead(ctx context.Context) error {
	printed, err := gitcmd.Sealed(c.top()).Run(ctx, "rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD")
	head := strings.Split(printed, "\n")
	if err != nil || len(head) != 3 {
		return errors.Join(errors.New("the repository has no commit on its default branch"), ctx.Err())
	}
	c.Commit, c.Head, c.tree = head[0], head[0], head[1]
	if branch, onBranch := strings.CutPrefix(head[2], "refs/heads/"); onBranch {
		c.Base = branch
	}
	return nil
}

// create makes an empty repository whose HEAD is a commit that it has yet to get.
func (c *Checkout) create(ctx context.Context, commit string) error {
	format := "sha1"
	if len(commit) > 40 {
		format = "sha256"
	}
	_, err := gitcmd.Sealed(c.held.Path).Run(ctx, "init", "-q", "--template=", "--object-format="+format, c.top())
	return errors.Join(err, c.writeGitFile("HEAD", commit+"\n"))
}

func (c *Checkout) writeGitFile(name, content string) error {
	path := filepath.Join(c.top(), ".git", name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}

// Lock names a file that goes with the checkout.
func (c *Checkout) Lock() string { return filepath.Join(c.held.Path, "lock") }

// Remove removes the checkout.
func (c *Checkout) Remove() { c.held.Remove() }
