// Package workspace gives confined access to one folder: which paths tools may
// reach, reads, atomic writes, and a walk that follows .gitignore.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/secret"
)

// MaxFileBytes is the size of the largest file that can be read or drafted.
const MaxFileBytes = 16 << 20

// Workspace is one folder. It is safe for concurrent use.
type Workspace struct {
	root *os.Root
	dir  string
	// opened identifies the folder that root is.
	opened fs.FileInfo
	closed []string // folded paths, relative to dir
	// own are errand's own files and folders, wherever they are.
	own  []string
	deny []Denial
	// opens are the paths that a person has opened although they may hold secrets.
	opens []string
	// only, if set, says which entries tools may reach at all.
	only func(name string, folder bool) bool
	// settings maps a repository's top folder to its gitSettings, which take processes to find.
	settings *sync.Map
	// trackedSettings maps a repository's top folder to its latest trackedSettings.
	trackedSettings *sync.Map
	secrets         func() *secret.Masker
	// ignoresCase reports whether the file system takes Foo and foo for one name.
	ignoresCase func() bool
}

// Open opens dir. Tools never reach the closed files and folders, even where they lie inside it.
func Open(dir string, closed ...string) (*Workspace, error) {
	dir, err := RealPath(dir)
	if err != nil {
		return nil, fmt.Errorf("open workspace: %w", err)
	}
	w := &Workspace{dir: dir, settings: new(sync.Map), trackedSettings: new(sync.Map)}
	w.ignoresCase = sync.OnceValue(w.probeCase)
	for _, name := range closed {
		if name == "" {
			continue
		}
		target, err := RealPath(name)
		if err != nil {
			return nil, fmt.Errorf("locate %s: %w", name, err)
		}
		w.own = append(w.own, target)
		if path, inside := Within(fold(dir), fold(target)); inside {
			w.closed = append(w.closed, path)
		}
	}
	if w.root, err = os.OpenRoot(dir); err != nil {
		return nil, fmt.Errorf("open workspace: %w", err)
	}
	if w.opened, err = w.root.Stat("."); err != nil {
		return nil, errors.Join(fmt.Errorf("open workspace: %w", err), w.root.Close())
	}
	return w, nil
}

// MovedError is the path of a workspace that is no longer there.
type MovedError string

func (dir MovedError) Error() string {
	return "the workspace " + string(dir) + " has been moved, replaced or removed. Put it back, or start a new task where it is now"
}

// InPlace fails with a MovedError unless the workspace's path still leads to the folder that was opened.
// Files are read and written through that folder, but commands and git go by the path.
func (w *Workspace) InPlace() error {
	if now, err := os.Stat(w.dir); err != nil || !os.SameFile(now, w.opened) {
		return MovedError(w.dir)
	}
	return nil
}

// Beside opens another folder under the same deny list, less the globs that are relative to a folder above.
func (w *Workspace) Beside(dir string) (*Workspace, error) {
	below := slices.DeleteFunc(slices.Clone(w.own), func(own string) bool {
		_, inside := Within(own, dir)
		return inside // the caller has chosen a folder in there
	})
	other, err := Open(dir, below...)
	if err == nil {
		other.secrets = w.secrets
		other.deny = slices.DeleteFunc(slices.Clone(w.deny), func(denial Denial) bool { return denial.below != "." })
	}
	return other, err
}

// MayGrant is false for an absolute path that no person can open: errand's own files, git's, and the kernel's, which show this process's variables.
func (w *Workspace) MayGrant(target string) bool {
	return !strings.Contains(fold(target)+"/", "/.git/") && !slices.ContainsFunc(append([]string{"/proc", "/sys", "/dev"}, w.own...), func(dir string) bool {
		_, inside := Within(fold(dir), fold(target))
		return inside
	})
}

// Around opens the top folder of the workspace's repository. Tools reach only its tracked files, less those that are denied here.
func (w *Workspace) Around(top string) (*Workspace, error) {
	around, err := Open(top)
	if err != nil {
		return nil, err
	}
	tracked := sync.OnceValue(func() []string { return Tracked(context.Background(), top) })
	around.secrets, around.only = w.secrets, func(name string, _ bool) bool {
		_, isFile := slices.BinarySearch(tracked(), name)
		at, _ := slices.BinarySearch(tracked(), name+"/")
		fromHere, _ := filepath.Rel(w.dir, around.absolute(name))
		return (isFile || at < len(tracked()) && strings.HasPrefix(tracked()[at], name+"/")) && !w.Denies(fromHere)
	}
	return around, nil
}

// Masking returns a copy whose secrets are those that a function gives.
func (w *Workspace) Masking(secrets func() *secret.Masker) *Workspace {
	masking := *w
	masking.secrets = secrets
	return &masking
}

// Secrets returns what masks the workspace's secrets in text that is read from it.
func (w *Workspace) Secrets() *secret.Masker {
	if w.secrets == nil {
		return nil
	}
	return w.secrets()
}

// RepositoryPrefix returns the workspace's folder within its repository. It is empty at the root, and outside one.
func (w *Workspace) RepositoryPrefix() string {
	if top := RepositoryTop(w.dir); top != "" && top != w.dir {
		prefix, _ := Within(top, w.dir)
		return strings.ToValidUTF8(prefix, "\uFFFD")
	}
	return ""
}

// Dir returns the folder's absolute path, with links resolved.
func (w *Workspace) Dir() string { return w.dir }

// Close releases the folder, for the copies made by Denying too.
func (w *Workspace) Close() error { return w.root.Close() }

// FS returns the files on disk under the rules of Resolve, so that a link
// named AGENTS.md cannot put a secret into a prompt.
func (w *Workspace) FS() fs.FS { return guardedFS{w} }

type guardedFS struct{ w *Workspace }

func (g guardedFS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	path, err := g.w.Resolve(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	file, err := g.w.root.OpenFile(path, readFlags, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New("not a regular file")}
	}
	return file, nil
}

func (w *Workspace) absolute(path string) string { return filepath.Join(w.dir, path) }
