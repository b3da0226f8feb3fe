package tools

import (
	"context"
	"io/fs"
	"maps"
	"sync"

	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Lay returns a view with a task's changes laid on it, later ones on top.
func Lay(ctx context.Context, under workspace.View, blobs Blobs, task string, changes []*pb.FileChange) workspace.View {
	view := workspace.View{Workspace: under.Workspace, Overlay: make(workspace.Overlay, len(under.Overlay)+len(changes))}
	maps.Copy(view.Overlay, under.Overlay)
	for _, change := range changes {
		if patch.IsGitPath(change.GetPath()) { // only commands see it, through Call.Git
			continue
		}
		view.Overlay[change.GetPath()] = workspace.Drafted{
			Hash: change.GetHash(),
			Mode: patch.FileMode(change.GetMode(), view.Overlay[change.GetPath()].Mode&fs.ModePerm),
			Load: sync.OnceValues(func() ([]byte, error) { return blobs.Blob(ctx, task, change.GetHash()) }),
		}
	}
	return view
}
