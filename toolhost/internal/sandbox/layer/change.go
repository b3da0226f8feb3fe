package layer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

var (
	errSaved   = errors.New("somebody else changed it while the command ran")
	errIgnored = errors.New("git ignored it until now, and what was done to it meanwhile is not proposed; do that again if you mean it")
	errKey     = errors.New("it holds a private key")
)

// Change returns a touched path before and after the command, or why the change cannot be kept.
// As for git, a file's mode has changed only if it has become executable, or ceased to be.
func (l *Layer) Change(v workspace.View, name string) (before, after workspace.File, err error) {
	if reason := v.Refusal(strings.TrimSuffix(name, "/")); reason != "" {
		return before, after, errors.New("it " + reason)
	}
	saved := false
	if v.Drafts(name) {
		before, err = v.Read(name)
	} else if before, err = v.ReadNoFollow(name); errors.Is(err, workspace.ErrThroughLink) {
		err = nil
	} else {
		saved = l.savedMeanwhile(v, name)
	}
	if err == nil {
		after, err = l.read(name)
	}
	if err == nil && saved {
		err = errSaved
	}
	if err != nil {
		return before, after, err
	}
	if after.Exists {
		kept := l.placed[name]
		kept.source = drafted(workspace.Draft(after).Hash, after.Mode)
		l.placed[name] = kept
	}
	if before.Exists && after.Exists && before.Mode&(0o100|fs.ModeSymlink) == after.Mode&(0o100|fs.ModeSymlink) {
		after.Mode = before.Mode
	}
	switch {
	case Same(before, after):
	case !v.Drafts(name) && l.ignoredBefore(name):
		err = errIgnored
	case secret.HoldsPrivateKey(before.Content), secret.HoldsPrivateKey(after.Content):
		err = errKey
	case after.IsLink():
		err = leadsInside(v, name, string(after.Content))
	}
	return before, after, err
}

// Differs reports whether the layer has anything other at a touched path than a view has on its disk.
func (l *Layer) Differs(v workspace.View, name string) bool {
	before, beforeErr := v.ReadNoFollow(name)
	after, afterErr := l.read(name)
	return beforeErr != nil || afterErr != nil || before.Exists != after.Exists || !bytes.Equal(before.Content, after.Content)
}

// Ignored returns the file that a command left at a path which git ignores, or why it cannot be kept.
func (l *Layer) Ignored(v workspace.View, name string) (workspace.File, error) {
	file, err := l.read(name)
	switch {
	case err != nil:
	case secret.HoldsPrivateKey(file.Content):
		err = errKey
	case file.IsLink():
		err = leadsInside(v, name, string(file.Content))
	}
	return file, err
}

// Same reports whether a change is none.
func Same(before, after workspace.File) bool {
	return before.Exists == after.Exists && before.Mode == after.Mode && string(before.Content) == string(after.Content)
}

// ignoredBefore reports whether a path's state may be the work of an earlier command, even a discarded one.
func (l *Layer) ignoredBefore(name string) bool { return isUnder(l.wasIgnored, name) }

// savedMeanwhile is needed because an overlay is no snapshot, and a copy an old one.
func (l *Layer) savedMeanwhile(v workspace.View, name string) bool {
	now := StampOf(v.Dir() + "/" + name)
	switch {
	case now.folder():
		return false
	case l.Copy && !l.origins[name].folder():
		return now != l.origins[name]
	case !now.exists():
		return l.Listed.has(name)
	}
	// A file keeps its times when a folder above it is moved in.
	return now.changed > l.shownAt.UnixNano() || !l.Listed.has(name) || l.Listed.folders[path.Dir(name)].inode != StampOf(v.Dir()+"/"+path.Dir(name)).inode
}

func leadsInside(v workspace.View, link, target string) error {
	if !path.IsAbs(target) {
		target = path.Dir(link) + "/" + target
	}
	if _, err := v.Workspace.Resolve(target); err != nil {
		return errors.New("it is a link out of the workspace, or to a closed file")
	}
	return nil
}

// read returns the layer's file or link at a path. Anything else is no file.
func (l *Layer) read(name string) (workspace.File, error) {
	there := StampOf(l.path(name))
	switch {
	case !there.exists() || !l.reaches(name):
	case there.is(unix.S_IFLNK):
		target, err := os.Readlink(l.path(name))
		return workspace.File{Content: []byte(target), Mode: fs.ModeSymlink, Exists: true}, err
	case there.size > workspace.MaxFileBytes && there.is(unix.S_IFREG):
		return workspace.File{}, fmt.Errorf("it is larger than %d MiB", workspace.MaxFileBytes>>20)
	case there.is(unix.S_IFREG):
		content, err := os.ReadFile(l.path(name))
		if errors.Is(err, fs.ErrPermission) {
			err = errors.New("it cannot be read")
		}
		return workspace.File{Content: content, Mode: there.perm(), Exists: true}, err
	}
	return workspace.File{}, nil
}
