package report

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// MaxListed is how many of a run's files people are shown one by one. More are summed up.
	MaxListed = 30
	// maxFolders bounds the folders that a summary names.
	maxFolders = 12
)

// Groups returns each proposal by itself, except that many of one run that stand alike come together.
func Groups(proposals []*pb.Proposal) (groups [][]*pb.Proposal) {
	type groupKey struct {
		run, reason string
		state       pb.ProposalState
	}
	of := func(proposal *pb.Proposal) groupKey {
		return groupKey{proposal.GetRun(), proposal.GetReason(), proposal.GetState()}
	}
	alike := map[groupKey][]*pb.Proposal{}
	for _, proposal := range proposals {
		if proposal.GetAction() == nil {
			alike[of(proposal)] = append(alike[of(proposal)], proposal)
		}
	}
	for _, proposal := range proposals {
		if group := alike[of(proposal)]; len(group) <= MaxListed || proposal.GetAction() != nil {
			groups = append(groups, []*pb.Proposal{proposal})
		} else if group[0] == proposal {
			groups = append(groups, group)
		}
	}
	return groups
}

// Bulk sums up many proposals, such as "2000 files (+2000 -2000) in src/ (1990), docs/ (10)".
func Bulk(proposals []*pb.Proposal) string {
	var added, removed int32
	var deleted int
	for _, proposal := range proposals {
		added, removed = added+proposal.GetAddedLines(), removed+proposal.GetRemovedLines()
		if taskstate.Deletes(proposal) {
			deleted++
		}
	}
	extent := fmt.Sprintf("+%d -%d", added, removed)
	if deleted > 0 {
		extent += fmt.Sprintf(", %d deleted", deleted)
	}
	paths := make([]string, len(proposals))
	for i, proposal := range proposals {
		paths[i] = proposal.GetPath()
	}
	return fmt.Sprintf("%s (%s) in %s", text.Count(len(proposals), "file"), extent, Folders(paths))
}

// Folders counts paths by folder, as deep as a short list allows.
func Folders(paths []string) string {
	var counts map[string]int
	for depth := 3; depth > 0 && (counts == nil || len(counts) > maxFolders); depth-- {
		counts = map[string]int{}
		for _, name := range paths {
			parts := strings.Split(path.Dir(name), "/")
			counts[strings.Join(parts[:min(depth, len(parts))], "/")]++
		}
	}
	var folders []string
	for _, folder := range slices.Sorted(maps.Keys(counts)) {
		folders = append(folders, fmt.Sprintf("%s/ (%d)", folder, counts[folder]))
	}
	return text.List(folders, maxFolders)
}
