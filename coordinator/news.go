package coordinator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// maxListedPaths bounds the files named in a result.
	maxListedPaths = 50
	// maxListedCommands bounds a sub-agent's last commands in its result.
	maxListedCommands = 5
	notProposed       = "The edits could not be proposed, so they will not be written: "
)

// Hear implements loop.Inbox.
func (l *lead) Hear(ctx context.Context, state *loop.State) (*pb.Heard, error) {
	if heard := l.mailbox.Unheard(state); heard != nil {
		return heard, nil
	}
	if run := read(l.task, unheardRun); run != nil {
		if refusal, collected := l.collected[run.ID]; collected {
			return l.result(ctx, run, refusal)
		}
		return nil, nil // it has only just ended, and CarryOut comes first
	}
	// Once the lead has answered or is waiting, wake it only if something went wrong, and not to say that a file was written.
	resting := state.Answered || (state.Waiting && len(read(l.task, (*taskstate.Fold).Running)) > 0)
	if changed := read(l.task, l.unannounced); len(changed) > 0 && (!resting || slices.ContainsFunc(changed, needsLead)) {
		opening := "Proposals have changed:"
		if state.Answered && slices.ContainsFunc(changed, taskstate.BlockedByCheck) {
			opening = "A required check failed, so nothing was written. Your reads still show these changes. Mend the cause and answer again, or give up and say why."
		}
		return l.news(ctx, opening, changed)
	}
	return nil, nil
}

// hasNews reports whether there is something that is worth waking the lead for.
func (l *lead) hasNews(fold *taskstate.Fold) bool {
	return unheardRun(fold) != nil || l.mailbox.Unheard(&l.state) != nil || slices.ContainsFunc(l.unannounced(fold), needsLead)
}

func unheardRun(fold *taskstate.Fold) *taskstate.RunState {
	for _, run := range fold.SubAgents() {
		if run.Finished != nil && !run.Heard() {
			return run
		}
	}
	return nil
}

// unannounced returns the proposals that have changed since the lead was last told of them.
func (l *lead) unannounced(fold *taskstate.Fold) []*pb.Proposal {
	return slices.DeleteFunc(fold.Proposals(), func(proposal *pb.Proposal) bool {
		return proposal.GetRevision() <= l.told[proposal.GetId()].GetRevision()
	})
}

func needsLead(proposal *pb.Proposal) bool {
	return toReview(proposal) || taskstate.BlockedByCheck(proposal) || approvedAndRun(proposal) || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED ||
		proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_CONFLICT || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE
}

func approvedAndRun(proposal *pb.Proposal) bool {
	action, ok := taskstate.AsAction(proposal)
	return ok && action.RanOnApproval()
}

func toReview(proposal *pb.Proposal) bool {
	return isProposed(proposal) && !proposal.GetAccepted()
}

// result tells how a sub-agent ended.
func (l *lead) result(ctx context.Context, run *taskstate.RunState, refusal string) (*pb.Heard, error) {
	ended := read(l.task, func(fold *taskstate.Fold) *pb.Run { return report.Describe(fold, run) })
	var told strings.Builder
	fmt.Fprintf(&told, "Sub-agent %s (%s: %s) ended %s.\n", run.ID, ended.GetAgent(), ended.GetDescription(), report.Ending(ended))
	fmt.Fprintf(&told, "It made %s and read %s", text.Count(ended.GetToolCalls(), "tool call"), text.Count(len(ended.GetReadPaths()), "file"))
	if paths := ended.GetReadPaths(); len(paths) > 0 {
		told.WriteString(": " + text.List(paths, maxListedPaths))
	}
	told.WriteString(".")
	if ran := lastExecutions(read(l.task, (*taskstate.Fold).Executions), run.ID); len(ran) > 0 {
		told.WriteString("\nWhat it last ran:\n- " + strings.Join(ran, "\n- "))
	}
	if running := read(l.task, (*taskstate.Fold).Running); len(running) > 0 {
		fmt.Fprintf(&told, "\nSub-agents still running: %d.", len(running))
	}
	if answer := ended.GetAnswer(); answer != "" {
		fmt.Fprintf(&told, "\n\nIts answer:\n%s", text.Clip(answer, tool.MaxBytes))
		if len(answer) > tool.MaxBytes {
			fmt.Fprintf(&told, "\n[Cut at %d bytes. For the rest, start a sub-agent with a narrower brief.]", tool.MaxBytes)
		}
	}
	if refusal != "" {
		told.WriteString("\n\n" + notProposed + refusal)
	}
	its := slices.DeleteFunc(read(l.task, l.unannounced), func(proposal *pb.Proposal) bool { return proposal.GetRun() != run.ID })
	heard, err := l.news(ctx, told.String(), its)
	heard.Runs = []string{run.ID}
	return heard, err
}

// lastExecutions gives the latest result of each check that a run ran, and of its last few commands.
func lastExecutions(all []*pb.Check, run string) (lines []string) {
	seen, commands := map[string]bool{}, 0
	for _, check := range slices.Backward(all) {
		name := report.Execution(check)
		if check.GetRun() != run || seen[name] {
			continue
		}
		seen[name] = true
		_, isCommand := taskstate.AsCommand(check)
		if isCommand {
			commands++
			if commands > maxListedCommands {
				continue
			}
		}
		state := report.CheckState(check.GetState())
		if check.GetBackground() {
			continue
		}
		if isCommand && !taskstate.Failed(check) { // a pipeline can end well around a failing test
			state = "exit status 0"
		}
		lines = append(lines, name+": "+state)
	}
	slices.Reverse(lines)
	return lines
}

func (l *lead) news(ctx context.Context, opening string, proposals []*pb.Proposal) (*pb.Heard, error) {
	told, news, err := l.present(ctx, proposals)
	return &pb.Heard{Speaker: pb.Speaker_SPEAKER_NEWS, Text: strings.TrimSpace(opening + "\n\n" + told), Proposals: news}, err
}
