package workspace

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// GitTimeout ends a git that hangs, as on a configuration that includes a FIFO.
const GitTimeout = 20 * time.Second

// gitSettings is what a repository's configuration says about ignoring.
type gitSettings struct {
	excludeFiles []string // global, then info/exclude
	ignoreCase   bool
}

// gitSettings asks git once for each repository. Without git, its defaults hold.
func (w *Workspace) gitSettings(ctx context.Context, top string) gitSettings {
	if known, ok := w.settings.Load(top); ok {
		return known.(gitSettings)
	}
	ask := func(args ...string) string { return strings.TrimSuffix(git(ctx, top, args...), "\n") }
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config"))
	settings := gitSettings{
		excludeFiles: []string{
			cmp.Or(ask("config", "--path", "--get", "core.excludesFile"), filepath.Join(configHome, "git", "ignore")),
			cmp.Or(ask("rev-parse", "--git-path", "info/exclude"), ".git/info/exclude"),
		},
		ignoreCase: ask("config", "--bool", "--get", "core.ignoreCase") == "true",
	}
	for i, name := range settings.excludeFiles {
		if !filepath.IsAbs(name) {
			settings.excludeFiles[i] = filepath.Join(top, name)
		}
	}
	if ctx.Err() == nil {
		w.settings.Store(top, settings)
	}
	return settings
}

// Tracked returns the paths in a repository's index, in byte order.
func Tracked(ctx context.Context, top string) []string {
	return strings.FieldsFunc(git(ctx, top, "ls-files", "-z", "--cached"), func(r rune) bool { return r == 0 })
}

// git returns the output of a command, or nothing if it fails.
func git(ctx context.Context, dir string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, GitTimeout)
	defer cancel()
	output, err := Git(ctx, dir, args...).Output()
	if err != nil {
		return ""
	}
	return string(output)
}

// Git returns a command that reads a repository. Its configuration could make such a command run a
// program through a file system monitor, a hook or a partial clone's fetch. All are turned off.
func Git(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}, args...)...)
	cmd.Dir = dir
	// Inside a hook, GIT_DIR and its like name another repository.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG_")
	}), "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0")
	return cmd
}
