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
	"slices"
	"strings"

	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
	"github.com/errand/errand/toolhost/internal/tempdir"
)

// Make stores the commit that makes an intent's writes on its parent, and returns its hash. That is empty if git sees no change.
func (c *Checkout) Make(ctx context.Context, blobs patch.Blobs, intent *pb.Intent, commit *pb.Commit) (string, error) {
	stage, err := os.MkdirTemp(c.held.Path, "stage")
	if err != nil {
		return "", err
	}
	defer tempdir.RemoveTree(stage)
	written, deleted, err := c.stage(ctx, blobs, intent, filepath.Join(stage, "files"))
	if err != nil {
		return "", err
	}
	// Git itself adds the files, so that line ends and encodings come out as the attributes say.
	g := gitcmd.Sealed(filepath.Join(stage, "files"), append(signature(commit),
		"GIT_DIR="+filepath.Join(c.top(), ".git"), "GIT_WORK_TREE=.", "GIT_INDEX_FILE="+filepath.Join(stage, "index"))...)
	if c.objects != "" {
		g.Env = append(g.Env, "GIT_OBJECT_DIRECTORY="+c.objects)
	}
	g.Settings = append(g.Settings, "core.safecrlf=false")
	if c.objects != "" { // the commit goes into the person's repository, and git does not sync loose objects by itself
		g.Settings = append(g.Settings, "core.fsync=loose-object")
	}
	if err := storeAgentCommits(ctx, g, blobs, intent.GetConversation(), commit); err != nil {
		return "", err
	}
	start, parents := commit.GetParent(), []string{"-p", cmp.Or(commit.GetAgentTip(), commit.GetParent())}
	if commit.GetMerged() != "" {
		start, parents = c.Head, append(parents, "-p", commit.GetMerged())
	}
	_, err = g.Run(ctx, "read-tree", start)
	if err == nil && deleted != "" {
		_, err = g.Feed(ctx, deleted, "update-index", "--force-remove", "-z", "--stdin")
	}
	if err == nil && written != "" {
		err = gitcmd.RefuseFiltered(ctx, g, strings.Split(strings.TrimSuffix(written, "\x00"), "\x00"))
		if err == nil {
			_, err = g.Feed(ctx, written, "update-index", "--add", "-z", "--stdin")
		}
	}
	if err != nil {
		return "", err
	}
	tree, err := g.Run(ctx, "write-tree")
	if err != nil || tree == c.tree && commit.GetParent() == c.Commit {
		return "", err
	}
	if err := c.refuseMarkers(ctx, g, tree); err != nil {
		return "", err
	}
	if tip := commit.GetAgentTip(); tip != "" {
		if committed, err := g.Run(ctx, "rev-parse", tip+"^{tree}"); err != nil || committed == tree {
			return tip, err
		}
	}
	return g.Feed(ctx, commit.GetMessage(), slices.Concat([]string{"commit-tree"}, parents, []string{tree})...)
}

// stage lays the written files out in a new folder, and lists them and the deleted ones as git reads them with -z.
func (c *Checkout) stage(ctx context.Context, blobs patch.Blobs, intent *pb.Intent, dir string) (written, deleted string, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", "", err
	}
	defer root.Close()
	var writes, deletions strings.Builder
	for _, write := range intent.GetWrites() {
		change := write.GetChange()
		name := path.Join(c.below, change.GetPath())
		file, err := patch.Load(ctx, blobs, intent.GetConversation(), change.GetHash(), patch.FileMode(change.GetMode(), fs.FileMode(write.GetMode()).Perm()))
		switch {
		case err != nil:
		case !file.Exists:
			deletions.WriteString(name + "\x00")
			continue
		case file.IsLink():
			err = errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.Symlink(string(file.Content), name))
		default:
			err = errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, file.Content, 0o600|file.Mode&0o100))
		}
		if err != nil {
			return "", "", err
		}
		writes.WriteString(name + "\x00")
	}
	return writes.String(), deletions.String(), nil
}

// storeAgentCommits adds the commits that an agent made itself, if a commit is to go on top of any.
func storeAgentCommits(ctx context.Context, g gitcmd.Git, blobs patch.Blobs, conversation string, commit *pb.Commit) error {
	if commit.GetGitState() == "" {
		return nil
	}
	state, err := patch.LoadGitState(ctx, blobs, conversation, commit.GetGitState())
	if err != nil {
		return err
	}
	return gitcmd.StorePack(ctx, g, state.GetPack())
}

func signature(commit *pb.Commit) (env []string) {
	author := commit.GetAuthor()
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		env = append(env, role+"NAME="+cmp.Or(author.GetName(), "errand"), role+"EMAIL="+cmp.Or(author.GetEmail(), "errand@localhost"),
			fmt.Sprintf("%sDATE=@%d +0000", role, commit.GetTime().GetSeconds()))
	}
	return env
}
