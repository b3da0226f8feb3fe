package commands

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Snapshot is a view, with digests of what it held at one moment. A check's pass holds only for the same digests.
type Snapshot struct {
	View workspace.View
	// Sources is a hash of the files that git does not ignore. Ignored is one of those that it does, and of the listings of ignored folders.
	Sources, Ignored string
	// Passed are results that may hold for it, beside those in the task's log.
	Passed []*pb.Check
	// Access, if set, has the hosts that its checks may reach.
	Access *access.Run
}

// Snapshot goes by content for the files that the task changes, so that writing them changes nothing, and by time and size for the rest.
func (r *Runner) Snapshot(ctx context.Context, task string, view workspace.View) (Snapshot, error) {
	changed, err := r.changedFiles(ctx, task, view)
	if err != nil {
		return Snapshot{}, err
	}
	sources, ignored := sha256.New(), sha256.New()
	fmt.Fprintf(sources, "%s %q", r.Commit, changed) // maps print in order
	// A checkout never changes.
	if r.Commit == "" {
		err = view.Walk(ctx, ".", func(entry workspace.Entry) error {
			_, own := changed[entry.Path]
			switch {
			case own && !entry.Type.IsDir(), entry.Closed:
			case entry.Ignored:
				fmt.Fprintf(ignored, "%q %v", entry.Path, layer.StampOf(filepath.Join(view.Dir(), entry.Path)))
				if entry.Type.IsDir() {
					return fs.SkipDir
				}
			case !entry.Type.IsDir():
				fmt.Fprintf(sources, "%q %v", entry.Path, layer.StampOf(filepath.Join(view.Dir(), entry.Path)))
			}
			return nil
		})
	}
	return Snapshot{View: view, Sources: hex.EncodeToString(sources.Sum(nil)), Ignored: hex.EncodeToString(ignored.Sum(nil))}, err
}

// changedFiles returns the content and the mode of all that the task changes in a view, written already or not.
func (r *Runner) changedFiles(ctx context.Context, task string, view workspace.View) (map[string]string, error) {
	decided, err := taskstate.Read(ctx, r.Bus, task, bus.Proposals(task))
	files := map[string]string{}
	for _, proposal := range decided.Proposals() {
		if path := proposal.GetPath(); proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED && !view.Drafts(path) {
			file, _ := view.Entry(path) // one that cannot be read counts as absent
			files[path] = fmt.Sprint(workspace.Draft(file).Hash, view.Mode(path)&0o100)
		}
	}
	for path, drafted := range view.Overlay {
		files[path] = fmt.Sprint(drafted.Hash, view.Mode(path)&(0o100|fs.ModeSymlink))
	}
	return files, err
}
