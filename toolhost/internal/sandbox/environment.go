package sandbox

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/sandbox/namespace"
	"github.com/errand/errand/toolhost/internal/tempdir"
)

// environment is the folder with all that a session's commands leave outside the draft.
type environment struct {
	dir string
	// release unlocks it, and removes it unless it is one that lasts.
	release func()
}

func (e *environment) path(parts ...string) string {
	return filepath.Join(append([]string{e.dir}, parts...)...)
}

// The parts of an environment. Each of the first four is an overlay's upper layer, or else a copy.
func (e *environment) home() string { return e.path("home") }
func (e *environment) tmp() string  { return e.path("tmp") }

// surroundings holds the rest of the repository, if the workspace is a subfolder.
func (e *environment) surroundings() string   { return e.path("surroundings") }
func (e *environment) cache(id string) string { return e.path("cache-" + id) }
func (e *environment) shm() string            { return e.path("shm") }

// inherited has the ignored files of the session that this one started from.
func (e *environment) inherited() string { return e.path("inherited") }

// record is what an environment remembers while no session has it open. No command can reach it.
type record struct {
	// Copy is set if it holds a copy of the workspace, and no overlay's layer.
	Copy                    bool
	Workspace, Surroundings layer.Saved
	// Git has each repository's folder, by the path of its entry in a draft.
	Git map[string]*gitFolder
	// Ready is set once a check's setup has succeeded in it.
	Ready bool
}

const recordName = "record"

// load reports false if there is no record, or it cannot be read.
func (e *environment) load() (saved record, found bool) {
	content, err := os.ReadFile(e.path(recordName))
	if err != nil || gob.NewDecoder(bytes.NewReader(content)).Decode(&saved) != nil {
		return record{}, false
	}
	return saved, true
}

// save also marks the environment as used now.
func (e *environment) save(current record) error {
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(current); err != nil {
		return err
	}
	next := e.path(recordName + ".new")
	return cmp.Or(os.WriteFile(next, content.Bytes(), 0o600), os.Rename(next, e.path(recordName)))
}

// empty removes all that it holds.
func (e *environment) empty() error {
	entries, err := os.ReadDir(e.dir)
	for _, entry := range entries {
		tempdir.RemoveTree(e.path(entry.Name()))
	}
	return cmp.Or(err, e.makeFolders())
}

func (e *environment) makeFolders() error {
	return errors.Join(os.MkdirAll(e.home(), 0o755), os.MkdirAll(e.tmp(), 0o755), os.MkdirAll(e.shm(), 0o755))
}

// overlay returns one whose changes go to upper, with the folders that it needs made.
func (e *environment) overlay(upper string, lower ...string) (namespace.Overlay, error) {
	mounted := namespace.Overlay{Lower: lower, Upper: upper, Work: upper + ".work", Target: upper + ".mount"}
	return mounted, errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(mounted.Work, 0o755), os.MkdirAll(mounted.Target, 0o755))
}
