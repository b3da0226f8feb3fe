package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxListedPaths bounds the files named in a result.
const maxListedPaths = 50

// lead is the lead's inbox and its delegation tools. What it has heard is in
// its journal, not its history, so compaction and restarts neither drop nor repeat anything.
type lead struct {
	*task
	state loop.State
	// told is what the lead knows of each proposal. Only the lead's own goroutine uses it.
	told map[string]*pb.ProposalNews
	// window is the smallest that the lead's model has been found to have, in tokens.
	window int32
}

func newLead(t *task) *lead { return &lead{task: t, told: map[string]*pb.ProposalNews{}} }

// remember folds in an event of the lead's journal.
func (l *lead) remember(event *pb.Event) {
	if window := cmp.Or(event.GetModelChosen().GetContextWindow(), event.GetCompacted().GetContextWindow()); window > 0 {
		l.window = min(window, cmp.Or(l.window, window))
	}
	news := event.GetHeard().GetProposals()
	for _, result := range event.GetToolsRan().GetResults() {
		news = append(slices.Clip(news), result.GetProposals()...)
	}
	for _, next := range news {
		l.learn(next)
	}
	if event.GetCompacted().GetClipBytes() > 0 { // a diff may have been cut before the model saw it
		for _, known := range l.told {
			known.ShownLines, known.ShownWhole = 0, false
		}
	}
}

func (l *lead) learn(news *pb.ProposalNews) {
	known := l.told[news.GetId()]
	l.told[news.GetId()] = &pb.ProposalNews{
		Revision:   max(known.GetRevision(), news.GetRevision()),
		ShownLines: max(known.GetShownLines(), news.GetShownLines()),
		ShownWhole: known.GetShownWhole() || news.GetShownWhole(),
	}
}

func (l *lead) run(ctx context.Context, failure error) error {
	if failure != nil {
		return l.journal.Append(ctx, loop.Fail(failure))
	}
	return l.Advance(ctx, runner.Assignment{
		Task: l.fold.ID, ID: l.fold.Own.ID, State: &l.state, Journal: l.journal, Inbox: l, Halt: l.mailbox.Halt, Delegate: l.delegate,
	})
}

// Hear implements loop.Inbox.
func (l *lead) Hear(ctx context.Context, state *loop.State) (*pb.Heard, error) {
	if len(state.Draft()) > 0 {
		return l.proposeOwnEdits(ctx)
	}
	for {
		if heard := l.mailbox.Unheard(state); heard != nil {
			return heard, nil
		}
		if run := read(l.task, unheardRun); run != nil {
			return l.result(ctx, run)
		}
		// An answer stands unless something went wrong: that a change was written is no reason to ask again.
		if changed := read(l.task, l.untold); len(changed) > 0 && (!state.Answered || slices.ContainsFunc(changed, needsLead)) {
			return l.news(ctx, "Proposals have changed:", changed)
		}
		if !state.Answered {
			return nil, nil
		}
		var busy, attended, fresh bool
		l.update(func() { busy, attended, fresh = len(l.fold.Running()) > 0, l.needsPerson(l.fold), l.hasNews(l.fold) })
		var err error
		switch {
		case fresh:
		case busy:
			err = l.await(ctx, l.hasNews)
		case attended:
			err = l.awaitPerson(ctx, l.hasNews)
		default:
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// hasNews reports whether there is something that is worth waking the lead for.
func (l *lead) hasNews(fold *taskstate.Fold) bool {
	return unheardRun(fold) != nil || l.mailbox.Unheard(&l.state) != nil || slices.ContainsFunc(l.untold(fold), needsLead)
}

func unheardRun(fold *taskstate.Fold) *taskstate.RunState {
	for _, run := range fold.SubAgents() {
		if run.Finished != nil && !run.Heard() {
			return run
		}
	}
	return nil
}

// untold returns the proposals that have changed since the lead was last told of them.
func (l *lead) untold(fold *taskstate.Fold) []*pb.Proposal {
	return slices.DeleteFunc(fold.Proposals(), func(proposal *pb.Proposal) bool {
		return proposal.GetRevision() <= l.told[proposal.GetId()].GetRevision()
	})
}

func needsLead(proposal *pb.Proposal) bool {
	return toReview(proposal) || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED ||
		proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_CONFLICT || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE
}

func toReview(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_PROPOSED && !proposal.GetAccepted()
}

// proposeOwnEdits runs after the edits are journaled, so that a replay cannot make them twice.
func (l *lead) proposeOwnEdits(ctx context.Context) (*pb.Heard, error) {
	response, err := l.propose(ctx, l.fold.Own)
	if err == nil {
		err = l.accept(ctx, response.GetProposals())
	}
	if err != nil {
		return nil, err
	}
	heard, err := l.news(ctx, cmp.Or(notProposed(response), "Your edits have become proposals:"), l.untoldOf(l.fold.Own.ID))
	if err != nil {
		return nil, err
	}
	heard.DraftProposed = true
	return heard, nil
}

func notProposed(response *pb.GateResponse) string {
	if response.GetRefusal() == "" {
		return ""
	}
	return "The edits could not be proposed, so they will not be written: " + response.GetRefusal()
}

func (l *lead) untoldOf(run string) []*pb.Proposal {
	return slices.DeleteFunc(read(l.task, l.untold), func(proposal *pb.Proposal) bool { return proposal.GetRun() != run })
}

// result tells how a sub-agent ended, once its draft has become proposals.
func (l *lead) result(ctx context.Context, run *taskstate.RunState) (*pb.Heard, error) {
	response, err := l.propose(ctx, run)
	if err != nil {
		return nil, err
	}
	ended := read(l.task, func(fold *taskstate.Fold) *pb.Run { return report.Describe(fold, run) })
	var told strings.Builder
	fmt.Fprintf(&told, "Sub-agent %s (%s: %s) ended %s.\n", run.ID, ended.GetAgent(), ended.GetDescription(), report.Ending(ended))
	fmt.Fprintf(&told, "It made %s and read %s", text.Count(ended.GetToolCalls(), "tool call"), text.Count(len(ended.GetReadPaths()), "file"))
	if paths := ended.GetReadPaths(); len(paths) > 0 {
		fmt.Fprintf(&told, ": %s", strings.Join(paths[:min(len(paths), maxListedPaths)], ", "))
	}
	told.WriteString(".")
	if answer := ended.GetAnswer(); answer != "" {
		fmt.Fprintf(&told, "\n\nIts answer:\n%s", text.Clip(answer, tool.MaxBytes))
		if len(answer) > tool.MaxBytes {
			fmt.Fprintf(&told, "\n[Cut at %d bytes. For the rest, start a sub-agent with a narrower brief.]", tool.MaxBytes)
		}
	}
	heard, err := l.news(ctx, strings.TrimSpace(told.String()+"\n\n"+notProposed(response)), l.untoldOf(run.ID))
	if err != nil {
		return nil, err
	}
	heard.Runs = []string{run.ID}
	return heard, nil
}

func (l *lead) news(ctx context.Context, opening string, proposals []*pb.Proposal) (*pb.Heard, error) {
	told, news, err := l.present(ctx, proposals)
	return &pb.Heard{Speaker: pb.Speaker_SPEAKER_NEWS, Text: strings.TrimSpace(opening + "\n\n" + told), Proposals: news}, err
}

// Restate implements loop.Inbox.
func (l *lead) Restate() string {
	return read(l.task, func(fold *taskstate.Fold) string {
		var lines []string
		for _, run := range fold.Running() {
			lines = append(lines, fmt.Sprintf("- sub-agent %s (%s: %s) is running", run.ID, run.Started.GetAgent(), run.Started.GetDescription()))
		}
		for _, proposal := range fold.Proposals() {
			if taskstate.Undecided(proposal) {
				lines = append(lines, "- "+report.Standing(proposal))
			}
		}
		if len(lines) == 0 {
			return ""
		}
		return "Still open:\n" + strings.Join(lines, "\n")
	})
}
