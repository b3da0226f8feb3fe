package term

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// fewRows is how many runs, proposals or paths a short summary lists before it counts those that went well.
const fewRows = 10

// Result ends a run: the answer on Out, and a short summary on Err.
func (p *Printer) Result(task *pb.Report) {
	answer := p.outScreen.taskAnswer(task)
	if task.GetTyped() && task.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED {
		p.err(p.errScreen.answer(task.GetAnswer(), 0)...) // a script parses what is on Out
	} else {
		p.out(answer...)
	}
	brief := summary{task: task, width: p.errScreen.width(), short: true}
	lines := sections(brief.lines(), p.advice(brief.next()))
	if len(answer) > 0 {
		lines = append([]string{""}, lines...)
	}
	p.err(lines...)
}

// Report prints a task's answer and its whole summary on Out.
func (p *Printer) Report(task *pb.Report) {
	whole := summary{task: task, width: p.outScreen.width()}
	p.out(sections(p.outScreen.taskAnswer(task), whole.lines(), whole.next())...)
}

type summary struct {
	task  *pb.Report
	width int
	short bool
}

// lines puts the verdict last, where the eye lands.
func (s summary) lines() []string {
	return sections(s.runs(), s.proposals(), slices.Concat(s.verdict(), s.spending(), s.redone()))
}

func (s summary) runs() []string {
	runs := slices.Clone(s.task.GetRuns())
	var folded []string
	if s.short && len(runs) > fewRows {
		others := slices.DeleteFunc(runs[1:], func(run *pb.Run) bool { return run.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED })
		slices.SortStableFunc(others, func(a, b *pb.Run) int {
			return cmp.Or(cmp.Compare(a.GetOutcome(), b.GetOutcome()), cmp.Compare(report.Why(a), report.Why(b)))
		})
		if n := len(runs) - 1 - len(others); n > 0 {
			folded = []string{fmt.Sprintf("and %d more %s%s", n, draw.Outcome(pb.Outcome_OUTCOME_DELIVERED), s.seeAll())}
		}
		runs = runs[:1+len(others)]
	}
	list := table{head: []string{"RUN", "AGENT", "OUTCOME", "STEPS", "TOKENS", "BRIEF"}, prose: true}
	for _, run := range runs {
		list.add([]string{
			draw.Line(run.GetId()), draw.Line(run.GetAgent()), draw.StatusOrOutcome(run.GetStatus(), run.GetOutcome()),
			fmt.Sprintf("%5d", run.GetSteps()), fmt.Sprintf("%6s", draw.Amount(run.GetInputTokens()+run.GetOutputTokens())),
			draw.Line(run.GetDescription()),
		}, why(run), draw.Line(run.GetWaiting()))
	}
	return append(list.lines(s.width), folded...)
}

func why(run *pb.Run) string {
	return draw.OutcomeInk(run.GetOutcome()).On(draw.Line(report.Why(run)))
}

func (s summary) proposals() []string {
	all := s.task.GetProposals()
	if !s.short || len(all) <= fewRows {
		return proposalLines(all, s.width)
	}
	var shown []*pb.Proposal
	quiet := []pb.ProposalState{pb.ProposalState_PROPOSAL_STATE_APPLIED, pb.ProposalState_PROPOSAL_STATE_SUPERSEDED}
	settled := map[pb.ProposalState]int{}
	for _, proposal := range all {
		if state := proposal.GetState(); slices.Contains(quiet, state) && !slices.ContainsFunc(proposal.GetChecks(), notPassed) {
			settled[state]++
		} else {
			shown = append(shown, proposal)
		}
	}
	lines := proposalLines(shown, s.width)
	for _, state := range quiet {
		if n := settled[state]; n > 0 {
			lines = append(lines, text.Count(n, "proposal")+" "+draw.State(state)+s.seeAll())
		}
	}
	return lines
}

func notPassed(check *pb.Check) bool { return check.GetState() != pb.CheckState_CHECK_STATE_PASSED }

func (s summary) seeAll() string {
	return draw.Faint.On(" (errand show " + draw.Line(s.task.GetId()) + ")")
}

func (s summary) verdict() []string {
	task := s.task
	headline := draw.StatusOrOutcome(task.GetStatus(), task.GetOutcome()) + " " + draw.Line(task.GetId())
	if task.GetStartedAt() != nil && task.GetEndedAt() != nil {
		headline += " in " + draw.Duration(task.GetEndedAt().AsTime().Sub(task.GetStartedAt().AsTime()))
	}
	if reason := draw.Line(report.WhyTask(task)); reason != "" {
		headline += ": " + reason
	}
	lines := draw.Wrap(headline, s.width)
	if by := task.GetSubmittedBy(); by != "" && !s.short {
		lines = append(lines, s.fact("By", draw.Line(by))...)
	}
	if branch := draw.Name(task.GetBranch()); task.GetCommit() != "" {
		lines = append(lines, s.fact("Commit", fmt.Sprintf("%.12s on the branch %s", draw.Line(task.GetCommit()), branch))...)
	} else if branch != "" && task.GetStatus() == pb.Status_STATUS_FINISHED {
		lines = append(lines, s.fact("Commit", "none was made on the branch "+branch)...)
	}
	if tested := draw.Tested(task); tested != "" {
		lines = append(lines, s.fact("Changes", tested)...)
	}
	undelivered := draw.Tally{}
	for _, run := range task.GetRuns() {
		if draw.Undelivered(run.GetOutcome()) {
			undelivered[run.GetOutcome()]++
		}
	}
	if len(undelivered) > 0 && len(task.GetRuns()) > 1 {
		lines = append(lines, s.fact("Beware", undelivered.String()+" among "+text.Count(len(task.GetRuns()), "run"))...)
	}
	return lines
}

func (s summary) fact(label, fact string) []string {
	return draw.Hang(draw.Faint.On(draw.Pad(label, 8)), fact, s.width)
}

func (s summary) spending() []string {
	task := s.task
	total := task.GetInputTokens() + task.GetOutputTokens()
	if total == 0 {
		return nil
	}
	tokens := draw.Tokens(task.GetInputTokens(), task.GetCachedTokens(), task.GetOutputTokens()) + "; cost " + draw.Cost(task.CostUsd)
	if task.GetTokensEstimated() {
		tokens += "; partly estimated, as the server reported no usage"
	}
	lines := s.fact("Tokens", tokens)
	if wasted := task.GetWastedTokens(); wasted > 0 {
		share := "under 1%"
		if percent := 100 * wasted / total; percent > 0 {
			share = fmt.Sprintf("%d%%", percent)
		}
		lines = append(lines, s.fact("Wasted", share+" of the tokens went to runs that delivered nothing")...)
	}
	return lines
}

func (s summary) redone() []string {
	var paths []string
	for _, run := range s.task.GetRuns() {
		for _, path := range run.GetRedonePaths() {
			paths = append(paths, draw.Name(path))
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if len(paths) == 0 {
		return nil
	}
	count := text.Count(len(paths), "file")
	if s.short && len(paths) > fewRows {
		paths = append(paths[:fewRows], "…")
	}
	return s.fact("Redone", "the lead read again "+count+" that a sub-agent had read: "+strings.Join(paths, ", "))
}

func (s summary) next() []string {
	id := draw.Line(s.task.GetId())
	var lines []string
	switch s.task.GetStatus() {
	case pb.Status_STATUS_INTERRUPTED:
		lines = append(lines, command("Carry on", report.Resumption(s.task)))
	case pb.Status_STATUS_QUEUED, pb.Status_STATUS_RUNNING:
		lines = append(lines, command("Follow", "watch "+id))
	}
	return append(lines, decisions(s.task.GetProposals(), id)...)
}

// decisions lists the commands that decide on the undecided proposals of an id.
func decisions(proposals []*pb.Proposal, id string) []string {
	if at := slices.IndexFunc(proposals, taskstate.Writing); at >= 0 {
		if proposals[at].GetUndoing() {
			return []string{command("Finish", "undo "+id)}
		}
		return []string{command("Review", "diff "+id), command("Finish", "approve "+id), command("Discard", "reject "+id)}
	}
	undecided, conflicts := 0, 0
	for _, proposal := range proposals {
		if taskstate.Undecided(proposal) {
			undecided++
		}
		if proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_CONFLICT {
			conflicts++
		}
	}
	if undecided == 0 {
		return nil
	}
	lines := []string{command("Review", "diff "+id)}
	switch {
	case conflicts == 0 && slices.ContainsFunc(proposals, taskstate.BlockedByCheck):
		lines = append(lines, command("Force", "approve --despite-checks "+id))
	case conflicts == 0:
		lines = append(lines, command("Write", "approve "+id))
	case conflicts == undecided:
	default: // all or none: a conflict would hold up the rest
		lines = append(lines, command("Write", "approve PROPOSAL..."))
	}
	return append(lines, command("Discard", "reject "+id))
}

func command(purpose, arguments string) string {
	return draw.Faint.On(draw.Pad(purpose, 7)) + " " + draw.Bold.On("errand "+arguments)
}
