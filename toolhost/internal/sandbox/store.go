package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/toolhost/internal/tempdir"
)

const (
	defaultEnvironmentsMiB = 32768
	// keepUnusedFor is how long an environment lasts that nobody uses. It holds the project's code, so it must not stay for ever.
	keepUnusedFor = 30 * 24 * time.Hour
	evictEvery    = 10 * time.Minute

	lastingPrefix   = "lasting-"
	temporaryPrefix = "temporary-"
)

// store is the folder of all environments. It is a cache: any of them can be lost.
type store struct {
	dir   string
	sweep sync.Once
}

func (s *store) lastingDir(key string) string {
	return filepath.Join(s.dir, lastingPrefix+ids.Digest(key))
}

// temporary returns an environment that goes with its session, or with this process.
func (s *store) temporary() (*environment, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the folder for environments: %w", err)
	}
	s.sweep.Do(func() { tempdir.Sweep(s.dir, temporaryPrefix) })
	held, err := tempdir.Make(s.dir, temporaryPrefix)
	if err != nil {
		return nil, fmt.Errorf("make an environment: %w", err)
	}
	return newEnvironment(held.Path, held.Remove)
}

// lasting returns the environment with a key. While another process has that one, it returns a temporary one.
func (s *store) lasting(key string) (*environment, error) {
	if err := os.MkdirAll(s.lastingDir(key), 0o700); err != nil {
		return nil, fmt.Errorf("make an environment: %w", err)
	}
	held, err := tempdir.Hold(s.lastingDir(key))
	if err != nil {
		return s.temporary()
	}
	return newEnvironment(held.Path, held.Release)
}

func newEnvironment(dir string, release func()) (*environment, error) {
	resolved, err := filepath.EvalSymlinks(dir) // Seatbelt goes by real paths
	e := &environment{dir: resolved, release: release}
	if err = cmp.Or(err, e.makeFolders()); err != nil {
		release()
		return nil, fmt.Errorf("make an environment: %w", err)
	}
	return e, nil
}

// evictIfDue runs evict at most every few minutes, whichever processes share the store.
func (s *store) evictIfDue(limitMiB int) {
	stamp := filepath.Join(s.dir, "evicted")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()) < evictEvery {
		return
	}
	s.evict(limitMiB)
	_ = os.WriteFile(stamp, nil, 0o600) // without it, the next session looks again
}

// evict removes the least recently used environments past the limit, except those that are open.
func (s *store) evict(limitMiB int) {
	type candidate struct {
		dir      string
		lastUsed time.Time
	}
	dirs, _ := filepath.Glob(filepath.Join(s.dir, lastingPrefix+"*"))
	var newestFirst []candidate
	for _, dir := range dirs {
		info, err := os.Stat(filepath.Join(dir, recordName))
		if err != nil {
			info, err = os.Stat(dir)
		}
		if err == nil {
			newestFirst = append(newestFirst, candidate{dir, info.ModTime()})
		}
	}
	slices.SortFunc(newestFirst, func(a, b candidate) int { return b.lastUsed.Compare(a.lastUsed) })
	room := int64(cmp.Or(limitMiB, defaultEnvironmentsMiB)) << 20
	for _, each := range newestFirst {
		room -= sizeOf(each.dir, each.lastUsed)
		if room >= 0 && time.Since(each.lastUsed) < keepUnusedFor {
			continue
		}
		if held, err := tempdir.Hold(each.dir); err == nil {
			held.Remove()
		}
	}
}

// sizeOf measures an environment only if it has been used since it was last measured.
func sizeOf(dir string, lastUsed time.Time) int64 {
	name := filepath.Join(dir, "size")
	if info, err := os.Stat(name); err == nil && info.ModTime().After(lastUsed) {
		content, _ := os.ReadFile(name)
		if size, err := strconv.ParseInt(string(content), 10, 64); err == nil {
			return size
		}
	}
	size := used(dir)
	_ = os.WriteFile(name, []byte(strconv.FormatInt(size, 10)), 0o600) // it only saves a walk
	return size
}

// Forget removes the environments of conversations from the folder that Options.Dir names, unless they are open.
func Forget(dir string, conversations []string) {
	s := &store{dir: dir}
	for _, conversation := range conversations {
		if held, err := tempdir.Hold(s.lastingDir(conversation)); err == nil {
			held.Remove()
		}
	}
}
