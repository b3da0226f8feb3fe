package toolhost

import (
	"context"
	"errors"
	"io/fs"

	"github.com/errand/errand/toolhost/internal/secretscan"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// ListFiles returns up to limit of a folder's files, less those that git ignores or that are closed to agents.
func ListFiles(ctx context.Context, c Config, limit int) (paths []string, err error) {
	h, policy, err := c.inspect(ctx)
	if err != nil {
		return nil, err
	}
	defer h.files.Close()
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

// inspect opens a folder under its policy, without serving it. The caller closes its files.
func (c Config) inspect(ctx context.Context) (*host, *policy, error) {
	files, err := workspace.Open(c.Dir, c.closed()...)
	if err != nil {
		return nil, nil, err
	}
	h := &host{process: &process{Config: c}, files: files, secrets: secretscan.New(ctx, c.StateDir)}
	policy := h.loadPolicy()
	if policy.broken != nil {
		return nil, nil, errors.Join(policy.broken, files.Close())
	}
	return h, policy, nil
}
