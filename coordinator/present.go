package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// checkTailBytes is how much of a failed check's output goes with a proposal's news.
	checkTailBytes = 4000
	// maxListed is how many proposals get a line of their own, beside those whose diffs must be read.
	maxListed = 40
	// commandDiffBytes is the longest diff by a command that is shown unasked, which leaves lock files out.
	commandDiffBytes = 3000
	// minPageBytes has room for the longest line of a diff.
	minPageBytes = 2 * tool.MaxLineRunes
)

// pageBytes keeps a page small enough to outlast a compaction, after which the lead would have to start the diff again.
func (l *lead) pageBytes() int {
	return min(tool.MaxBytes, max(minPageBytes, loop.Portion(int(l.window))))
}

// mustRead reports whether the lead has yet to see a diff that it has to. What a command wrote needs only its summary.
func (l *lead) mustRead(proposal *pb.Proposal) bool {
	return taskstate.Undecided(proposal) && !proposal.GetAccepted() && !proposal.GetByCommand() && proposal.GetAction() == nil && !l.told[proposal.GetId()].GetShownWhole()
}

// present tells the lead where proposals stand, with the diffs that it has yet to review, as far as the output caps allow.
func (l *lead) present(ctx context.Context, proposals []*pb.Proposal) (string, []*pb.ProposalNews, error) {
	var told strings.Builder
	var all []*pb.ProposalNews
	var unlisted []*pb.Proposal
	failures := map[string]*pb.Check{}
	proposals = slices.Clone(proposals)
	slices.SortStableFunc(proposals, func(a, b *pb.Proposal) int { return l.urgency(b) - l.urgency(a) })
	for i, proposal := range proposals {
		news := &pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()}
		all = append(all, news)
		for _, check := range proposal.GetChecks() {
			if taskstate.Failed(check) && taskstate.Undecided(proposal) && check.GetOutput() != "" {
				failures[check.GetName()] = check
			}
		}
		room := l.pageBytes() - told.Len()
		if i >= maxListed && (room < minPageBytes || !l.mustRead(proposal)) {
			unlisted = append(unlisted, proposal)
			continue
		}
		told.WriteString(report.DescribeProposal(proposal) + "\n")
		if result := proposal.GetAction().GetResult(); result != "" && approvedAndRun(proposal) {
			told.WriteString("It returned:\n" + text.Clip(result, max(room, minPageBytes)) + "\n")
		}
		if !toReview(proposal) || l.told[proposal.GetId()].GetShownWhole() {
			continue
		}
		if proposal.GetByCommand() {
			room = min(room, commandDiffBytes, l.pageBytes()/4-told.Len())
		}
		page, err := l.diffPage(ctx, news, 1, room)
		if err != nil {
			return "", nil, err
		}
		if proposal.GetByCommand() && !news.GetShownWhole() {
			page, news.ShownLines = "[A command wrote this. You may accept it unread, or call read_proposal.]\n", 0
		}
		told.WriteString(page + "\n")
	}
	if len(unlisted) > 0 {
		told.WriteString(summarise(unlisted) + "\n")
	}
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		fmt.Fprintf(&told, "\nCheck %s printed:\n%s\n", name, text.Tail(failures[name].GetOutput(), checkTailBytes))
	}
	return strings.TrimSpace(told.String() + describeAmendments(proposals)), all, nil
}

// urgency puts first what the lead must act on, in case not all can be listed.
func (l *lead) urgency(proposal *pb.Proposal) int {
	switch {
	case proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_CONFLICT, l.mustRead(proposal):
		return 2
	case needsLead(proposal):
		return 1
	}
	return 0
}

// summarise counts proposals by run, state and folder.
func summarise(proposals []*pb.Proposal) string {
	groups := map[string][]*pb.Proposal{}
	for _, proposal := range proposals {
		key := fmt.Sprintf("of %s, %s", proposal.GetRun(), report.State(proposal.GetState()))
		if proposal.GetByCommand() {
			key += ", written by commands"
		}
		groups[key] = append(groups[key], proposal)
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		lines = append(lines, "And "+key+": "+report.Bulk(groups[key]))
	}
	return strings.Join(lines, "\n")
}

// diffPage returns a diff from a line on, within room bytes, and notes in news how much has now been shown.
func (l *lead) diffPage(ctx context.Context, news *pb.ProposalNews, from, room int) (string, error) {
	// Read from its own subject, which only a toolhost can write, since this is what acceptance rests on.
	event, err := l.Bus.Last(ctx, bus.Proposal(l.fold.ID, news.GetId()))
	if err != nil {
		return "", err
	}
	diff, err := patch.ForModel(ctx, l.Bus, event.GetProposal())
	if errors.Is(err, bus.ErrDamaged) {
		return "[Its diff cannot be read: " + err.Error() + "]", nil
	} else if err != nil {
		return "", err
	}
	lines := foldedLines(strings.ToValidUTF8(string(diff), "\uFFFD"))
	var page strings.Builder
	start := min(max(0, from-1), len(lines))
	end := start
	for ; end < len(lines) && end-start < tool.MaxLines && page.Len()+len(lines[end]) <= room; end++ {
		page.WriteString(lines[end])
	}
	if start <= int(l.told[news.GetId()].GetShownLines()) {
		news.ShownLines, news.ShownWhole = int32(end), end == len(lines)
	}
	if end < len(lines) {
		fmt.Fprintf(&page, "[%d of %d lines remain. Read them with read_proposal, offset %d.]\n", len(lines)-end, len(lines), end+1)
	}
	return page.String(), nil
}

// foldedLines splits long lines instead of cutting them: the lead must be able to see every byte.
func foldedLines(diff string) (lines []string) {
	for line := range strings.Lines(diff) {
		for len(line) > tool.MaxLineRunes+1 {
			rest := text.Tail(line, len(line)-tool.MaxLineRunes)
			lines, line = append(lines, line[:len(line)-len(rest)]+" [line continues]\n"), rest
		}
		lines = append(lines, line)
	}
	return lines
}

// describeAmendments tells exactly what a person has left out of proposals, or changed in them.
func describeAmendments(proposals []*pb.Proposal) string {
	var told strings.Builder
	for _, proposal := range proposals {
		if diff := proposal.GetAmendment().GetDiff(); diff != "" && proposal.GetState() != pb.ProposalState_PROPOSAL_STATE_REJECTED {
			fmt.Fprintf(&told, "\n\nThe user did not take %s as you proposed it. This diff goes from your version to theirs. Do not put back what they took out.\n%s", proposal.GetPath(), diff)
		}
	}
	return text.Clip(told.String(), tool.MaxBytes)
}
