package layer

import (
	"context"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// maxKeyFileBytes bounds the untracked files that are read in search of private keys.
	maxKeyFileBytes = 64 << 10
	// maxSearchedFiles is the size of an untracked tree, such as node_modules, past which only its .pem files are read.
	maxSearchedFiles = 2000
	// relistAfter bounds how long an edit in place can go unseen in a folder with no tracked file.
	relistAfter = time.Minute
)

// Finder finds what commands must not see. It remembers each folder, so that a second search costs
// one stat for each of those and none for a tracked file. It is safe for concurrent use.
type Finder struct {
	mu      sync.Mutex
	rules   string
	tracked []string
	folders map[string]*listing
}

type listing struct {
	dir   string
	stamp Stamp
	inode uint64
	at    time.Time
	// fresh is set if the latest search has listed it.
	fresh           bool
	folders, closed []string
	// files are the names of all but its folders, and untracked those of them that would be closed if they held a key.
	files, untracked []string
	verdicts         map[string]verdict
	// source is set for a folder with tracked files, where people edit.
	source bool
	// tree is the topmost folder above it, or itself, that has no tracked file in or below it. It is empty if there is none.
	tree string
}

// Listed is the files that the disk had at one search.
type Listed struct{ folders map[string]*listing }

func (l Listed) has(name string) (found bool) {
	if folder := l.folders[path.Dir(name)]; folder != nil {
		_, found = slices.BinarySearch(folder.files, path.Base(name))
	}
	return found
}

type verdict struct {
	stamp Stamp
	key   bool
}

// Closed returns the closed files and folders on disk, and the sockets and pipes, which would lead
// out of a sandbox. A key among the tracked paths, which are sorted, is a test's fixture and is not closed.
func (f *Finder) Closed(ctx context.Context, w *workspace.Workspace, tracked []string) (closed []string, listed Listed, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.folders
	if f.rules != w.Rules() || !slices.Equal(f.tracked, tracked) {
		for _, folder := range known {
			folder.stamp = Stamp{}
		}
	}
	f.rules, f.tracked, f.folders = w.Rules(), tracked, make(map[string]*listing, len(known))
	treeSizes := map[string]int{}
	for level := []string{"."}; len(level) > 0 && ctx.Err() == nil; {
		folders := f.listAll(w, level, known)
		level = nil
		for _, folder := range folders {
			if above := f.folders[path.Dir(folder.dir)]; above != nil && above.tree != "" {
				folder.tree = above.tree
			} else if above != nil && !f.tracksBelow(folder.dir) {
				folder.tree = folder.dir
			}
			f.folders[folder.dir], level, closed = folder, append(level, folder.folders...), append(closed, folder.closed...)
			treeSizes[folder.tree] += len(folder.files)
		}
	}
	for _, folder := range f.folders {
		if folder.fresh || folder.source {
			folder.lookForKeys(w, folder.tree != "" && treeSizes[folder.tree] > maxSearchedFiles)
		}
		for name, file := range folder.verdicts {
			if file.key {
				closed = append(closed, name)
			}
		}
	}
	return closed, Listed{f.folders}, ctx.Err()
}

func (f *Finder) tracksBelow(dir string) bool {
	at, _ := slices.BinarySearch(f.tracked, dir+"/")
	return at < len(f.tracked) && strings.HasPrefix(f.tracked[at], dir+"/")
}

// listAll lists, on all processors, those of some folders that may have changed.
func (f *Finder) listAll(w *workspace.Workspace, dirs []string, known map[string]*listing) []*listing {
	const batch = 256
	folders := make([]*listing, len(dirs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < len(dirs); from += batch {
		group.Go(func() error {
			for i := from; i < min(from+batch, len(dirs)); i++ {
				folder, stamp := known[dirs[i]], StampOf(w.Dir()+"/"+dirs[i])
				if folder == nil || folder.stamp != stamp || time.Since(folder.at) > relistAfter {
					folder = f.list(w, dirs[i], stamp, folder)
				} else {
					folder.fresh = false
				}
				folders[i] = folder
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return folders
}

func (f *Finder) list(w *workspace.Workspace, dir string, stamp Stamp, earlier *listing) *listing {
	folder := &listing{dir: dir, inode: stamp.inode, at: time.Now(), fresh: true, source: dir == "."}
	if earlier != nil {
		folder.verdicts = earlier.verdicts
	}
	if stamp.isStable() {
		folder.stamp = stamp
	}
	entries, err := os.ReadDir(w.Dir() + "/" + dir)
	if err != nil && dir != "." { // its files may still open by name
		folder.closed = []string{dir}
	}
	prefix, mayTrack := strings.TrimPrefix(dir+"/", "./"), dir == "." || f.tracksBelow(dir)
	for _, entry := range entries {
		name, tracked := prefix+entry.Name(), false
		closed, keyName := w.Withholds(name, entry.IsDir())
		if mayTrack {
			_, tracked = slices.BinarySearch(f.tracked, name)
		}
		folder.source = folder.source || tracked
		if !entry.IsDir() {
			folder.files = append(folder.files, entry.Name())
		}
		switch {
		case closed, keyName && !tracked, entry.Type()&^(os.ModeDir|os.ModeSymlink) != 0, strings.HasPrefix(entry.Name(), ScratchPrefix):
			folder.closed = append(folder.closed, name)
		case entry.IsDir():
			folder.folders = append(folder.folders, name)
		case entry.Type().IsRegular() && !tracked && !w.Opens(name):
			folder.untracked = append(folder.untracked, name)
		}
	}
	return folder
}

func (l *listing) lookForKeys(w *workspace.Workspace, onlyPEM bool) {
	reader := workspace.View{Workspace: w}.Reader()
	defer reader.Close()
	earlier := l.verdicts
	l.verdicts = nil
	for _, name := range l.untracked {
		if onlyPEM && !strings.HasSuffix(name, ".pem") {
			continue
		}
		now := verdict{stamp: StampOf(w.Dir() + "/" + name)}
		if now.stamp == earlier[name].stamp {
			now = earlier[name]
		} else if now.stamp.size <= maxKeyFileBytes {
			file, _ := reader.Read(name) // a command could not read it either
			now.key = secret.HoldsPrivateKey(file.Content)
		}
		if !now.stamp.isStable() {
			now.stamp = Stamp{}
		}
		if l.verdicts == nil {
			l.verdicts = map[string]verdict{}
		}
		l.verdicts[name] = now
	}
}
