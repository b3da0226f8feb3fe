package layer

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// maxKeyFileBytes bounds the untracked files that are read in search of private keys.
	maxKeyFileBytes = 64 << 10
	// relistAfter bounds how long an edit in place can go unseen in a folder such as node_modules.
	relistAfter = time.Minute
)

// Finder finds what commands must not see. It remembers each folder, so that a second search costs
// one stat for each of those and none for a tracked file. It is safe for concurrent use.
type Finder struct {
	mu      sync.Mutex
	deny    []workspace.Denial
	tracked []string
	folders map[string]*listing
}

type listing struct {
	stamp           Stamp
	inode           uint64
	at              time.Time
	folders, closed []string
	// files are the names of all but its folders, sorted.
	files []string
	// untracked are the files that would be closed if they held a key.
	untracked map[string]verdict
	// source is set for a folder with tracked files, where people edit.
	source bool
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
	sameRules := slices.Equal(f.deny, w.DenyList()) && slices.Equal(f.tracked, tracked)
	f.deny, f.tracked = w.DenyList(), tracked
	known := f.folders
	f.folders = make(map[string]*listing, len(known))
	for queue := []string{"."}; len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		dir := queue[0]
		folder, stamp := known[dir], StampOf(w.Dir()+"/"+dir)
		relisted := folder == nil || !sameRules || folder.stamp != stamp || time.Since(folder.at) > relistAfter
		if relisted {
			folder = f.list(w, dir, stamp, folder)
		}
		f.folders[dir], queue, closed = folder, append(queue, folder.folders...), append(closed, folder.closed...)
		if relisted || folder.source {
			folder.lookForKeys(w)
		}
		for name, file := range folder.untracked {
			if file.key {
				closed = append(closed, name)
			}
		}
	}
	return closed, Listed{f.folders}, ctx.Err()
}

func (f *Finder) list(w *workspace.Workspace, dir string, stamp Stamp, earlier *listing) *listing {
	folder := &listing{inode: stamp.inode, at: time.Now(), untracked: map[string]verdict{}, source: dir == "."}
	if stamp.isStable() {
		folder.stamp = stamp
	}
	entries, err := os.ReadDir(w.Dir() + "/" + dir)
	if err != nil && dir != "." { // its files may still open by name
		folder.closed = []string{dir}
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		closed, keyName := w.Withholds(name, entry.IsDir())
		_, tracked := slices.BinarySearch(f.tracked, name)
		folder.source = folder.source || tracked
		if !entry.IsDir() {
			folder.files = append(folder.files, entry.Name())
		}
		switch {
		case closed, keyName && !tracked, entry.Type()&^(os.ModeDir|os.ModeSymlink) != 0, strings.HasPrefix(entry.Name(), ScratchPrefix):
			folder.closed = append(folder.closed, name)
		case entry.IsDir():
			folder.folders = append(folder.folders, name)
		case entry.Type().IsRegular() && !tracked:
			folder.untracked[name] = (verdict{})
			if earlier != nil {
				folder.untracked[name] = earlier.untracked[name]
			}
		}
	}
	return folder
}

func (l *listing) lookForKeys(w *workspace.Workspace) {
	reader := workspace.View{Workspace: w}.Reader()
	defer reader.Close()
	for name, earlier := range l.untracked {
		now := verdict{stamp: StampOf(w.Dir() + "/" + name)}
		if now.stamp == earlier.stamp {
			continue
		}
		if now.stamp.size <= maxKeyFileBytes {
			file, _ := reader.Read(name) // a command could not read it either
			now.key = secret.HoldsPrivateKey(file.Content)
		}
		if !now.stamp.isStable() {
			now.stamp = Stamp{}
		}
		l.untracked[name] = now
	}
}
