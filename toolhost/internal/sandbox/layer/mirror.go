package layer

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// Mirror keeps a folder that a running command uses in step with a draft.
type Mirror struct {
	// drafted has what the folder shows at each drafted path.
	drafted map[string]source
}

// NewMirror returns that of a folder which shows a view.
func NewMirror(v workspace.View) *Mirror { return &Mirror{sourcesOf(v)} }

func sourcesOf(v workspace.View) map[string]source {
	sources := make(map[string]source, len(v.Overlay))
	for name, file := range v.Overlay {
		sources[name] = drafted(file.Hash, file.Mode)
	}
	return sources
}

// Update writes the files that differ in a later view. One that has left the draft becomes the workspace's own again.
func (m *Mirror) Update(folder *os.Root, v workspace.View) (err error) {
	next, changed := sourcesOf(v), map[string]bool{}
	for _, names := range []map[string]source{m.drafted, next} {
		for name := range names {
			before, was := m.drafted[name]
			after, is := next[name]
			changed[name] = was != is || before != after
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if changed[name] && v.Refusal(name) == "" {
			err = errors.Join(err, mirrorFile(folder, v, name))
		}
	}
	m.drafted = next
	return err
}

// mirrorFile writes in place, as an editor does, since some watchers follow a file's inode.
func mirrorFile(folder *os.Root, v workspace.View, name string) error {
	file, err := v.Entry(name)
	if err != nil {
		return err
	}
	there, missing := folder.Lstat(name)
	if missing == nil && (!file.Exists || file.IsLink() || !there.Mode().IsRegular()) {
		_ = folder.Remove(name) // a folder that still has files stays
	}
	switch {
	case !file.Exists:
		return nil
	case file.IsLink():
		return errors.Join(folder.MkdirAll(path.Dir(name), 0o755), folder.Symlink(string(file.Content), name))
	}
	return errors.Join(folder.MkdirAll(path.Dir(name), 0o755), folder.WriteFile(name, file.Content, file.Mode), folder.Chmod(name, file.Mode))
}
