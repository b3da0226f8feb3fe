package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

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
		from, to := outlines(change, write.GetMode())
		rewrites = append(rewrites, rewrite{change.GetPath(), from, to, change.GetBaseMode() != change.GetMode()})
	}
	return rewrites
}

// look returns what is on disk at a path. Nothing is, beyond a link.
func (g *Gate) look(path string) (version, error) {
	file, err := g.files.Own(path)
	if errors.Is(err, workspace.ErrThroughLink) {
		return version{}, nil
	}
	return versionOf(file), err
}

// carryOut makes the rewrites, and returns the first thing in the way. Deletions go
// first: they make room, and a file may give way to a folder, or the reverse.
func (g *Gate) carryOut(ctx context.Context, task string, rewrites []rewrite) *pb.Obstacle {
	var first atomic.Pointer[pb.Obstacle]
	blame := func(path string, cause error) {
		if cause != nil {
			first.CompareAndSwap(nil, &pb.Obstacle{Path: path, Cause: strings.ToValidUTF8(cause.Error(), "\uFFFD"), Changed: errors.Is(cause, errChanged)})
		}
	}
	for _, deleting := range []bool{true, false} {
		_ = each(rewrites, func(r rewrite) error {
			if r.to.Exists != deleting && first.Load() == nil {
				blame(r.path, g.rewrite(ctx, task, r))
			}
			return nil
		})
	}
	if first.Load() == nil {
		blame(".", g.tidy(rewrites))
	}
	return first.Load()
}

// takeBack undoes whichever of the rewrites were made: all are tried, since a crash may have got
// further. On a full disk one may need the room that another frees, so it goes on while any succeeds.
func (g *Gate) takeBack(ctx context.Context, task string, rewrites []rewrite) error {
	var all []rewrite
	for _, r := range rewrites {
		g.files.Abandon(r.path)
		all = append(all, rewrite{r.path, r.to, r.from, r.setsMode})
	}
	// Deletions go first here too: where letter case is ignored, the two names of a rename are one file.
	slices.SortStableFunc(all, func(a, b rewrite) int { return cmp.Compare(len(a.to.hash), len(b.to.hash)) })
	for left := all; len(left) > 0; {
		var failure error
		stuck := slices.DeleteFunc(slices.Clone(left), func(r rewrite) bool {
			err := g.rewrite(ctx, task, r)
			if now, lookErr := g.look(r.path); err == nil || lookErr != nil || !now.like(r.from) {
				return true // it is back, or is somebody else's now
			}
			failure = err
			return false
		})
		if ctx.Err() != nil || len(stuck) == len(left) {
			return cmp.Or(ctx.Err(), failure)
		}
		left = stuck
	}
	return g.tidy(all)
}

// rewrite takes a file to where it is to be, unless it is there already.
func (g *Gate) rewrite(ctx context.Context, task string, r rewrite) error {
	// The content is fetched first, so that as little as possible comes between the look and the write.
	if err := g.fetch(ctx, task, &r.to); err != nil {
		return err
	}
	switch current, err := g.look(r.path); {
	case err != nil, current.like(r.to) && (!r.setsMode || current.Mode == r.to.Mode):
		return err
	case !current.like(r.from) && !current.like(r.to):
		return errChanged
	case r.to.Exists:
		return g.files.Write(r.path, r.to.File, !r.setsMode)
	}
	return g.files.Remove(r.path)
}

// tidy removes the folders that deletions have emptied, and makes the rewrites durable.
func (g *Gate) tidy(rewrites []rewrite) error {
	paths := make([]string, len(rewrites))
	for i, r := range rewrites {
		if paths[i] = r.path; !r.to.Exists {
			g.files.RemoveEmptyParents(r.path)
		}
	}
	return g.files.SyncFolders(paths)
}
