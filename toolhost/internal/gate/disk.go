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

// move takes one file on disk from one version to another.
type move struct {
	path     string
	from, to version
	// setsMode is false if the file keeps whatever permissions it has.
	setsMode bool
}

func movesOf(intent *pb.Intent) (moves []move) {
	for _, write := range intent.GetWrites() {
		change := write.GetChange()
		from, to := outlines(change, write.GetMode())
		moves = append(moves, move{change.GetPath(), from, to, change.GetBaseMode() != change.GetMode()})
	}
	return moves
}

// look returns what is on disk at a path. Nothing is, beyond a link.
func (g *Gate) look(path string) (version, error) {
	file, err := g.files.Own(path)
	if errors.Is(err, workspace.ErrThroughLink) {
		return version{}, nil
	}
	return versionOf(file), err
}

// carryOut makes the moves, and returns the first thing in the way. Deletions go
// first: they make room, and a file may give way to a folder, or the reverse.
func (g *Gate) carryOut(ctx context.Context, task string, moves []move) *pb.Obstacle {
	var first atomic.Pointer[pb.Obstacle]
	blame := func(path string, cause error) {
		if cause != nil {
			first.CompareAndSwap(nil, &pb.Obstacle{Path: path, Cause: strings.ToValidUTF8(cause.Error(), "\uFFFD"), Changed: errors.Is(cause, errChanged)})
		}
	}
	for _, deleting := range []bool{true, false} {
		_ = each(moves, func(m move) error {
			if m.to.Exists != deleting && first.Load() == nil {
				blame(m.path, g.make(ctx, task, m))
			}
			return nil
		})
	}
	if first.Load() == nil {
		blame(".", g.tidy(moves))
	}
	return first.Load()
}

// takeBack undoes whichever of the moves were made: all are tried, since a crash may have got
// further. On a full disk one may need the room that another frees, so it goes on while any succeeds.
func (g *Gate) takeBack(ctx context.Context, task string, moves []move) error {
	var all []move
	for _, m := range moves {
		g.files.Abandon(m.path)
		all = append(all, move{m.path, m.to, m.from, m.setsMode})
	}
	for left := all; len(left) > 0; {
		var failure error
		stuck := slices.DeleteFunc(slices.Clone(left), func(m move) bool {
			err := g.make(ctx, task, m)
			if now, lookErr := g.look(m.path); err == nil || lookErr != nil || !now.like(m.from) {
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

// make takes a file to where it is to be, unless it is there already.
func (g *Gate) make(ctx context.Context, task string, m move) error {
	// The content is fetched first, so that as little as possible comes between the look and the write.
	if err := g.fetch(ctx, task, &m.to); err != nil {
		return err
	}
	switch current, err := g.look(m.path); {
	case err != nil, current.like(m.to) && (!m.setsMode || current.Mode == m.to.Mode):
		return err
	case !current.like(m.from) && !current.like(m.to):
		return errChanged
	case m.to.Exists:
		return g.files.Write(m.path, m.to.File, !m.setsMode)
	}
	return g.files.Remove(m.path)
}

// tidy removes the folders that deletions have emptied, and makes the moves durable.
func (g *Gate) tidy(moves []move) error {
	paths := make([]string, len(moves))
	for i, m := range moves {
		if paths[i] = m.path; !m.to.Exists {
			g.files.RemoveEmptyParents(m.path)
		}
	}
	return g.files.SyncFolders(paths)
}
