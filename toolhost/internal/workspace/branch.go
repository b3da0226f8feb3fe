package workspace

import (
	"os"
	"path/filepath"
	"strings"
)

// Branch names the branch that is checked out, if the workspace is in a git repository and one is.
// It reads HEAD directly: every task calls it, and starting git would take longer than the rest of a task's start.
func (w *Workspace) Branch() (name string, inRepository bool) {
	for dir := w.dir; ; dir = filepath.Dir(dir) {
		gitDir := filepath.Join(dir, ".git")
		if pointer, err := os.ReadFile(gitDir); err == nil { // a linked worktree or a submodule
			gitDir = strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:"))
			if !filepath.IsAbs(gitDir) {
				gitDir = filepath.Join(dir, gitDir)
			}
		}
		if head, err := os.ReadFile(filepath.Join(gitDir, "HEAD")); err == nil {
			if branch, onBranch := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/"); onBranch {
				return strings.ToValidUTF8(branch, "\uFFFD"), true
			}
			return "", true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}
