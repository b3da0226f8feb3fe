// Package gitview gives commands a repository to read: the real objects, with copies of the
// refs and the index, and a configuration with nothing secret in it. Hooks and reflogs are left out.
package gitview

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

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
	// Tracked are the workspace's tracked paths, sorted.
	Tracked []string
	// Hidden says why commands do not see it, or is empty.
	Hidden string
	// Objects are the folders of its objects, its own first.
	Objects []string

	// prefix is the workspace's path from Top. The paths of entries and filtered are from Top too.
	prefix   string
	entries  map[string]IndexEntry
	filtered []string
	show     *bool
	files    map[string][]byte
	indexed  time.Time
	watched  map[string]layer.Stamp
	deny     []workspace.Denial
	readAt   time.Time
}

// Reader reads one workspace's repository again when it has changed. It is safe for concurrent use.
type Reader struct {
	mu      sync.Mutex
	latest  *Repository
	history history
}

// Read returns the workspace's repository. Outside one, its Top is empty.
// Show is the user's setting: always, never, or nil for unless it gives away a denied file.
func (r *Reader) Read(ctx context.Context, w *workspace.Workspace, show *bool) (*Repository, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	top := workspace.RepositoryTop(w.Dir())
	if top == "" {
		return new(Repository), nil
	}
	if known := r.latest; known != nil && known.Top == top && known.show == show && slices.Equal(known.deny, w.DenyList()) && known.current() {
		return known, nil
	}
	repo := &Repository{Top: top, prefix: w.RepositoryPrefix(), show: show, files: map[string][]byte{}, watched: map[string]layer.Stamp{}, deny: w.DenyList(), readAt: time.Now()}
	if err := r.fill(ctx, repo, w); err != nil {
		repo.Hidden = err.Error()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.latest = repo
	return repo, nil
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
func (r *Reader) fill(ctx context.Context, repo *Repository, w *workspace.Workspace) error {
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
		if inside {
			repo.Tracked = append(repo.Tracked, path)
		}
		if !inside || w.Denies(path) || strings.Contains(strings.ToLower(path), ".env") && w.Refusal(path) != "" {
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
		if err := r.history.check(ctx, repo, w, refs); err != nil {
			return err
		}
	}
	repo.files["packed-refs"] = []byte(refs)
	settings, err := repo.git(ctx, "config", "-z", "--list")
	if err = errors.Join(err, repo.copyState(ctx, own, common)); err != nil {
		return err
	}
	repo.copyConfig(settings)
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
	repo.files["HEAD"] = []byte(head)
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

// Write makes a new git folder, which finds the repository's objects in these folders.
func (repo *Repository) Write(dir string, objects []string) error {
	var err error
	for _, folder := range []string{"", "refs", "info", "objects", "objects/info"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(dir, folder), 0o755))
	}
	for name, content := range repo.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	if repo.files["index"] != nil { // git trusts only the entries that are older than the index
		err = errors.Join(err, os.Chtimes(dir+"/index", repo.indexed, repo.indexed))
	}
	return errors.Join(err, os.WriteFile(dir+"/objects/info/alternates", []byte(strings.Join(objects, "\n")+"\n"), 0o644))
}

// Changed reports whether a command made a commit, a branch or a stash in a folder of Write's.
func Changed(dir string) bool {
	return layer.StampOf(dir+"/logs") != layer.Stamp{}
}

// Stashed reports whether a command left a stash in a folder of Write's. Its log goes with its last entry, and is never packed.
func Stashed(dir string) bool {
	return layer.StampOf(dir+"/logs/refs/stash") != layer.Stamp{}
}
