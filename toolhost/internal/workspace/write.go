package workspace

import (
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/patch"

	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// NewFileMode is that of a file that an agent creates, before the umask narrows it.
const NewFileMode = patch.NewFileMode

// ErrThroughLink means that a folder above a path has become a link, which would send a change to a file that nobody approved.
var ErrThroughLink = errors.New("the path now leads through a link")

// ReadNoFollow returns what is at a path itself: a link is a file, and a folder is none.
func (w *Workspace) ReadNoFollow(name string) (File, error) {
	if err := w.direct(name); err != nil {
		return File{}, err
	}
	return View{Workspace: w}.Entry(name)
}

// Write replaces or creates the file or link at a path atomically. It is durable after SyncFolders.
// With keepMode an existing file keeps its mode. For a new one the umask narrows only
// NewFileMode, since any other was chosen or is that of a file being put back.
// The caller keeps two writes of one path from overlapping.
func (w *Workspace) Write(name string, file File, keepMode bool) error {
	if stored := w.storedName(name); stored != name {
		return fmt.Errorf("write %s: this file system takes it for %s, which exists", name, stored)
	}
	old, err := w.target(name)
	if err == nil && old == nil {
		err = w.root.MkdirAll(path.Dir(name), 0o777)
	}
	if err == nil {
		if keepMode && old != nil && old.Mode().IsRegular() {
			file.Mode = old.Mode()
		}
		err = w.replace(name, file, old)
	}
	if err != nil {
		return fmt.Errorf("write %w", describe(name, err))
	}
	return nil
}

// Remove deletes the file or link at a path. An absent one is not an error.
func (w *Workspace) Remove(name string) error {
	old, err := w.target(name)
	if err == nil && old != nil && w.storedName(name) == name {
		err = w.root.Remove(name)
	}
	if err != nil {
		return fmt.Errorf("remove %w", describe(name, err))
	}
	return nil
}

// SyncFolders makes the writes and removals of these paths durable, with one sync for each folder.
func (w *Workspace) SyncFolders(names []string) error {
	synced := map[string]bool{}
	for _, name := range names {
		for dir := path.Dir(name); !synced[dir]; dir = path.Dir(dir) {
			synced[dir] = true
			if err := w.syncFolder(dir); err != nil && !absent(err) && !errors.Is(w.direct(dir+"/x"), ErrThroughLink) {
				return describe(dir, err)
			}
		}
	}
	return nil
}

// RemoveTempFile removes what a crash may have left of a Write that will not be repeated.
func (w *Workspace) RemoveTempFile(name string) { _ = w.root.Remove(temporary(name)) }

// RemoveEmptyParents removes the folders above a path that hold nothing, as git does.
// It keeps one that somebody has closed to others, which an undo could not bring back as it was.
func (w *Workspace) RemoveEmptyParents(name string) {
	top, err := w.root.Stat(".")
	if err != nil || w.direct(name) != nil {
		return
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		info, err := w.root.Lstat(dir)
		if !absent(err) && (err != nil || !info.IsDir() || top.Mode()&0o055&^info.Mode() != 0 || w.root.Remove(dir) != nil) {
			return
		}
	}
}

// Caution says what is special about replacing or deleting a file, or is empty.
func (w *Workspace) Caution(name string) string {
	info, err := w.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	if info.Mode()&0o200 == 0 {
		return "the file is read-only"
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink > 1 {
		return "the file has other hard links, which would keep the old content"
	}
	return ""
}

func (w *Workspace) direct(name string) error {
	dir := path.Dir(name)
	actual, err := follow(w.dir, dir, linkTarget)
	if err == nil && actual != filepath.Join(w.dir, dir) {
		return ErrThroughLink
	}
	return err
}

// target returns the file or link at name, or nil. A folder with no file in it makes way.
func (w *Workspace) target(name string) (fs.FileInfo, error) {
	if err := w.direct(name); err != nil {
		return nil, err
	}
	info, err := w.root.Lstat(name)
	switch {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, w.removeEmptyTree(name)
	case info.Mode().Type()&^fs.ModeSymlink != 0:
		return nil, errors.New("not a regular file")
	}
	return info, nil
}

func (w *Workspace) removeEmptyTree(top string) error {
	var folders []string
	err := fs.WalkDir(w.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			return errors.New("a folder that still holds files is in the way")
		}
		folders = append(folders, name)
		return err
	})
	for _, folder := range slices.Backward(folders) {
		if err == nil {
			err = w.root.Remove(folder)
		}
	}
	return err
}

// temporary is the same for every write of a path, so that a repeat clears what a crash left.
func temporary(name string) string {
	sum := sha256.Sum256([]byte(path.Base(name)))
	return path.Join(path.Dir(name), fmt.Sprintf(".errand-%x.tmp", sum[:8]))
}

func (w *Workspace) replace(name string, next File, old fs.FileInfo) error {
	draft := temporary(name)
	err := w.create(draft, next, old)
	if errors.Is(err, fs.ErrExist) {
		w.RemoveTempFile(name)
		err = w.create(draft, next, old)
	}
	if err == nil {
		err = w.root.Rename(draft, name)
	}
	if err != nil {
		w.RemoveTempFile(name)
	}
	return err
}

func (w *Workspace) create(name string, next File, old fs.FileInfo) error {
	if next.IsLink() {
		return w.root.Symlink(string(next.Content), name)
	}
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, next.Mode.Perm())
	if err != nil {
		return err
	}
	return errors.Join(fill(file, next, old), file.Close())
}

func fill(file *os.File, next File, old fs.FileInfo) error {
	if _, err := file.Write(next.Content); err != nil {
		return err
	}
	replaces := old != nil && old.Mode().IsRegular()
	if replaces {
		// Only root may keep another's ownership, and root in a container is where it matters.
		if stat, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = file.Chown(int(stat.Uid), int(stat.Gid))
		}
	}
	if replaces || next.Mode != NewFileMode {
		if err := file.Chmod(next.Mode); err != nil {
			return err
		}
	}
	return file.Sync()
}

func (w *Workspace) syncFolder(dir string) error {
	folder, err := w.openFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
