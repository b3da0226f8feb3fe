package layer

import (
	"bytes"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Untracked finds what commands must not see in the rest of a repository. It remembers each folder's listing.
type Untracked struct {
	tracked []string
	// known has the tracked files, as false, and the folders that hold one, as true.
	known    map[string]bool
	listings map[string]untrackedListing
}

type untrackedListing struct {
	stamp Stamp
	names []string
}

// Find returns the entries that are neither among the tracked paths, nor above one, nor on the way to the workspace. They are sorted.
func (u *Untracked) Find(top *workspace.Workspace, tracked []string, workspace string) (untracked []string) {
	if u.known == nil || !slices.Equal(u.tracked, tracked) {
		u.tracked, u.known, u.listings = tracked, map[string]bool{}, map[string]untrackedListing{}
		for _, name := range append(slices.Clip(tracked), workspace) {
			u.known[name] = false
			for dir := path.Dir(name); !u.known[dir]; dir = path.Dir(dir) {
				u.known[dir] = true
			}
		}
	}
	for dir, isFolder := range u.known {
		if !isFolder {
			continue
		}
		listing, stamp := u.listings[dir], StampOf(top.Dir()+"/"+dir)
		if listing.stamp != stamp && stamp.folder() {
			listing = u.list(top, dir, workspace)
			if stamp.isStable() {
				listing.stamp = stamp
			}
			u.listings[dir] = listing
		}
		untracked = append(untracked, listing.names...)
	}
	slices.Sort(untracked)
	return untracked
}

func (u *Untracked) list(top *workspace.Workspace, dir, workspace string) (listing untrackedListing) {
	entries, _ := os.ReadDir(top.Dir() + "/" + dir) // a command could not list it either
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if isFolder, known := u.known[name]; name != workspace && (!known || isFolder != entry.IsDir()) {
			listing.names = append(listing.names, name)
		}
	}
	return listing
}

// Mask makes a folder into an overlay's lower layer that hides these paths and has nothing else.
func Mask(dir string, hidden []string) (err error) {
	listed := []byte(strings.Join(hidden, "\x00"))
	if earlier, err := os.ReadFile(dir + ".list"); err == nil && bytes.Equal(earlier, listed) {
		return nil
	}
	tempdir.RemoveTree(dir)
	err = errors.Join(os.RemoveAll(dir+".list"), os.Mkdir(dir, 0o755))
	for _, name := range hidden {
		err = errors.Join(err, os.MkdirAll(path.Dir(dir+"/"+name), 0o755), unix.Mknod(dir+"/"+name, unix.S_IFCHR, 0))
	}
	if err != nil {
		return err
	}
	return os.WriteFile(dir+".list", listed, 0o600)
}
