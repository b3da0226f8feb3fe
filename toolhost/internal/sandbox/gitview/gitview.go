// Package gitview gives commands a repository of their own: the real objects, read-only, with copies of the
// refs, the index and the hooks, and a configuration with nothing secret in it.
package gitview

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// keepFor bounds how long a change that moves none of the watched files, such as a new nested branch, goes unseen.
const keepFor = time.Minute

// Repository is what a repository held at one moment.
type Repository struct {
	// Top is its top folder, which may lie above the workspace.
	Top string
	// Prefix is the workspace's path from Top, if Top lies above it.
	Prefix string
	// Path is that of its entry in a draft: ".git", or the same in a submodule's folder.
	Path string
	// Tracked are the workspace's tracked paths, and Outside the other tracked files that are not closed, from Top. Both are sorted.
	Tracked, Outside []string
	Branches         map[string]string
	Head             Head
	// Version changes with its refs, its index or its settings.
	Version string
	// HookFiles are untracked hooks that the working tree needs, by absolute path.
	HookFiles map[string]workspace.File
	// Hidden says why commands do not see it, or is empty.
	Hidden string
	// Objects are the folders of its objects, its own first.
	Objects []string

	// The paths of entries and filtered are from Top.
	otherRefs []byte
	// submodules are the top folders of those in the workspace.
	submodules []string
	entries    map[string]IndexEntry
	filtered   []string
	show       *bool
	files      map[string][]byte
	indexed    time.Time
	watched    map[string]layer.Stamp
	deny       []workspace.Denial
	readAt     time.Time
}

// Reader reads one workspace's repository again when it has changed. It is safe for concurrent use.
type Reader struct {
	mu sync.Mutex
	// These are by top folder.
	latest  map[string]*Repository
	history map[string]*history
}

// Options say how repositories are shown.
type Options struct {
	// Show is the user's setting: always, never, or nil for unless it gives away a denied file.
	Show *bool
	// Branch, for a checkout, is shown as checked out.
	Branch string
	// HooksFrom, for a checkout of the person's folder, is that folder.
	HooksFrom string
}

// Read returns the workspace's repository, whose Top is empty if there is none, and then its submodules.
func (r *Reader) Read(ctx context.Context, w *workspace.Workspace, options Options) ([]*Repository, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	top := workspace.RepositoryTop(w.Dir())
	if top == "" {
		return []*Repository{{}}, nil
	}
	all := []*Repository{r.read(ctx, w, top, options)}
	for i := 0; i < len(all); i++ {
		for _, dir := range all[i].submodules {
			if resolved, _ := filepath.EvalSymlinks(dir); resolved == dir && workspace.RepositoryTop(dir) == dir {
				all = append(all, r.read(ctx, w, dir, options))
			}
		}
	}
	return all, ctx.Err()
}

func (r *Reader) read(ctx context.Context, w *workspace.Workspace, top string, options Options) *Repository {
	if known := r.latest[top]; known != nil && known.show == options.Show && slices.Equal(known.deny, w.DenyList()) && known.current() {
		return known
	}
	if r.latest == nil {
		r.latest, r.history = map[string]*Repository{}, map[string]*history{}
	}
	r.history[top] = cmp.Or(r.history[top], new(history))
	repo := &Repository{
		Top: top, Path: ".git", HookFiles: map[string]workspace.File{},
		show: options.Show, files: map[string][]byte{}, watched: map[string]layer.Stamp{}, deny: w.DenyList(), readAt: time.Now(),
	}
	if dir, inside := workspace.Within(w.Dir(), top); inside {
		repo.Path = path.Join(dir, ".git")
	} else {
		repo.Prefix = w.RepositoryPrefix()
	}
	if err := r.fill(ctx, repo, w, options); err != nil {
		repo.Hidden = err.Error()
	}
	if ctx.Err() == nil {
		r.latest[top] = repo
	}
	return repo
}

func (repo *Repository) current() bool {
	for name, stamp := range repo.watched {
		if layer.StampOf(name) != stamp {
			return false
		}
	}
	return time.Since(repo.readAt) < keepFor
}

// fill returns why the repository is hidden, if it is.
func (r *Reader) fill(ctx context.Context, repo *Repository, w *workspace.Workspace, options Options) error {
	ctx, cancel := context.WithTimeout(ctx, workspace.GitTimeout)
	defer cancel()
	places, err := repo.git(ctx, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		return err
	}
	own, common, _ := strings.Cut(strings.TrimSuffix(places, "\n"), "\n")
	for _, name := range []string{own, own + "/index", own + "/logs/HEAD", common, common + "/refs/heads", common + "/refs/tags", common + "/reftable"} {
		repo.watched[name] = layer.StampOf(name)
	}
	if repo.entries, err = repo.listIndex(ctx, ""); err != nil {
		return err
	}
	tracked := slices.Sorted(maps.Keys(repo.entries))
	var unseen []string
	for _, name := range tracked {
		path, inside := workspace.Within(w.Dir(), repo.Top+"/"+name)
		submodule := repo.entries[name].Mode == SubmoduleMode
		switch {
		case inside:
			repo.Tracked = append(repo.Tracked, path)
			if submodule && w.Refusal(path) == "" {
				repo.submodules = append(repo.submodules, repo.Top+"/"+name)
			}
		case submodule || w.Denies(strings.Repeat("../", strings.Count(repo.Prefix, "/")+1)+name):
			unseen = append(unseen, name)
		default:
			repo.Outside = append(repo.Outside, name)
		}
		if inside && (w.Denies(path) || strings.Contains(strings.ToLower(path), ".env") && w.Refusal(path) != "") {
			unseen = append(unseen, name)
		}
	}
	refs, err := repo.git(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
	if err != nil {
		return err
	}
	switch {
	case repo.show != nil && !*repo.show:
		return errors.New("the user has set git = false under [shell]")
	case repo.show != nil:
	default:
		if err := r.history[repo.Top].check(ctx, repo, w, refs); err != nil {
			return err
		}
	}
	repo.Branches, repo.otherRefs = splitRefs(refs)
	for branch := range repo.Branches {
		if dir := filepath.Dir(common + "/refs/heads/" + branch); strings.Contains(branch, "/") {
			repo.watched[dir] = layer.StampOf(dir)
		}
	}
	settings, err := repo.git(ctx, "config", "-z", "--list")
	if err = errors.Join(err, repo.copyState(ctx, own, common)); err != nil {
		return err
	}
	repo.copyConfig(settings)
	if options.Branch != "" && repo.Path == ".git" {
		repo.Head.Branch, repo.Branches[options.Branch] = options.Branch, repo.Head.Commit
	}
	if top := workspace.RepositoryTop(cmp.Or(options.HooksFrom, "/")); options.HooksFrom != "" && repo.Path == ".git" {
		own, _ := output(workspace.Git(ctx, top, "config", "-z", "--get-regexp", `^user\.`)) // there may be none
		repo.copyConfig(settings + own)
		repo.copyHooks(ctx, top)
	} else if options.Branch == "" { // a clone has no hooks, and the toolhost's own are not the project's
		repo.copyHooks(ctx, repo.Top)
	}
	repo.Version = ids.Digest(fmt.Sprint(repo.Top, refs, repo.Head, repo.entries, repo.files, unseen))
	if repo.filtered, err = repo.findFiltered(ctx, tracked, settings); err != nil {
		return err
	}
	return repo.copyIndex(ctx, own, append(unseen, repo.filtered...))
}

func givesAway(name string) error {
	return fmt.Errorf("it would give away the closed file %.200q. The user can show it anyway, with git = true under [shell]", name)
}

func (repo *Repository) git(ctx context.Context, args ...string) (string, error) {
	return output(workspace.Git(ctx, repo.Top, args...))
}

func output(cmd *exec.Cmd) (string, error) {
	printed, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(failed.Stderr) > 0 {
		reason, _, _ := bytes.Cut(failed.Stderr, []byte("\n"))
		err = fmt.Errorf("%.300q", reason)
	}
	if err != nil {
		return "", fmt.Errorf("it cannot be read: %w", err)
	}
	return string(printed), nil
}

func (repo *Repository) copyState(ctx context.Context, own, common string) error {
	head, err := repo.git(ctx, "symbolic-ref", "-q", "HEAD")
	head = "ref: " + head
	if err != nil {
		head, err = repo.git(ctx, "rev-parse", "HEAD")
	}
	repo.Head = parseHead(head, repo.Branches)
	shared, _ := filepath.Glob(own + "/sharedindex.*")
	for dir, names := range map[string][]string{own: {"MERGE_HEAD", "info/sparse-checkout"}, common: {"shallow", "info/exclude", "info/attributes"}, "": shared} {
		for _, name := range names {
			if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
				repo.files[strings.TrimPrefix(name, own+"/")] = content
			}
		}
	}
	repo.Objects = []string{common + "/objects"}
	alternates, _ := os.ReadFile(common + "/objects/info/alternates")
	for dir := range strings.Lines(string(alternates)) {
		dir = strings.TrimSpace(dir)
		if filepath.IsAbs(dir) && filepath.Base(dir) == "objects" {
			repo.Objects = append(repo.Objects, dir)
		}
	}
	return err
}

// copyIndex marks the tracked files that git is to leave alone: those that commands do not see, and those that have a filter.
func (repo *Repository) copyIndex(ctx context.Context, own string, unseen []string) error {
	info, err := os.Stat(own + "/index")
	if err != nil {
		return nil // nothing was ever added
	}
	repo.indexed = info.ModTime()
	repo.files["index"], err = os.ReadFile(own + "/index")
	if err != nil || len(unseen) == 0 {
		return err
	}
	held, err := tempdir.Make(os.TempDir(), layer.ScratchPrefix)
	if err != nil {
		return err
	}
	defer held.Remove()
	dir := held.Path
	if err := errors.Join(os.WriteFile(dir+"/index", repo.files["index"], 0o600), os.Chtimes(dir+"/index", repo.indexed, repo.indexed)); err != nil {
		return err
	}
	mark := workspace.Git(ctx, repo.Top, "update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
	mark.Env, mark.Stdin = append(mark.Env, "GIT_INDEX_FILE="+dir+"/index"), strings.NewReader(strings.Join(slices.Compact(unseen), "\x00"))
	if mark.Run() == nil { // it refuses in the middle of a merge, and those files then show as deleted
		repo.files["index"], err = os.ReadFile(dir + "/index")
	}
	return err
}
