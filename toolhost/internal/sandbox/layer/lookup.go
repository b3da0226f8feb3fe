package layer

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxLinks bounds the links that one path is followed through.
const maxLinks = 40

// LayIgnored returns a view with the ignored entries that a layer's folder has at, above or under a path. The draft stays on top.
func LayIgnored(ctx context.Context, v workspace.View, dir, name string) workspace.View {
	if !StampOf(dir).folder() {
		return v
	}
	laid := &ignoredFiles{dir: dir, under: v, ignorer: v.Ignorer(), found: workspace.Overlay{}}
	for range maxLinks {
		resolved, err := v.Find(name)
		known := len(laid.found)
		if err != nil || resolved == "." {
			break
		}
		laid.find(ctx, resolved)
		if len(laid.found) == known {
			break
		}
		v.Overlay = maps.Clone(laid.found)
		maps.Copy(v.Overlay, laid.under.Overlay)
	}
	return v
}

type ignoredFiles struct {
	dir     string
	under   workspace.View
	ignorer *workspace.Ignorer
	found   workspace.Overlay
}

// find stops at the first link on the way, which the caller follows.
func (f *ignoredFiles) find(ctx context.Context, name string) {
	at, ignored := "", false
	for part := range strings.SplitSeq(name, "/") {
		at = path.Join(at, part)
		there := StampOf(f.dir + "/" + at)
		if !there.exists() {
			return
		}
		ignored = ignored || ignores(ctx, f.ignorer, f.under.Dir(), f.dir, at, there.folder() || there.whiteout())
		if !there.folder() {
			if ignored && there.whiteout() {
				f.found[name] = workspace.Drafted{}
			} else if ignored {
				f.add(at, there)
			}
			return
		}
	}
	if !ignored {
		return
	}
	_ = filepath.WalkDir(f.dir+"/"+name, func(file string, _ fs.DirEntry, _ error) error {
		f.add(strings.TrimPrefix(file, f.dir+"/"), StampOf(file))
		return ctx.Err()
	})
}

func (f *ignoredFiles) add(name string, there Stamp) {
	// The content is not read yet, so the stamp takes the place of its hash.
	entry := workspace.Drafted{Hash: fmt.Sprint(there), Mode: there.perm()}
	switch {
	case there.whiteout():
		entry = workspace.Drafted{}
	case there.is(unix.S_IFLNK):
		entry.Mode = fs.ModeSymlink
	case !there.is(unix.S_IFREG):
		return
	}
	entry.Load = func() ([]byte, error) {
		folder, err := workspace.Open(f.dir) // a command may be swapping links in it
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		file, err := workspace.View{Workspace: folder}.Entry(name)
		return file.Content, err
	}
	f.found[name] = entry
}
