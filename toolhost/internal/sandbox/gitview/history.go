package gitview

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// history remembers whether any commit holds a path on the deny list, since finding out reads them all.
type history struct {
	asked   string
	verdict error
}

func (h *history) check(ctx context.Context, repo *Repository, w *workspace.Workspace, refs string) error {
	if len(w.DenyList()) == 0 {
		return nil
	}
	if at := slices.IndexFunc(repo.Tracked, w.Denies); at >= 0 {
		return givesAway(repo.Tracked[at])
	}
	others, _ := repo.git(ctx, "rev-parse", "HEAD", "--glob=refs/stash*") // a new repository has neither
	if asked := fmt.Sprint(w.DenyList(), refs, others); asked != h.asked {
		h.verdict = search(ctx, repo, w)
		h.asked = ""
		if ctx.Err() == nil {
			h.asked = asked
		}
	}
	return h.verdict
}

func search(ctx context.Context, repo *Repository, w *workspace.Workspace) error {
	names, err := repo.git(ctx, "log", "--all", "--reflog", "--root", "--format=", "--name-only", "-z", "--no-renames", "--no-relative",
		"--diff-merges=combined", "--no-show-signature", "--no-ext-diff")
	if err != nil {
		return fmt.Errorf("its history may hold a path on the deny list, and %w. The user can show it anyway, with git = true under [shell]", err)
	}
	seen := map[string]bool{}
	for name := range strings.SplitSeq(names, "\x00") {
		name = strings.TrimPrefix(name, "\n")
		if name == "" || seen[name] {
			continue
		}
		seen[name] = true
		if path, _ := filepath.Rel(w.Dir(), repo.Top+"/"+name); w.Denies(path) {
			return givesAway(name)
		}
	}
	return nil
}
