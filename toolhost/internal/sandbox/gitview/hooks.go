package gitview

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxHookBytes leaves out a hook that is a large program.
const maxHookBytes = 4 << 20

// HasCommitHooks reports whether the repository that dir is in has a hook that can refuse a commit.
func HasCommitHooks(ctx context.Context, dir string) bool {
	folder := hooksFolder(ctx, dir)
	return slices.ContainsFunc([]string{"pre-commit", "commit-msg"}, func(hook string) bool {
		_, err := exec.LookPath(filepath.Join(folder, hook))
		return folder != "" && err == nil
	})
}

func hooksFolder(ctx context.Context, dir string) string {
	// Not workspace.Git, which turns hooks off by naming another folder.
	ask := exec.CommandContext(ctx, "git", "rev-parse", "--path-format=absolute", "--git-path", "hooks")
	ask.Dir, ask.Env = dir, workspace.Git(ctx, dir).Env
	folder, _ := output(ask)
	return strings.TrimSuffix(folder, "\n")
}

// copyHooks gives commands the hooks of the repository whose top is source. A folder of hooks in the working tree stays
// where it is, since its scripts find their neighbours by path.
func (repo *Repository) copyHooks(ctx context.Context, source string) {
	folder := hooksFolder(ctx, source)
	repo.watched[folder] = layer.StampOf(folder)
	inTree, inside := workspace.Within(source, folder)
	inside = inside && inTree != ".git" && !strings.HasPrefix(inTree, ".git/")
	if inside {
		repo.files["config"] = fmt.Appendf(repo.files["config"], "[core]\nhooksPath = \"%s\"\n", quoteValue(inTree))
	}
	entries, _ := os.ReadDir(folder) // a repository need not have one
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() || info.Size() > maxHookBytes || strings.HasSuffix(name, ".sample") {
			continue
		}
		_, tracked := repo.entries[path.Join(inTree, entry.Name())]
		content, err := os.ReadFile(name)
		switch {
		case err != nil:
		case !inside && info.Mode()&0o111 != 0:
			repo.files["hooks/"+entry.Name()] = content
		case inside && !tracked:
			repo.HookFiles[filepath.Join(repo.Top, inTree, entry.Name())] = workspace.File{Content: content, Mode: info.Mode().Perm(), Exists: true}
		}
	}
	if inside && source == repo.Top && repo.Prefix == "" { // the workspace shows them anyway
		clear(repo.HookFiles)
	}
}
