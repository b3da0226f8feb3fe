package checkout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// Merged lays a commit out with another merged into it. Where they conflict, the files have git's markers.
func (r Remote) Merged(ctx context.Context, in Folder, commit, other string, withFiles bool) (*Checkout, error) {
	var start string
	var conflicts []string
	c, err := in.fill(ctx, withFiles, func(c *Checkout) (err error) {
		if err := c.create(ctx, commit); err != nil {
			return err
		}
		if err := r.fetchToMergeBase(ctx, c, commit, other); err != nil {
			return err
		}
		g := gitcmd.Sealed(c.top(), signature(new(pb.Commit))...)
		// It exits with 1 if there is a conflict, and has still written the tree.
		printed, err := g.Run(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", commit, other)
		lines := strings.FieldsFunc(printed, func(r rune) bool { return r == 0 })
		if len(lines) == 0 {
			return fmt.Errorf("merging needs git 2.38: %w", err)
		}
		conflicts = lines[1:]
		if start, err = g.Run(ctx, "commit-tree", "-m", "Merge, before its conflicts are resolved", "-p", commit, "-p", other, lines[0]); err != nil {
			return err
		}
		return c.writeGitFile("HEAD", start+"\n")
	})
	if err == nil {
		c.Commit, c.Merged, c.Conflicts = commit, other, conflicts
	}
	return c, err
}

func (r Remote) fetchToMergeBase(ctx context.Context, c *Checkout, commit, other string) (err error) {
	for _, depth := range []string{"--depth=100", "--depth=2147483647"} {
		if _, err := r.git(c.top()).Run(ctx, "fetch", "-q", depth, "--no-tags", "--no-recurse-submodules", "--", r.URL, commit, other); err != nil {
			return err
		}
		_, err = gitcmd.Sealed(c.top()).Run(ctx, "merge-base", commit, other)
		if err == nil {
			break
		}
	}
	return err
}

// Compare says whether merging a commit into another conflicts, and whether it would change nothing.
func (r Remote) Compare(ctx context.Context, in Folder, commit, base string) (conflict, empty bool, err error) {
	c, err := r.Merged(ctx, in, commit, base, false)
	if err != nil {
		return false, false, err
	}
	defer c.Remove()
	tree, err := gitcmd.Sealed(c.top()).Run(ctx, "rev-parse", base+"^{tree}")
	return len(c.Conflicts) > 0, len(c.Conflicts) == 0 && tree == c.tree, err
}

// refuseMarkers fails if a tree has a conflict marker in a file that conflicted.
func (c *Checkout) refuseMarkers(ctx context.Context, g gitcmd.Git, tree string) error {
	if len(c.Conflicts) == 0 {
		return nil
	}
	g.Env = append(slices.Clip(g.Env), "GIT_LITERAL_PATHSPECS=1")
	found, _ := g.Run(ctx, slices.Concat([]string{"grep", "-lE", "^(<<<<<<<|>>>>>>>) [0-9a-f]{40}", tree, "--"}, c.Conflicts)...) // it fails if it finds none
	if found != "" {
		return fmt.Errorf("%s still has conflict markers", strings.TrimPrefix(strings.Split(found, "\n")[0], tree+":"))
	}
	return ctx.Err()
}
