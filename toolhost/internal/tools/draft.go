package tools

import (
	"context"
	"maps"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// storesAtOnce hides the broker's round trips when a call changes many files.
const storesAtOnce = 16

// Change is what a call does to one path of the run's view.
type Change struct {
	Path          string
	Before, After workspace.File
	// Typed is set if the model wrote any of the new content itself.
	Typed bool
}

// HasRead reports whether the run has read a file as it is now, or the file does not exist.
func (c *Call) HasRead(path string, file workspace.File) bool {
	hash := hashOf(file)
	return !file.Exists || slices.ContainsFunc(c.Seen, func(seen *pb.FileVersion) bool { return seen.GetPath() == path && seen.GetHash() == hash })
}

// Entry returns the draft's entry for a path once a change is made to it.
func (c *Call) Entry(change Change) *pb.FileChange {
	entry := &pb.FileChange{Path: change.Path, Base: hashOf(change.Before), Hash: hashOf(change.After), ByCommand: !change.Typed, Size: int64(len(change.After.Content))}
	baseMode := change.Before.Mode
	if earlier := c.Draft[change.Path]; earlier != nil {
		entry.Base, entry.ByCommand = earlier.GetBase(), entry.GetByCommand() && (earlier.GetByCommand() || !change.After.Exists)
		baseMode = patch.FileMode(earlier.GetBaseMode(), c.Base.Mode(change.Path))
		if change.After.Exists {
			entry.MovedFrom = earlier.GetMovedFrom()
		}
	}
	entry.BaseMode, entry.Mode = patch.Modes(workspace.File{Mode: baseMode, Exists: entry.GetBase() != ""}, change.After)
	return entry
}

// Propose stores both sides of each change, and returns the result that adds them to the run's draft.
func (c *Call) Propose(ctx context.Context, output string, changes ...Change) (*pb.ToolResult, error) {
	entries := make([]*pb.FileChange, len(changes))
	draft := maps.Clone(c.Draft)
	for i, change := range changes {
		entries[i] = c.Entry(change)
		draft[change.Path] = entries[i]
	}
	c.markMoves(changes, entries)
	for _, entry := range entries {
		if err := c.Permit(entry, draft); err != nil {
			return nil, err
		}
	}
	var stores errgroup.Group
	stores.SetLimit(storesAtOnce)
	store := func(file workspace.File) {
		if file.Exists {
			stores.Go(func() error {
				_, err := c.Blobs.PutBlob(ctx, c.Task, file.Content)
				return err
			})
		}
	}
	for _, change := range changes {
		if c.Draft[change.Path] == nil {
			store(change.Before)
		}
		store(change.After)
	}
	return &pb.ToolResult{Output: output, Changes: entries}, stores.Wait()
}

// markMoves pairs each new file with a deleted one that had its content or, failing that, its name.
func (c *Call) markMoves(changes []Change, entries []*pb.FileChange) {
	byContent := func(name string, file workspace.File) string {
		if len(file.Content) == 0 { // empty files are all alike
			return path.Base(name)
		}
		return hashOf(file)
	}
	byName := func(name string, _ workspace.File) string { return path.Base(name) }
	paired := make([]bool, len(changes))
	for _, key := range []func(string, workspace.File) string{byContent, byName} {
		gone := map[string][]int{}
		for i, change := range changes {
			if !change.After.Exists && !paired[i] {
				gone[key(change.Path, change.Before)] = append(gone[key(change.Path, change.Before)], i)
			}
		}
		for i, change := range changes {
			if len(gone) == 0 || entries[i].GetBase() != "" || change.Before.Exists || paired[i] {
				continue
			}
			k := key(change.Path, change.After)
			if len(gone[k]) == 0 {
				continue
			}
			from := gone[k][0]
			gone[k], paired[i], paired[from] = gone[k][1:], true, true
			entries[i].MovedFrom = changes[from].Path
			if earlier := c.Draft[changes[from].Path]; earlier != nil {
				entries[i].ByCommand = entries[i].GetByCommand() && earlier.GetByCommand() // moving typed text does not launder it
				if earlier.GetBase() == "" {
					entries[i].MovedFrom = earlier.GetMovedFrom()
				}
			}
		}
	}
}

func hashOf(file workspace.File) string {
	if !file.Exists {
		return ""
	}
	return bus.Hash(file.Content)
}
