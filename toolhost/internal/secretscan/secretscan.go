// Package secretscan finds the values that a workspace's settings files and closed files hold, in its tree and in its history.
package secretscan

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// maxFileBytes and maxFiles bound the search. Settings are small and few.
	maxFileBytes = 256 << 10
	maxFiles     = 2000
	// restFactor keeps searching to a fiftieth of the time, however many tasks start.
	restFactor = 50
	// historyPatience is how long tools wait for the first search of a long history, while they are masked more warily.
	historyPatience = 3 * time.Second
)

// Scanner keeps a Masker up to date with one workspace. It is safe for concurrent use.
type Scanner struct {
	// ctx ends the searches, which outlast the calls that begin them.
	ctx context.Context
	// stateDir remembers how far the history has been searched. It is empty for a fresh clone, which has none, and no ignored files.
	stateDir string

	mu sync.Mutex
	// deny is the deny list under which the files were found.
	deny       []workspace.Denial
	files      map[string]layer.Stamp
	searchedAt time.Time
	restFor    time.Duration
	history    *historySearch
	// masker is made from the files as stamped, and from known.
	masker *secret.Masker
	known  []secret.Value
	stale  bool
}

// New returns a Scanner for a person's folder. It does no I/O.
func New(ctx context.Context, stateDir string) *Scanner {
	return &Scanner{ctx: ctx, stateDir: stateDir}
}

// ForClone returns a Scanner for a clone without history.
func ForClone(ctx context.Context) *Scanner { return &Scanner{ctx: ctx} }

// Refresh looks for new files and commits, unless it has only just done so. Each task begins with it.
func (s *Scanner) Refresh(w *workspace.Workspace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.searchedAt) > s.restFor {
		s.search(w)
	}
}

// Masker returns one that knows the workspace's values. A change to a file that has been found counts at once.
func (s *Scanner) Masker(w *workspace.Workspace) *secret.Masker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil || !slices.Equal(s.deny, w.DenyList()) {
		s.search(w)
	}
	for name, stamp := range s.files {
		if now := layer.StampOf(name); now != stamp {
			s.files[name], s.stale = now, true
		}
	}
	complete := s.awaitHistory()
	if s.stale {
		s.masker, s.stale = secret.NewMasker(slices.Concat(s.known, s.readFiles())), false
	}
	if !complete {
		return s.masker.Wary()
	}
	return s.masker
}

func (s *Scanner) search(w *workspace.Workspace) {
	s.searchedAt, s.deny = time.Now(), w.DenyList()
	top := workspace.RepositoryTop(w.Dir())
	if s.stateDir != "" && top != "" && (s.history == nil || s.history.ended()) {
		s.history = searchHistory(s.ctx, top, s.stateDir)
	}
	found := map[string]layer.Stamp{}
	for _, name := range s.findFiles(w, top) {
		found[name] = layer.StampOf(name)
	}
	s.files, s.stale = found, s.stale || !maps.Equal(found, s.files)
	s.restFor = restFactor * time.Since(s.searchedAt)
	if s.history != nil {
		s.restFor = max(s.restFor, time.Second) // it takes a process
	}
}

// awaitHistory takes in what the search of the history has found, and reports whether that is all.
func (s *Scanner) awaitHistory() (complete bool) {
	if s.history == nil {
		return true
	}
	if !s.history.ended() {
		select {
		case <-s.history.done:
		case <-time.After(time.Until(s.history.began.Add(historyPatience))):
			return false
		}
	}
	if !slices.Equal(s.known, s.history.values) {
		s.known, s.stale = s.history.values, true
	}
	return s.history.err == nil
}

// findFiles returns the absolute paths of the files that may hold values. The usual one is listed even if it does not exist yet.
func (s *Scanner) findFiles(w *workspace.Workspace, top string) []string {
	found := []string{filepath.Join(w.Dir(), ".env")}
	ignorer := workspace.View{Workspace: w}.Ignorer()
	_ = filepath.WalkDir(w.Dir(), func(absolute string, entry fs.DirEntry, err error) error {
		name, _ := workspace.Within(w.Dir(), absolute)
		switch {
		case len(found) >= maxFiles || s.ctx.Err() != nil:
			return fs.SkipAll
		case err != nil || name == ".": // what cannot be read here, no tool can read either
		case entry.IsDir():
			if entry.Name() == ".git" || s.stateDir != "" && !w.Denies(name) && ignorer.Ignores(s.ctx, name, true) {
				return fs.SkipDir
			}
		case secret.IsSettingsFile(name), holdsData(name) && len(s.deny) > 0 && w.Denies(name):
			found = append(found, absolute)
		}
		return nil
	})
	for dir := w.Dir(); top != "" && dir != top; {
		dir = filepath.Dir(dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if secret.IsSettingsFile(entry.Name()) {
				found = append(found, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return found
}

// holdsData leaves out source code, where what follows "password =" is an expression.
func holdsData(name string) bool {
	return slices.Contains([]string{"", ".json", ".yaml", ".yml", ".toml", ".ini", ".conf", ".cfg", ".properties", ".txt", ".tfvars"}, strings.ToLower(path.Ext(name)))
}

func (s *Scanner) readFiles() (values []secret.Value) {
	for name := range s.files {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if file, err := os.Open(name); err == nil {
			content, _ := text.Read(file, maxFileBytes) // a larger one holds no settings
			values = append(values, secret.Values(content)...)
			_ = file.Close()
		}
	}
	return values
}
