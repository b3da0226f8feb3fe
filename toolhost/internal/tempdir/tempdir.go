// Package tempdir makes temporary folders that the next process removes if this one is killed.
package tempdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Dir is a folder that is in use until it is removed or the process dies.
type Dir struct {
	Path string
	lock *os.File
}

// Make returns a new folder in parent.
func Make(parent, prefix string) (Dir, error) {
	for {
		path, err := os.MkdirTemp(parent, prefix)
		if err != nil {
			return Dir{}, err
		}
		// Another process may sweep it away before it is locked.
		if dir, err := Hold(path); !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return dir, err
		}
	}
}

// Hold takes an existing folder into use. It fails at once if another has it.
func Hold(path string) (Dir, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return Dir{}, err
	}
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		return Dir{}, errors.Join(err, folder.Close())
	}
	return Dir{path, folder}, nil
}

// Remove removes the folder with all that is in it.
func (d Dir) Remove() {
	RemoveTree(d.Path)
	d.Release()
}

// Release leaves the folder as it is, for another to hold.
func (d Dir) Release() { _ = d.lock.Close() }

// Sweep removes the folders that this user's killed processes have left.
func Sweep(parent, prefix string) {
	entries, _ := os.ReadDir(parent) // without it there is nothing to sweep
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		if dir, err := Hold(filepath.Join(parent, entry.Name())); err == nil {
			dir.Remove()
		}
	}
}

// RemoveTree also removes folders that a command made read-only, as Go does in its module cache.
func RemoveTree(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
