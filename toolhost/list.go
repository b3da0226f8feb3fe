package toolhost

import (
	"context"
	"io/fs"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// ListFiles returns up to limit of a folder's files, less those that git ignores or that are closed to agents.
func ListFiles(ctx context.Context, c Config, limit int) (paths []string, err error) {
	files, err := workspace.Open(c.Dir, c.closed()...)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	policy := (&host{process: &process{Config: c}, files: files}).loadPolicy()
	if policy.broken != nil {
		return nil, policy.broken
	}
	err = workspace.View{Workspace: policy.files}.Walk(ctx, ".", func(entry workspace.Entry) error {
		switch {
		case entry.Type.IsDir() && (entry.Ignored || len(paths) == limit):
			return fs.SkipDir
		case entry.Type.IsRegular() && !entry.Ignored && !entry.Closed && len(paths) < limit:
			paths = append(paths, entry.Path)
		}
		return nil
	})
	return paths, err
}
