// Package review prepares a change for a person to read: its files in order, what deserves a look, and diffs with
// line numbers, syntax and changed words. The terminal and the page only draw what it gives them.
package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Kind is what a proposal does.
type Kind string

// The kinds, in the order in which a summary counts them.
const (
	New     Kind = "new"
	Changed Kind = "changed"
	Moved   Kind = "moved"
	Deleted Kind = "deleted"
	Commits Kind = "commits"
	Action  Kind = "action"
)

// File is one entry of a change's list.
type File struct {
	*pb.Proposal
	Kind Kind
	// Flags are the reasons to look at it closely.
	Flags []string
	// Folded is set for a lock file or a generated one with no flag. Its diff is shown only on request.
	Folded bool
}

type flag struct {
	name  string
	holds func(*pb.Proposal) bool
}

var flags = []flag{
	{"conflict", taskstate.InConflict},
	{"merged with later edits", func(p *pb.Proposal) bool { return p.GetReplaces() != "" }},
	{"adds a secret", (*pb.Proposal).GetAddsSecret},
	{"has a mask in place of a secret", (*pb.Proposal).GetAddsMask},
	{"rewrites history", func(p *pb.Proposal) bool { return p.GetGit().GetRewritesHistory() }},
	{"weakens or removes tests", (*pb.Proposal).GetWeakensTests},
	{"CI file", func(p *pb.Proposal) bool { return change.IsCI(p.GetPath()) }},
	{"agent instructions", func(p *pb.Proposal) bool { return taskstate.IsFile(p) && definitions.Instructs(p.GetPath()) }},
}

// FileOf describes one proposal.
func FileOf(proposal *pb.Proposal) File {
	file := File{Proposal: proposal, Kind: Changed}
	switch {
	case taskstate.IsAction(proposal):
		file.Kind = Action
	case taskstate.IsGit(proposal):
		file.Kind = Commits
	case proposal.GetMovedFrom() != "" || proposal.GetMovedTo() != "":
		file.Kind = Moved
	case taskstate.Deletes(proposal):
		file.Kind = Deleted
	case proposal.GetBase() == "":
		file.Kind = New
	}
	for _, flag := range flags {
		if flag.holds(proposal) {
			file.Flags = append(file.Flags, flag.name)
		}
	}
	file.Folded = change.IsGenerated(proposal) && len(file.Flags) == 0 && proposal.GetAmendment() == nil
	return file
}

// Detail says what the kind, the flags and the counts of lines do not, such as "moved from a.txt" or "binary".
func (f File) Detail() string { return strings.Join(report.Details(f.Proposal), ", ") }

// Rank orders files for reading: conflicts, source, commits, actions, and last what is folded.
func (f File) Rank() int {
	return slices.Index([]bool{taskstate.InConflict(f.Proposal), !f.Folded && f.Kind != Commits && f.Kind != Action, f.Kind == Commits, f.Kind == Action, true}, true)
}

// Files lists proposals in the order of reading. A move is listed once, by its new half, unless its old half is in conflict.
func Files(proposals []*pb.Proposal) (files []File) {
	for _, proposal := range proposals {
		if proposal.GetMovedTo() == "" || proposal.GetConflict() != nil {
			files = append(files, FileOf(proposal))
		}
	}
	slices.SortStableFunc(files, func(a, b File) int {
		if a.Kind == Action && b.Kind == Action { // they run in the order made
			return 0
		}
		return cmp.Or(cmp.Compare(a.Rank(), b.Rank()), cmp.Compare(a.GetPath(), b.GetPath()))
	})
	return files
}

// Summary counts files by kind, such as "3 new, 12 changed, 2 deleted".
func Summary(files []File) string {
	counts := map[Kind]int{}
	for _, file := range files {
		counts[file.Kind]++
		if file.Kind == Commits {
			counts[Commits] += len(file.GetGit().GetCommits()) - 1
		}
	}
	var parts []string
	for _, kind := range []Kind{New, Changed, Moved, Deleted} {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
		}
	}
	for _, kind := range []Kind{Commits, Action} {
		if counts[kind] > 0 {
			parts = append(parts, text.Count(counts[kind], strings.TrimSuffix(string(kind), "s")))
		}
	}
	return strings.Join(parts, ", ")
}

// Warnings has a line for the deleted files and one for each flag, so that a summary of thousands hides none.
func Warnings(files []File) (lines []string) {
	const named = 10
	for _, flag := range append([]flag{{string(Deleted), taskstate.Deletes}}, flags...) {
		var paths []string
		for _, file := range files {
			if flag.holds(file.Proposal) {
				paths = append(paths, file.GetPath())
			}
		}
		if len(paths) > 0 {
			lines = append(lines, flag.name+": "+text.List(paths, named))
		}
	}
	return lines
}
