// Package layer makes a folder show a run's view of the workspace to a command, and afterwards
// finds what the command changed. The folder is the upper layer of an overlay on the workspace or,
// where there are no overlays, a copy. It is kept in step from one command to the next, and what
// git ignores stays in it.
package layer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// ScratchPrefix starts the names of errand's own temporary folders. No layer shows one.
const ScratchPrefix = "errand-check-"

// Layer is one such folder. No command may be running in it while a method is.
type Layer struct {
	Dir string
	// Copy is set if the folder has to hold every file.
	Copy bool
	// Share, in a copy, leaves out large ignored folders. Show lists them in Shared.
	Share  bool
	Shared []string
	// Skip is a folder that the layer leaves alone, since another has it.
	Skip string
	// Listed is what the workspace had before the command, which an overlay does not remember.
	Listed Listed

	placed map[string]placed
	// origins has, for each touched path of a copy, what the workspace held when it was copied.
	origins map[string]Stamp
	// ignored has the entries that Touched last passed over, and wasIgnored those of the time before.
	ignored, wasIgnored map[string]bool
	// inherited has the ignored entries of the layer that this one started from, and below the folders that hold them.
	inherited map[string]bool
	below     []string
	// left has the inodes of the entries that the last command took from their places.
	left map[uint64]bool
	// shownAt is when the view was last complete.
	shownAt time.Time
}

// source says where an entry of the layer comes from. The zero source is none: a command made the entry.
type source struct {
	// A drafted file has a hash and a mode, and a copied one the stamp of the workspace's file.
	hash   string
	mode   fs.FileMode
	onDisk Stamp
	// hides is set for a whiteout.
	hides bool
}

type placed struct {
	source
	stamp   Stamp
	ignored bool
}

func drafted(hash string, mode fs.FileMode) source { return source{hash: hash, mode: mode &^ 0o022} }

// Show brings the layer into step with a view, less the closed paths. Files are errand's own, laid on top.
func (l *Layer) Show(ctx context.Context, v workspace.View, closed []string, files map[string]workspace.File) (err error) {
	v.Overlay = maps.Clone(v.Overlay)
	if v.Overlay == nil {
		v.Overlay = workspace.Overlay{}
	}
	for name, file := range files {
		v.Overlay[name] = workspace.Draft(file)
	}
	wanted := map[string]placed{}
	for name, file := range v.Overlay {
		if file.Hash != "" {
			wanted[name] = placed{source: drafted(file.Hash, v.Mode(name))}
		}
	}
	if l.Copy {
		err = l.wantCopies(ctx, v, closed, wanted)
	} else {
		l.uncover(v)
		l.wantWhiteouts(v, closed, wanted)
	}
	if err != nil {
		return err
	}
	if l.placed == nil {
		l.placed = map[string]placed{}
	}
	for name, old := range l.placed {
		if want, ok := wanted[name]; !ok || want.source != old.source || want.ignored != old.ignored {
			if l.reaches(name) {
				l.remove(name, old)
			}
			delete(l.placed, name)
		}
	}
	err = l.placeAll(ctx, v, wanted)
	l.shownAt, l.origins = time.Now(), map[string]Stamp{}
	return err
}

// placeAll places whiteouts last: a file that needs its folder may take away one above it.
func (l *Layer) placeAll(ctx context.Context, v workspace.View, wanted map[string]placed) error {
	var files, whiteouts []string
	for name, want := range wanted {
		if _, there := l.placed[name]; want.hides {
			whiteouts = append(whiteouts, name)
		} else if !there {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	slices.Sort(whiteouts)
	folders := map[string]bool{".": true}
	for _, name := range slices.Concat(files, whiteouts) {
		want := wanted[name]
		if want.hides && (l.covered(v, name) || StampOf(l.path(name)).whiteout()) {
			if l.reaches(name) && StampOf(l.path(name)).whiteout() {
				l.placed[name] = want
			}
			continue
		}
		if err := errors.Join(ctx.Err(), l.makeFolder(v, path.Dir(name), folders)); err != nil {
			return err
		}
		if err := l.place(v, name, want.source); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		want.stamp = StampOf(l.path(name))
		l.placed[name] = want
	}
	return nil
}

func (l *Layer) path(name string) string { return l.Dir + "/" + name }

// reaches reports whether only real folders lie above a path. A command may have left a link there.
func (l *Layer) reaches(name string) bool {
	for end := range len(name) {
		if name[end] == '/' && !StampOf(l.path(name[:end])).folder() {
			return false
		}
	}
	return true
}

func (l *Layer) remove(name string, old placed) {
	if !old.onDisk.folder() {
		tempdir.RemoveTree(l.path(name))
	} else { // it stays if a command has put something in it
		_ = os.Remove(l.path(name))
	}
}

func (l *Layer) makeFolder(v workspace.View, dir string, made map[string]bool) error {
	if made[dir] {
		return nil
	}
	if err := l.makeFolder(v, path.Dir(dir), made); err != nil {
		return err
	}
	made[dir] = true
	if there := StampOf(l.path(dir)); there.folder() {
		if there.perm()&0o700 != 0o700 {
			return os.Chmod(l.path(dir), there.perm()|0o700)
		}
		return nil
	}
	_ = os.Remove(l.path(dir)) // if this fails, so does the next
	delete(l.placed, dir)
	mode := fs.FileMode(0o755)
	if onDisk := StampOf(v.Dir() + "/" + dir); onDisk.folder() {
		mode = onDisk.perm() | 0o700
	}
	return os.Mkdir(l.path(dir), mode)
}

func (l *Layer) place(v workspace.View, name string, from source) error {
	if from.onDisk.folder() {
		return l.makeFolder(v, name, map[string]bool{path.Dir(name): true})
	}
	target := l.path(name)
	tempdir.RemoveTree(target)
	switch {
	case from.hides:
		return unix.Mknod(target, unix.S_IFCHR, 0)
	case from.hash == "":
		return copyEntry(v.Dir()+"/"+name, target)
	}
	content, err := v.Overlay[name].Load()
	switch {
	case err != nil:
		return err
	case from.mode&fs.ModeSymlink != 0:
		return os.Symlink(string(content), target)
	}
	return errors.Join(os.WriteFile(target, content, 0o600), os.Chmod(target, from.mode))
}
