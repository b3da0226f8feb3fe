package gate

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Folder is the Target of a task that works on the person's own files.
type Folder struct {
	Bus *bus.Bus
	// Name is the one that the workspace is served under, and Dir its path.
	Name, Dir, StateDir string
	// Tree is nil if there is no folder at Dir any more. Proposals can then only be rejected.
	Tree *workspace.Workspace
}

// Kind implements Target.
func (Folder) Kind() taskstate.TargetKind { return taskstate.Folder }

// Files implements Target.
func (f Folder) Files() *workspace.Workspace { return f.Tree }

func (f Folder) intents() bus.Subject { return bus.Intents(f.Name) }

func (f Folder) lockFile() string { return filepath.Join(f.StateDir, lockFolder, ids.Digest(f.Dir)) }

// inPlace fails unless the folder that is open is still the one at its path.
func (f Folder) inPlace() error {
	if f.Tree == nil {
		return workspace.MovedError(f.Dir)
	}
	return f.Tree.InPlace()
}

// rewrite takes one file on disk from one version to another.
type rewrite struct {
	path     string
	from, to version
	// setsMode is false if the file keeps whatever permissions it has.
	setsMode bool
}

func rewritesOf(intent *pb.Intent) (rewrites []rewrite) {
	for _, write := range intent.GetWrites() {
		change := write.GetChange()
		from, to := sidesOfChange(change, write.GetMode())
		rewrites = append(rewrites, rewrite{change.GetPath(), from, to, change.GetBaseMode() != change.GetMode()})
	}
	return rewrites
}

// readOnDisk returns what is on disk at a path. If a folder above it is a link, the file counts as absent.
func readOnDisk(files *workspace.Workspace, path string) (version, error) {
	file, err := files.ReadNoFollow(path)
	if errors.Is(err, workspace.ErrThroughLink) {
		return version{}, nil
	}
	return versionOf(file), err
}

// apply makes the deletions first: they make room, and a file may give way to a folder, or the reverse.
func (f Folder) apply(ctx context.Context, intent *pb.Intent) *pb.Obstacle {
	if err := f.inPlace(); err != nil {
		return obstacleOf("", err)
	}
	rewrites := rewritesOf(intent)
	var first atomic.Pointer[pb.Obstacle]
	blame := func(path string, cause error) {
		if cause != nil {
			first.CompareAndSwap(nil, obstacleOf(path, cause))
		}
	}
	for _, deleting := range []bool{true, false} {
		_ = forEachParallel(rewrites, func(r rewrite) error {
			if r.to.Exists != deleting && first.Load() == nil {
				blame(r.path, f.rewrite(ctx, intent.GetConversation(), r))
			}
			return nil
		})
	}
	if first.Load() == nil {
		blame(".", f.tidy(rewrites))
	}
	if obstacle := first.Load(); obstacle != nil {
		return obstacle
	}
	return f.applyGit(ctx, intent)
}

// revert tries every file, since a crash may have got further than the log shows.
// On a full disk one may need the room that another frees, so it goes on while any succeeds.
func (f Folder) revert(ctx context.Context, intent *pb.Intent) error {
	if f.Tree == nil {
		return f.inPlace()
	}
	if err := f.revertGit(ctx, intent); err != nil {
		return err
	}
	var all []rewrite
	for _, r := range rewritesOf(intent) {
		f.Tree.RemoveTempFile(r.path)
		all = append(all, rewrite{r.path, r.to, r.from, r.setsMode})
	}
	// Deletions, whose hash is empty, go first: on a case-insensitive file system both names of a rename are the same file.
	slices.SortStableFunc(all, func(a, b rewrite) int { return cmp.Compare(len(a.to.hash), len(b.to.hash)) })
	for left := all; len(left) > 0; {
		var failure error
		stuck := slices.DeleteFunc(slices.Clone(left), func(r rewrite) bool {
			err := f.rewrite(ctx, intent.GetConversation(), r)
			if now, lookErr := readOnDisk(f.Tree, r.path); err == nil || lookErr != nil || !now.sameContent(r.from) {
				return true // no retry: the file is restored or unreadable, or somebody else has changed it
			}
			failure = err
			return false
		})
		if ctx.Err() != nil || len(stuck) == len(left) {
			return cmp.Or(ctx.Err(), failure)
		}
		left = stuck
	}
	return f.tidy(all)
}

// rewrite takes a file to where it is to be, unless it is there already.
func (f Folder) rewrite(ctx context.Context, conversation string, r rewrite) error {
	// The content is fetched first, so that as little as possible comes between the look and the write.
	if err := fetch(ctx, f.Bus, conversation, &r.to); err != nil {
		return err
	}
	switch current, err := readOnDisk(f.Tree, r.path); {
	case err != nil, current.sameContent(r.to) && (!r.setsMode || current.Mode == r.to.Mode):
		return err
	case !current.sameContent(r.from) && !current.sameContent(r.to):
		return errChanged
	case r.to.Exists:
		return f.Tree.Write(r.path, r.to.File, !r.setsMode)
	}
	return f.Tree.Remove(r.path)
}

// tidy removes the folders that deletions have emptied, and makes the rewrites durable.
func (f Folder) tidy(rewrites []rewrite) error {
	paths := make([]string, len(rewrites))
	for i, r := range rewrites {
		paths[i] = r.path
		if !r.to.Exists {
			f.Tree.RemoveEmptyParents(r.path)
		}
	}
	return f.Tree.SyncFolders(paths)
}

// Repeat makes the writes of an intent that was carried out on a copy of the folder, all or none.
func (f Folder) Repeat(ctx context.Context, intent *pb.Intent) error {
	ctx, cancel := contexts.Linger(ctx, finishFor)
	defer cancel()
	if obstacle := f.apply(ctx, intent); obstacle != nil {
		return errors.Join(errors.New(describe(obstacle)), f.revert(ctx, intent))
	}
	return nil
}
