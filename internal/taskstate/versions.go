package taskstate

import (
	"maps"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// worthErasing is the size from which a content costs more to keep than to erase.
const worthErasing = 64 << 10

// versions has the large contents that a task's drafts have had, and whether the history still needs each.
type versions map[string]bool

func (v versions) note(results []*pb.ToolResult) {
	for _, change := range loop.Drafted(results...) {
		if hash := change.GetHash(); change.GetSize() >= worthErasing && !v[hash] {
			v[hash] = false
		}
	}
	for _, result := range results {
		for _, image := range result.GetImages() {
			v[image.GetBlob()] = true
		}
	}
}

// OutdatedVersions returns the large contents that drafts had on their way, and that nothing names any more.
// It holds only once every run has ended: until then any of them may come to the same content.
func (f *Fold) OutdatedVersions() []string {
	needed := maps.Clone(f.versions)
	keep := func(hashes ...string) {
		for _, hash := range hashes {
			delete(needed, hash)
		}
	}
	for _, proposal := range f.Proposals() {
		keep(proposal.GetBase(), proposal.GetHash(), proposal.GetMovedBase(), proposal.GetMaskedDiff())
	}
	for _, run := range f.runs {
		for _, change := range run.Draft {
			keep(change.GetBase(), change.GetHash())
		}
	}
	for _, check := range f.Executions() {
		keep(check.GetOutputBlob())
	}
	for _, attachment := range f.Opened.GetTask().GetAttachments() {
		keep(attachment.GetImage().GetBlob())
	}
	maps.DeleteFunc(needed, func(_ string, isImage bool) bool { return isImage })
	return slices.Sorted(maps.Keys(needed))
}
