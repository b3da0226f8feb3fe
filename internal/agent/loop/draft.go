package loop

import (
	"maps"
	"slices"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Draft is a run's changes so far, by path.
type Draft map[string]*pb.FileChange

// Lay puts changes on top. One that leaves its file as it was takes the path out.
func (d Draft) Lay(changes ...*pb.FileChange) {
	for _, change := range changes {
		if change.GetBase() == change.GetHash() && change.GetBaseMode() == change.GetMode() {
			delete(d, change.GetPath())
		} else {
			d[change.GetPath()] = change
		}
	}
}

// Changes returns the entries, sorted by path.
func (d Draft) Changes() []*pb.FileChange {
	changes := make([]*pb.FileChange, 0, len(d))
	for _, path := range slices.Sorted(maps.Keys(d)) {
		changes = append(changes, d[path])
	}
	return changes
}

// Drafted returns what these results add to a draft, in order.
func Drafted(results ...*pb.ToolResult) (changes []*pb.FileChange) {
	for _, result := range results {
		changes = append(changes, result.GetChanges()...)
	}
	return changes
}
