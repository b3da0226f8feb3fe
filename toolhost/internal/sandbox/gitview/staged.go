package gitview

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// SubmoduleMode is the mode of an index entry that names another repository's commit.
const SubmoduleMode = "160000"

// IndexEntry is a path's mode and object in an index. Both are empty if it is not there.
type IndexEntry struct{ Mode, Object string }

// StagedChange is what a command did to one path of the index. The path is relative to the repository's top.
type StagedChange struct {
	Path          string
	Before, After IndexEntry
}

// ReadIndex returns the entries of the index in a folder of Write's.
func (repo *Repository) ReadIndex(ctx context.Context, dir string) (map[string]IndexEntry, error) {
	if info, err := os.Lstat(dir + "/index"); err != nil || !info.Mode().IsRegular() || info.ModTime().Equal(repo.indexed) {
		return repo.entries, nil
	}
	return repo.listIndex(ctx, dir+"/index")
}

// Staged compares an index with the real repository's.
func (repo *Repository) Staged(after map[string]IndexEntry) (changes []StagedChange) {
	before := repo.entries
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] != after[name] {
			changes = append(changes, StagedChange{name, before[name], after[name]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[name]; !kept {
			changes = append(changes, StagedChange{Path: name, Before: before[name]})
		}
	}
	return changes
}

// listIndex reads an index with the real repository's configuration, never with one that a command could have written.
// An empty name means the repository's own index.
func (repo *Repository) listIndex(ctx context.Context, index string) (map[string]IndexEntry, error) {
	list := workspace.Git(ctx, repo.Top, "ls-files", "-z", "--stage")
	if index != "" {
		list.Env = append(list.Env, "GIT_INDEX_FILE="+index)
	}
	listed, err := output(list)
	entries := map[string]IndexEntry{}
	for line := range strings.SplitSeq(listed, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = IndexEntry{fields[0], fields[1]}
		}
	}
	return entries, err
}
