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
	pb "github.com/errand/errand/proto/errand/v1"
)

// lead is what a lead has beyond a sub-agent: its team, and news of it. What it has heard is in
// its journal, not its history, so compaction and restarts neither drop nor repeat anything.
type lead struct {
	*task
	state loop.State
	// told is what the lead knows of each proposal. Only the lead's own goroutine uses it.
	told map[string]*pb.ProposalNews
	// window is the smallest that the lead's model has been found to have, in tokens.
	window int32
	// handsOver holds after a step that delegated or accepted, which makes proposals of the lead's draft.
	handsOver bool
	// collected has the finished sub-agents whose drafts have been proposed, with the refusal if that failed.
	collected map[string]string
	// undispatched are sub-agents that have been started and not yet queued.
	undispatched map[string]*pb.RunStarted
	// lastRequested is how the proposals stood after the latest request to write.
	lastRequested proposalSnapshot
}

func newLead(t *task) *lead {
	return &lead{task: t, told: map[string]*pb.ProposalNews{}, collected: map[string]string{}, undispatched: map[string]*pb.RunStarted{}}
}

// remember folds in an event of the lead's journal.
func (l *lead) remember(event *pb.Event) {
	if window := cmp.Or(event.GetModelChosen().GetContextWindow(), event.GetCompacted().GetContextWindow()); window > 0 {
		l.window = min(window, cmp.Or(l.window, window))
	}
	if ran := event.GetToolsRan(); ran != nil {
		l.handsOver = slices.ContainsFunc(ran.GetResults(), func(result *pb.ToolResult) bool {
			return !result.GetFailed() && (result.GetName() == tool.SpawnAgent || result.GetName() == tool.AcceptProposal)
		})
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
		Task: l.fold.ID, ID: l.fold.Own.ID, State: &l.state, Journal: l.journal, Inbox: l, Mailbox: l.mailbox, Team: l, Own: l.ownTools(),
	})
}

// maxRestated bounds the proposals that a compaction lists.
const maxRestated = 50

// Restate implements loop.Team.
func (l *lead) Restate() string {
	return read(l.task, func(fold *taskstate.Fold) string {
		var lines []string
		for _, run := range fold.Running() {
			lines = append(lines, fmt.Sprintf("- sub-agent %s (%s: %s) is running", run.ID, run.Started.GetAgent(), run.Started.GetDescription()))
		}
		open := slices.DeleteFunc(fold.Proposals(), func(proposal *pb.Proposal) bool { return !taskstate.Undecided(proposal) })
		for _, proposal := range open[:min(len(open), maxRestated)] {
			lines = append(lines, "- "+report.DescribeProposal(proposal))
		}
		if len(open) > maxRestated {
			lines = append(lines, summarise(open[maxRestated:]))
		}
		if len(lines) == 0 {
			return ""
		}
		return "Still open:\n" + strings.Join(lines, "\n")
	})
}
