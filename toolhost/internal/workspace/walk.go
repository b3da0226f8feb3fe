package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Entry is a file, link or folder that a walk met.
type Entry struct {
	Path string
	Type fs.FileMode
	// Ignored is set where git would ignore it. A folder with tracked files in it is not ignored.
	Ignored bool
	// Closed is set where tools may not reach it. The walk never enters such a folder.
	Closed bool
}

// Walk visits all that lies under a resolved folder, depth first and in order of
// name, without following links. visit may return fs.SkipDir for a folder.
// Folders that cannot be read count as empty. A nested repository follows its own
// rules, and so does a start that is itself ignored, since it was asked for by name.
func (v View) Walk(ctx context.Context, start string, visit func(Entry) error) error {
	w := walker{View: v, visit: visit, drafted: map[string]map[string]fs.FileMode{}}
	w.indexDraft()
	inherited, err := v.rulesAbove(ctx, start)
	if err != nil {
		return err
	}
	var folder *os.File
	// A folder opened through the root would stat each of its entries.
	if confined, err := v.openFolder(start); err == nil {
		folder = subfolder(confined, ".")
		_ = confined.Close()
	}
	return w.walk(ctx, folder, start, inherited, false)
}

type walker struct {
	View
	visit func(Entry) error
	// drafted holds the type of each drafted entry, by folder and path.
	drafted map[string]map[string]fs.FileMode
}

// deleted is the type of an entry that the draft removes.
const deleted = fs.ModeType

func (w *walker) indexDraft() {
	add := func(name string, kind fs.FileMode) {
		dir := path.Dir(name)
		if w.drafted[dir] == nil {
			w.drafted[dir] = map[string]fs.FileMode{}
		}
		if !w.drafted[dir][name].IsDir() || w.drafted[dir][name] == deleted {
			w.drafted[dir][name] = kind
		}
	}
	for name, drafted := range w.Overlay {
		if drafted.Hash == "" {
			add(name, deleted)
			continue
		}
		add(name, drafted.Mode.Type())
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			add(dir, fs.ModeDir)
		}
	}
}

// walk visits what is in dir and closes folder, which is nil where the disk has none.
func (w *walker) walk(ctx context.Context, folder *os.File, dir string, rules ignoreRules, excluded bool) error {
	if folder != nil {
		defer folder.Close()
	}
	entries := w.list(folder, dir)
	if has(entries, child(dir, ".git")) && !excluded {
		rules = w.repositoryRules(ctx, w.absolute(dir))
	}
	if has(entries, child(dir, ".gitignore")) && !excluded {
		var err error
		if rules, err = w.withIgnoreFile(rules, w.absolute(dir)); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		isDir, name := entry.Type.IsDir(), child(strings.TrimSuffix(w.dir, "/"), entry.Path)
		entry.Closed = w.entryRefusal(entry.Path, isDir) != ""
		matched := excluded || rules.excludes(name, isDir)
		entry.Ignored = matched && !entry.Closed && !rules.tracks(name, isDir)
		err := w.visit(entry)
		if err == nil && isDir && !entry.Closed {
			err = w.walk(ctx, subfolder(folder, path.Base(entry.Path)), entry.Path, rules, matched)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// list merges a folder's entries on disk with the drafted ones.
func (w *walker) list(folder *os.File, dir string) []Entry {
	var onDisk []fs.DirEntry
	if folder != nil {
		onDisk, _ = folder.ReadDir(-1)
	}
	drafted := w.drafted[dir]
	entries := make([]Entry, 0, len(onDisk)+len(drafted))
	for _, entry := range onDisk {
		name := child(dir, entry.Name())
		if _, replaced := drafted[name]; !replaced {
			entries = append(entries, Entry{Path: name, Type: entry.Type()})
		}
	}
	for name, kind := range drafted {
		if kind != deleted {
			entries = append(entries, Entry{Path: name, Type: kind})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries
}

func has(sorted []Entry, name string) bool {
	_, found := slices.BinarySearchFunc(sorted, name, func(e Entry, name string) int { return strings.Compare(e.Path, name) })
	return found
}

func child(dir, base string) string {
	if dir == "." {
		return base
	}
	return dir + "/" + base
}

func subfolder(parent *os.File, base string) *os.File {
	if parent == nil {
		return nil
	}
	fd, err := openAt(parent, base, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), path.Join(parent.Name(), base))
}
