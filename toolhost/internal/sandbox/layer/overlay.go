package layer

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// opaqueAttribute marks a folder that a command has replaced: nothing of the workspace's shows in it.
const opaqueAttribute = "user.overlay.opaque"

func opaque(dir string) bool {
	value := make([]byte, 1)
	n, err := unix.Lgetxattr(dir, opaqueAttribute, value)
	return err == nil && n == 1 && value[0] == 'y'
}

// wantWhiteouts hides what is closed, what the draft deletes, and the folders that it thereby empties.
func (l *Layer) wantWhiteouts(v workspace.View, closed []string, wanted map[string]placed) {
	filled := draftedFolders(v)
	hide := func(name string) {
		if _, replaced := wanted[name]; !replaced {
			wanted[name] = placed{source: source{hides: true}}
		}
	}
	for _, name := range closed {
		hide(name)
	}
	gone := map[string]int{}
	remaining := map[string]int{}
	for name, file := range v.Overlay {
		if file.Hash != "" || filled[name] {
			continue
		}
		if there := StampOf(v.Dir() + "/" + name); !there.exists() || there.folder() {
			continue
		}
		for hide(name); path.Dir(name) != "."; hide(name) {
			name = path.Dir(name)
			gone[name]++
			if gone[name] == 1 {
				entries, _ := os.ReadDir(v.Dir() + "/" + name)
				remaining[name] = len(entries)
			}
			if gone[name] != remaining[name] || filled[name] || l.reaches(name) && StampOf(l.path(name)).folder() {
				break
			}
		}
	}
}

// uncover removes the folders that a command put in place of files which the view still has.
func (l *Layer) uncover(v workspace.View) {
	filled := draftedFolders(v)
	for name := range l.origins {
		if v.Drafts(name) || filled[name] || !StampOf(l.path(name)).folder() {
			continue
		}
		if onDisk := StampOf(v.Dir() + "/" + name); onDisk.exists() && !onDisk.folder() && l.reaches(name) {
			tempdir.RemoveTree(l.path(name))
		}
	}
}

// covered reports whether the workspace's entry at a path is out of sight already. A whiteout for it would then show up in listings.
func (l *Layer) covered(v workspace.View, name string) bool {
	for end := range len(name) {
		if name[end] != '/' {
			continue
		}
		above := StampOf(l.path(name[:end]))
		if above.exists() && (!above.folder() || opaque(l.path(name[:end]))) || !StampOf(v.Dir()+"/"+name[:end]).folder() {
			return true
		}
	}
	return false
}

// draftedFolders returns the folders that hold a drafted file.
func draftedFolders(v workspace.View) map[string]bool {
	folders := map[string]bool{}
	for name, file := range v.Overlay {
		for dir := path.Dir(name); file.Hash != "" && !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	return folders
}
