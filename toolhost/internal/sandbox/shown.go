package sandbox

import (
	"context"
	"os"
	"path/filepath"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// addLessClosed shows a file or a folder of the user's, and hides in it what would be closed in the workspace.
func (l *layout) addLessClosed(ctx context.Context, v workspace.View, name string) error {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		l.expose(name)
		return nil
	}
	folder, err := v.Beside(name)
	if err != nil {
		return nil // what cannot be searched is not shown
	}
	defer folder.Close()
	if l.tooWide(folder.Dir()) || l.private(folder.Dir()) || contains(folder.Dir(), l.workspace) {
		return nil
	}
	closed, _, err := new(layer.Finder).Closed(ctx, folder, nil)
	for _, name := range closed {
		l.hidden = append(l.hidden, filepath.Join(folder.Dir(), name))
	}
	l.expose(name)
	return err
}
