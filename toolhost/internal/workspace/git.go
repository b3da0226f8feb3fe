package workspace

import (
	"cmp"
	"context"
	"io/fs"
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

// trackedSettings is the .env files in a repository's index, at one version of that.
type trackedSettings struct {
	index   string
	version fs.FileInfo
	paths   []string
}

// tracksSettings reports whether git tracks a .env file or one of its kin, which makes it project content.
func (w *Workspace) tracksSettings(name string) bool {
	top := RepositoryTop(filepath.Dir(w.absolute(name)))
	if top == "" {
		return false
	}
	var known trackedSettings
	if cached, ok := w.trackedSettings.Load(top); ok {
		known = cached.(trackedSettings)
	} else {
		known.index = strings.TrimSuffix(git(context.Background(), top, "rev-parse", "--path-format=absolute", "--git-path", "index"), "\n")
	}
	now, err := os.Stat(known.index)
	if err != nil {
		known.paths = nil
	} else if known.version == nil || !os.SameFile(now, known.version) || !now.ModTime().Equal(known.version.ModTime()) {
		known.version, known.paths = now, strings.Split(git(context.Background(), top, "ls-files", "-z", "--cached", "--", ":(icase)*.env*"), "\x00")
	}
	w.trackedSettings.Store(top, known)
	path, _ := Within(top, w.absolute(name))
	return slices.Contains(known.paths, path)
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
