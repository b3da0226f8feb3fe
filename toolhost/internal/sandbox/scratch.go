package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
)

// scratch is the temporary folder of one session: its layer of the workspace, its home and its /tmp.
type scratch struct {
	dir    string
	source string // the real workspace
	lock   *os.File
	layer  *layer.Layer
}

func (s *scratch) home() string       { return filepath.Join(s.dir, "home") }
func (s *scratch) tmp() string        { return filepath.Join(s.dir, "tmp") }
func (s *scratch) shm() string        { return filepath.Join(s.dir, "shm") }
func (s *scratch) git() string        { return filepath.Join(s.dir, "git") }
func (s *scratch) gitPointer() string { return filepath.Join(s.dir, "git-pointer") }

// workDir is the folder that an overlay needs beside its upper layer.
func workDir(upper string) string { return upper + ".work" }

func newScratch(source string) (_ *scratch, err error) {
	s := &scratch{source: source}
	if s.dir, err = os.MkdirTemp("", layer.ScratchPrefix); err != nil {
		return nil, err
	}
	s.layer = &layer.Layer{Dir: filepath.Join(s.dir, "work")}
	s.lock, err = lock(s.dir)
	for _, dir := range []string{s.layer.Dir, workDir(s.layer.Dir), s.home(), s.tmp(), s.shm()} {
		err = errors.Join(err, os.Mkdir(dir, 0o755))
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

// linkShared stands in for the mounts where there is no sandbox.
func (s *scratch) linkShared() (err error) {
	for _, path := range s.layer.Shared {
		link := filepath.Join(s.layer.Dir, path)
		err = errors.Join(err, os.Remove(link), os.Symlink(filepath.Join(s.source, path), link))
	}
	return err
}

func (s *scratch) remove() {
	layer.RemoveTree(s.dir)
	_ = s.lock.Close()
}

// lock marks a scratch folder as in use until the file is closed or the process dies.
func lock(dir string) (*os.File, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = folder.Close()
		return nil, err
	}
	return folder, nil
}

// removeAbandoned removes the scratch folders of this user's processes that were killed.
func removeAbandoned() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), layer.ScratchPrefix+"*"))
	for _, dir := range dirs {
		// A new one may not be locked yet.
		info, err := os.Lstat(dir)
		if err != nil || time.Since(info.ModTime()) < time.Minute || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		if held, err := lock(dir); err == nil {
			layer.RemoveTree(dir)
			_ = held.Close()
		}
	}
}
