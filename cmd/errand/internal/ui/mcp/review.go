package mcp

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// checkTailBytes is how much of a failed check's output goes with a diff.
const checkTailBytes = 2000

// change names a diff. The id alone would not: a proposal takes over the base of one that it supersedes.
type change struct{ proposal, base, hash string }

func changeOf(patch *pb.Patch) change {
	proposal := patch.GetProposal()
	return change{proposal.GetId(), proposal.GetBase(), proposal.GetHash()}
}

type progress struct {
	lines int
	whole bool
}

type proposalsArgs struct {
	IDs []string `json:"ids" jsonschema:"proposal ids, or a run's id for all its files"`
}

type rejectArgs struct {
	IDs    []string `json:"ids" jsonschema:"proposal ids"`
	Reason string   `json:"reason" jsonschema:"why; a lead that is still running hears it"`
}

// heading says a proposal's state and how its checks went.
func heading(proposal *pb.Proposal) string {
	var out strings.Builder
	out.WriteString(describeProposal(proposal) + "\n")
	for _, check := range proposal.GetChecks() {
		fmt.Fprintf(&out, "Check %s %s\n", check.GetName(), report.CheckState(check.GetState()))
		if check.GetState() == pb.CheckState_CHECK_STATE_FAILED {
			for line := range strings.Lines(text.Tail(check.GetOutput(), checkTailBytes)) {
				out.WriteString("| " + strings.TrimSuffix(line, "\n") + "\n") // so that it cannot pose as a diff
			}
		}
	}
	return out.String()
}

// pagedDiffs is all that read_diff shows of one id.
type pagedDiffs struct {
	id    string
	lines []string
	// spans has where each diff starts and ends among the lines.
	spans map[change][2]int
}

// diffsFor reads the diffs for a first page, and keeps them for the later ones, whose offsets are into that text.
// A diff that changes meanwhile does not count as read, since it is another change.
func (s *session) diffsFor(ctx context.Context, args pageArgs) (*pagedDiffs, error) {
	if kept := s.paging.Load(); kept != nil && kept.id == args.ID && args.Offset > 1 {
		return kept, nil
	}
	patches, err := s.patches(ctx, args.ID)
	if err != nil {
		return nil, err
	}
	diffs := &pagedDiffs{id: args.ID, spans: map[change][2]int{}}
	for _, patch := range patches {
		diffs.lines = append(diffs.lines, splitLines(heading(patch.GetProposal()))...)
		first := len(diffs.lines)
		diffs.lines = append(diffs.lines, splitLines(string(patch.GetDiff()))...)
		diffs.spans[changeOf(patch)] = [2]int{first, len(diffs.lines)}
	}
	s.paging.Store(diffs)
	return diffs, nil
}

func (s *session) readDiff(ctx context.Context, _ *mcp.CallToolRequest, args pageArgs) (string, error) {
	diffs, err := s.diffsFor(ctx, args)
	if err != nil || len(diffs.spans) == 0 {
		return args.ID + " has no proposals.", err
	}
	shown := newPage(diffs.lines, args.Offset)
	s.mu.Lock()
	defer s.mu.Unlock()
	for diff, span := range diffs.spans {
		if reached := span[0] + s.read[diff].lines; shown.start <= reached && reached <= shown.end {
			s.read[diff] = progress{lines: min(shown.end, span[1]) - span[0], whole: shown.end >= span[1]}
		}
	}
	return shown.text("read_diff", args.ID), nil
}

func (s *session) hasRead(patch *pb.Patch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read[changeOf(patch)].whole
}

func (s *session) accept(ctx context.Context, _ *mcp.CallToolRequest, args proposalsArgs) (string, error) {
	patches, err := s.named(ctx, args.IDs)
	if err != nil {
		return "", err
	}
	tasks := map[string]bool{}
	for _, patch := range patches {
		if !s.hasRead(patch) && !patch.GetProposal().GetByCommand() {
			return "", fmt.Errorf("you have not seen all of %s: read it with read_diff, from its first line to its last", patch.GetProposal().GetId())
		}
		tasks[patch.GetProposal().GetTask()] = true
	}
	for task := range tasks {
		if err := s.requireOwnAllowList(ctx, task); err != nil {
			return "", err
		}
	}
	return decided(s.client.Accept(ctx, seen(patches)...))
}

func (s *session) reject(ctx context.Context, _ *mcp.CallToolRequest, args rejectArgs) (string, error) {
	patches, err := s.named(ctx, args.IDs)
	if err != nil {
		return "", err
	}
	return decided(s.client.Decline(ctx, args.Reason, idsOf(patches)...))
}

// decided tells what a decision changed. A refused one may have changed something too: it may have made a merge.
func decided(changed *pb.ProposalList, err error) (string, error) {
	said := describeProposals(changed.GetProposals())
	if notice := changed.GetNotice(); notice != "" {
		said = notice + "\n" + said
	}
	if err != nil && said != "" {
		err = fmt.Errorf("%w\n%s", err, said)
	}
	return said, err
}
