package sandbox

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/tempdir"
)

// scratch is the temporary folder of one session: its layer of the workspace, its home and its /tmp.
type scratch struct {
	dir    string
	source string // the real workspace
	remove func()
	layer  *layer.Layer
}

func (s *scratch) home() string       { return filepath.Join(s.dir, "home") }
func (s *scratch) tmp() string        { return filepath.Join(s.dir, "tmp") }
func (s *scratch) shm() string        { return filepath.Join(s.dir, "shm") }
func (s *scratch) git() string        { return filepath.Join(s.dir, "git") }
func (s *scratch) gitPointer() string { return filepath.Join(s.dir, "git-pointer") }

// workDir is the folder that an overlay needs beside its upper layer.
func workDir(upper string) string { return upper + ".work" }

func newScratch(source string) (*scratch, error) {
	held, err := tempdir.Make(os.TempDir(), layer.ScratchPrefix)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: held.Path, source: source, remove: held.Remove}
	s.layer = &layer.Layer{Dir: filepath.Join(s.dir, "work")}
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
