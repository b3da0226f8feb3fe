package layer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Inherit gives a new layer the ignored files of another. An overlay gets them as hard links, in a folder that
// lies below it, so that it costs no space and a change is copied up. A copy gets copies.
func (l *Layer) Inherit(parent *Layer, below string) (err error) {
	l.inherited, l.below = maps.Clone(parent.ignored), parent.below
	to, place := l.Dir, copyEntry
	if !l.Copy && len(parent.ignored) > 0 {
		to, place, l.below = below, linkEntry, append([]string{below}, parent.below...)
	}
	for name := range parent.ignored {
		err = errors.Join(err, os.MkdirAll(path.Dir(to+"/"+name), 0o755), replicate(parent.path(name), to+"/"+name, place))
	}
	for name, entry := range parent.placed {
		if l.Copy && entry.ignored && isUnder(parent.ignored, name) { // or Show would put the workspace's own file back
			l.placed[name] = entry
		}
	}
	return err
}

// Below returns the folders that lie between an overlay's layer and the workspace, topmost first.
func (l *Layer) Below() []string { return l.below }

func isUnder(entries map[string]bool, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if entries[name] {
			return true
		}
	}
	return false
}

// CopyTree copies a folder, with its links as links.
func CopyTree(from, to string) error { return replicate(from, to, copyEntry) }

func linkEntry(from, to string) error { return unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0) }

// replicate makes a tree's folders anew, and has each other entry placed. What cannot be read is left out, as it is of no use to a command.
func replicate(from, to string, place func(from, to string) error) error {
	return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		target := to + strings.TrimPrefix(name, from)
		switch {
		case err != nil, entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0:
			return nil
		case !entry.IsDir():
			return place(name, target)
		}
		if err := os.MkdirAll(target, 0o755); err != nil || !opaque(name) {
			return err
		}
		return unix.Lsetxattr(target, opaqueAttribute, []byte("y"), 0)
	})
}
