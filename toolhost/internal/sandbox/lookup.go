package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Files lets file tools read what commands have left in an environment. It needs no open session, and takes no lock.
type Files struct {
	// envs are the run's own and then those that it started from.
	envs []*environment
	home string
}

// Files returns those of the environment that lasts under a key, or of the session's if it is open.
func (s *Session) Files() Files {
	files := Files{}
	for ; s != nil; s = s.parent {
		if dir := s.dir.Load(); dir != nil {
			files.envs = append(files.envs, &environment{dir: *dir})
		} else if s.key != "" {
			files.envs = append(files.envs, &environment{dir: s.store.lastingDir(s.key)})
		}
		files.home = s.home
	}
	return files
}

// Home returns the path of the home folder.
func (f Files) Home() string { return f.home }

// Lay returns a view with the ignored files that commands have made at, above or under a path.
func (f Files) Lay(ctx context.Context, v workspace.View, name string) workspace.View {
	for _, env := range slices.Backward(f.envs) {
		if _, err := os.Stat(env.dir); err != nil { // no command has run, as in most tasks
			continue
		}
		for _, copies := range []bool{false, true} {
			v = layer.LayIgnored(ctx, v, workspaceFolder(env, v, copies), name)
		}
	}
	return v
}

// Private returns the folder that commands know as /tmp or as the home folder, if a path is in it, and the rest of the path.
func (f Files) Private(name string) (dir, rest string, found bool) {
	for _, env := range f.envs {
		for _, place := range [][2]string{{f.home, env.home()}, {"/tmp", env.tmp()}, {env.tmp(), env.tmp()}} {
			if rest, inside := workspace.Within(place[0], filepath.Clean(name)); inside && hasContent(filepath.Join(place[1], rest)) {
				return place[1], rest, true
			}
		}
	}
	return "", "", false
}

// hasContent is false for the empty files and folders that bubblewrap makes to mount on.
func hasContent(name string) bool {
	found := false
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		found = err == nil && info.Mode().IsRegular() && info.Size() > 0
		if found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}
