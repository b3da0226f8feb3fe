package coordinator

import (
	"context"
	"errors"
	"fmt"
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
	// minPageBytes has room for the longest line of a diff.
	minPageBytes = 2 * tool.MaxLineRunes
)

// pageBytes keeps a page small enough to outlast a compaction, after which the lead would have to start the diff again.
func (l *lead) pageBytes() int {
	return min(tool.MaxBytes, max(minPageBytes, loop.Portion(int(l.window))))
}

// present tells the lead where proposals stand, with the diff of each that it
// has yet to review, as far as the output caps allow.
func (l *lead) present(ctx context.Context, proposals []*pb.Proposal) (string, []*pb.ProposalNews, error) {
	var told strings.Builder
	var all []*pb.ProposalNews
	checked := map[string]bool{}
	for _, proposal := range proposals {
		news := &pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()}
		all = append(all, news)
		told.WriteString(report.Standing(proposal) + "\n")
		for _, check := range proposal.GetChecks() {
			if taskstate.Failed(check) && !checked[check.GetId()] {
				checked[check.GetId()] = true
				fmt.Fprintf(&told, "Check %s printed:\n%s\n", check.GetName(), text.Tail(check.GetOutput(), checkTailBytes))
			}
		}
		if toReview(proposal) && !l.told[proposal.GetId()].GetShownWhole() {
			page, err := l.diffPage(ctx, news, 1, l.pageBytes()-told.Len())
			if err != nil {
				return "", nil, err
			}
			told.WriteString(page + "\n")
		}
	}
	return strings.TrimSpace(told.String()), all, nil
}

// diffPage returns a diff from a line on, within room bytes, and notes in news how much has now been shown.
func (l *lead) diffPage(ctx context.Context, news *pb.ProposalNews, from, room int) (string, error) {
	// Read from its own subject, which only a toolhost can write, since this is what acceptance rests on.
	event, err := l.Bus.Last(ctx, bus.Proposal(l.fold.ID, news.GetId()))
	if err != nil {
		return "", err
	}
	diff, err := patch.Of(ctx, l.Bus, event.GetProposal())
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
		fmt.Fprintf(&page, "[%d of %d lines remain. Read them with read_proposal, offset %d, before you accept.]\n", len(lines)-end, len(lines), end+1)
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

func (l *lead) proposal(id string) (*pb.Proposal, error) {
	proposal := read(l.task, func(fold *taskstate.Fold) *pb.Proposal { return fold.Proposal(id) })
	if proposal == nil {
		return nil, fmt.Errorf("this task has no proposal %q", id)
	}
	return proposal, nil
}

func (l *lead) readProposal(ctx context.Context, args tool.ReadProposalArgs) (*pb.ToolResult, error) {
	proposal, err := l.proposal(args.ID)
	if err != nil {
		return tool.Failure(err), nil
	}
	standing := report.Standing(proposal) + "\n"
	news := &pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()}
	page, err := l.diffPage(ctx, news, args.Offset, min(l.pageBytes(), tool.MaxBytes-len(standing)))
	return &pb.ToolResult{Output: standing + page, Proposals: []*pb.ProposalNews{news}}, err
}

func (l *lead) acceptProposal(ctx context.Context, args tool.AcceptArgs) (*pb.ToolResult, error) {
	proposal, err := l.proposal(args.ID)
	if err != nil {
		return tool.Failure(err), nil
	}
	if told := l.told[args.ID]; taskstate.Undecided(proposal) && !proposal.GetAccepted() && !told.GetShownWhole() {
		return tool.Failure(fmt.Errorf("you have not seen all of its diff; call read_proposal with offset %d first", told.GetShownLines()+1)), nil
	}
	return l.decide(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: &pb.Decision{Proposals: []string{args.ID}}}})
}

func (l *lead) rejectProposal(ctx context.Context, args tool.RejectArgs) (*pb.ToolResult, error) {
	if _, err := l.proposal(args.ID); err != nil {
		return tool.Failure(err), nil
	}
	return l.decide(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: &pb.Decision{Proposals: []string{args.ID}, Reason: args.Reason}}})
}

func (l *lead) decide(ctx context.Context, request *pb.GateRequest) (*pb.ToolResult, error) {
	response, err := l.gate(ctx, request)
	if err != nil {
		return nil, err
	}
	if response.GetRefusal() != "" {
		return tool.Failure(errors.New(response.GetRefusal())), nil
	}
	for _, proposal := range response.GetProposals() {
		// The lead's own decision is no news, so it must not end a wait later in this step.
		if !toReview(proposal) {
			l.learn(&pb.ProposalNews{Id: proposal.GetId(), Revision: proposal.GetRevision()})
		}
	}
	told, news, err := l.present(ctx, response.GetProposals())
	return &pb.ToolResult{Output: told, Proposals: news}, err
}
