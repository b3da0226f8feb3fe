package history

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/contexts"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// entries maps paths from a repository's top to "MODE OBJECT", or to "" where there is no file.
type entries map[string]string

// treeDiff returns the paths that differ between a change's two heads, as the later one has them.
func treeDiff(ctx context.Context, g gitcmd.Git, change *pb.GitChange) (entries, error) {
	from, to := change.GetHeadBefore().GetCommit(), change.GetHeadAfter().GetCommit()
	if from == to {
		return nil, nil
	}
	var emptyTree string
	if from == "" || to == "" {
		emptyTree, _ = g.Run(ctx, "hash-object", "-t", "tree", os.DevNull) // if this fails, so does the next
	}
	listed, err := g.Run(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", cmp.Or(from, emptyTree), cmp.Or(to, emptyTree))
	found := entries{}
	for pair := range slices.Chunk(strings.Split(listed, "\x00"), 2) {
		const newMode, newObject, status = 1, 3, 4
		if fields := strings.Fields(pair[0]); len(fields) > status && fields[status] == "D" {
			found[pair[1]] = ""
		} else if len(fields) > status {
			found[pair[1]] = fields[newMode] + " " + fields[newObject]
		}
	}
	return found, err
}

func (r Repository) readIndex(ctx context.Context) (entries, error) {
	listed, err := r.git().Run(ctx, "ls-files", "-z", "--stage")
	return parseIndexInfo(listed), err
}

func parseIndexInfo(listed string) entries {
	found := entries{}
	for line := range strings.SplitSeq(listed, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) > 1 && fields[0] == "0" {
			found[name] = ""
		} else if len(fields) > 1 {
			found[name] = fields[0] + " " + fields[1]
		}
	}
	return found
}

// indexInfo returns entries as git update-index -z --index-info takes them. Removals go first, since a file may give way to a folder.
func (e entries) indexInfo(change *pb.GitChange) string {
	removal := "0 " + strings.Repeat("0", len(cmp.Or(change.GetHeadBefore().GetCommit(), change.GetHeadAfter().GetCommit())))
	var lines []string
	for name, entry := range e {
		lines = append(lines, cmp.Or(entry, removal)+"\t"+name+"\x00")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// updateIndex sets the entries that differ between a change's heads, and leaves all others as the person has them.
func (r Repository) updateIndex(ctx context.Context, change *pb.GitChange, staged []byte) error {
	wanted, err := treeDiff(ctx, r.git(), change)
	if err != nil || len(wanted) == 0 {
		return err
	}
	maps.Copy(wanted, parseIndexInfo(string(staged)))
	index, err := r.readIndex(ctx)
	maps.DeleteFunc(wanted, func(name, entry string) bool { return index[name] == entry })
	if err != nil || len(wanted) == 0 {
		return err
	}
	// An editor's git status holds the index's lock for a moment now and then.
	const attempts, pause = 5, 200 * time.Millisecond
	for attempt := 1; ; attempt++ {
		_, err := r.git().Feed(ctx, wanted.indexInfo(change), "update-index", "-z", "--index-info")
		if err == nil || attempt == attempts || contexts.Sleep(ctx, pause) != nil {
			return err
		}
	}
}
