// Package change is the set of proposals that a decision is about.
package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Change is proposals that are reviewed, checked and written together, in the order in which they were made.
type Change []*pb.Proposal

// Where returns the part that qualifies.
func (c Change) Where(qualifies func(*pb.Proposal) bool) (part Change) {
	for _, proposal := range c {
		if qualifies(proposal) {
			part = append(part, proposal)
		}
	}
	return part
}

// Any reports whether one of its proposals qualifies.
func (c Change) Any(qualifies func(*pb.Proposal) bool) bool { return slices.ContainsFunc(c, qualifies) }

// Split returns the part that is chosen, and the rest. A move is two proposals, and choosing either takes both.
// Choosing commits takes their files.
func (c Change) Split(chosen func(*pb.Proposal) bool) (part, rest Change) {
	taken := map[string]bool{}
	for _, proposal := range c.Where(chosen) {
		taken[proposal.GetId()], taken[proposal.GetPartner()] = true, true
		if proposal.GetGit() != nil {
			for _, file := range c.FilesOf(proposal) {
				taken[file.GetId()] = true
			}
		}
	}
	return c.Where(func(p *pb.Proposal) bool { return taken[p.GetId()] }), c.Where(func(p *pb.Proposal) bool { return !taken[p.GetId()] })
}

// FilesOf returns the proposals for the files that a proposal's commits change.
func (c Change) FilesOf(commits *pb.Proposal) Change {
	paths := map[string]bool{}
	for _, path := range commits.GetGit().GetPaths() {
		paths[path] = true
	}
	return c.Where(func(proposal *pb.Proposal) bool { return taskstate.IsFile(proposal) && paths[proposal.GetPath()] })
}

// FilesAndActions separates what is written from what is called.
func (c Change) FilesAndActions() (files, actions Change) { return c.Split(taskstate.IsFile) }

// ByRun splits it by the run that made each proposal.
func (c Change) ByRun() []Change { return c.groupBy((*pb.Proposal).GetRun) }

// ByTask splits it by task.
func (c Change) ByTask() []Change { return c.groupBy((*pb.Proposal).GetTask) }

// groupBy keeps the groups in the order in which they first appear.
func (c Change) groupBy(key func(*pb.Proposal) string) (groups []Change) {
	positions := map[string]int{}
	for _, proposal := range c {
		at, known := positions[key(proposal)]
		if !known {
			at, groups = len(groups), append(groups, nil)
			positions[key(proposal)] = at
		}
		groups[at] = append(groups[at], proposal)
	}
	return groups
}

// IDs returns the ids of its proposals.
func (c Change) IDs() (ids []string) {
	for _, proposal := range c {
		ids = append(ids, proposal.GetId())
	}
	return ids
}

// Revision grows whenever one of its proposals changes, or one is added.
func (c Change) Revision() (sum int64) {
	for _, proposal := range c {
		sum += int64(proposal.GetRevision())
	}
	return sum
}

// Fingerprint identifies the bytes that it would write. A check's result holds for one fingerprint.
func (c Change) Fingerprint() string {
	var parts strings.Builder
	for _, proposal := range c {
		fmt.Fprint(&parts, proposal.GetId(), " ", proposal.GetHash(), " ")
	}
	return parts.String()
}

// Checks returns the results of its required checks, each once.
func (c Change) Checks() (checks []*pb.Check) {
	for _, proposal := range c {
		for _, check := range proposal.GetChecks() {
			if !slices.ContainsFunc(checks, func(other *pb.Check) bool {
				return other.GetId() == check.GetId() && other.GetName() == check.GetName()
			}) {
				checks = append(checks, check)
			}
		}
	}
	return checks
}
