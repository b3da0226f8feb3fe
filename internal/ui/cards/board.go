package cards

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// The heights of a card, its frame included.
	leastCard = 4
	mostCard  = 14
	// longRun is the age at which a sub-agent's card folds into a line, unless it is selected.
	longRun = 2 * time.Minute
)

// runs returns the task's runs. Until there is one, the task stands in for it.
func (m *model) runs() []*pb.Run {
	if runs := m.report.GetRuns(); len(runs) > 0 {
		return runs
	}
	return []*pb.Run{{Id: cmp.Or(m.report.GetId(), m.task), Agent: "task", Status: pb.Status_STATUS_QUEUED, Waiting: m.report.GetWaiting()}}
}

// subAgents returns the runs after the first, in the order shown: as started
// if all fit, and otherwise those that most need watching first.
func (m *model) subAgents() []*pb.Run {
	runs := m.runs()[1:]
	const chrome = 5 // the header, the running line, the approvals, a notice and the keys
	if len(runs)-1+2*leastCard <= m.height-chrome {
		return runs
	}
	return byUrgency(runs)
}

func byUrgency(runs []*pb.Run) []*pb.Run {
	rank := func(run *pb.Run) int {
		return slices.Index([]bool{
			run.GetStatus() == pb.Status_STATUS_RUNNING, draw.Undelivered(run.GetOutcome()), run.GetStatus() != pb.Status_STATUS_FINISHED, true,
		}, true)
	}
	return slices.SortedStableFunc(slices.Values(runs), func(a, b *pb.Run) int { return cmp.Compare(rank(a), rank(b)) })
}

func (m *model) runningChecks() []*pb.Check {
	return slices.DeleteFunc(slices.Clone(m.report.GetChecks()), func(check *pb.Check) bool {
		return check.GetState() != pb.CheckState_CHECK_STATE_RUNNING
	})
}

// board draws the first run's card, then the sub-agents as cards or lines, then the running line.
func (m *model) board(height int) []string {
	first, subAgents, checks := m.runs()[0], m.subAgents(), m.runningChecks()
	selected := slices.IndexFunc(subAgents, func(run *pb.Run) bool { return m.isSelected(run.GetId()) })
	room := height - leastCard
	if selected >= 0 {
		room -= leastCard - 1
	}
	if len(checks) > 0 || len(subAgents) > room {
		height, room = height-1, room-1
	}
	if room < 1 && selected >= 0 { // too low for two cards
		return append(m.card(subAgents[selected], max(2, height)), m.runningLine(checks, slices.Delete(slices.Clone(subAgents), selected, selected+1)))
	}
	count := min(len(subAgents), max(0, room))
	from := min(max(0, selected-count/2), len(subAgents)-count)
	shown := append([]*pb.Run{first}, subAgents[from:from+count]...)

	heights := m.share(shown, height)
	var lines []string
	for _, run := range shown {
		if heights[run] == 1 {
			lines = append(lines, m.row(run))
		} else {
			lines = append(lines, m.card(run, heights[run])...)
		}
	}
	return append(lines, m.runningLine(checks, slices.Concat(subAgents[:from], subAgents[from+count:])))
}

// share deals out lines: a card to the first run and the selected one, a line to
// each of the rest, then cards while they last, and what is left to those cards.
func (m *model) share(runs []*pb.Run, height int) map[*pb.Run]int {
	heights := map[*pb.Run]int{}
	for i, run := range runs {
		heights[run] = 1
		if i == 0 || m.isSelected(run.GetId()) {
			heights[run] = leastCard
		}
		height -= heights[run]
	}
	urgent := byUrgency(runs)
	for _, run := range urgent {
		long := run.GetStatus() == pb.Status_STATUS_RUNNING && m.elapsed(run.GetStartedAt(), nil) >= longRun
		if heights[run] == 1 && !long && height >= leastCard-1 {
			heights[run], height = leastCard, height-(leastCard-1)
		}
	}
	for level := leastCard; height > 0 && (level < mostCard || len(runs) == 1); level++ {
		for _, run := range runs {
			if heights[run] == level && height > 0 {
				heights[run], height = level+1, height-1
			}
		}
	}
	return heights
}

// runningLine counts the runs that did not fit, beside the running checks.
func (m *model) runningLine(checks []*pb.Check, hidden []*pb.Run) string {
	var parts []string
	for _, check := range checks {
		name := draw.Line(text.Clip(report.Execution(check), 40)) + " " + draw.Duration(m.elapsed(check.GetStartedAt(), nil))
		if m.isSelected(check.GetId()) { // first, where it cannot be cut off
			parts = slices.Insert(parts, 0, m.spinner()+" "+draw.Cyan.With(draw.Reverse).On(name))
		} else {
			parts = append(parts, m.spinner()+" "+name)
		}
	}
	if len(parts) > 1 && len(hidden) > 0 || len(parts) > 3 {
		parts = []string{parts[0] + fmt.Sprintf(" +%d", len(parts)-1)}
	}
	more := ""
	if len(hidden) > 0 {
		more = fmt.Sprintf("%d more: %s ", len(hidden), census(hidden))
	}
	if len(parts) == 0 {
		return "  " + more
	}
	return spread("  "+dotted(parts...), draw.Clip(more, m.width*2/3), m.width, blanks)
}

// census counts runs by how they stand.
func census(runs []*pb.Run) string {
	outcomes, statuses := draw.Tally{}, map[pb.Status]int{}
	for _, run := range runs {
		outcomes[run.GetOutcome()]++
		statuses[run.GetStatus()]++
	}
	list := outcomes.String()
	for _, status := range []pb.Status{pb.Status_STATUS_QUEUED, pb.Status_STATUS_RUNNING} {
		if statuses[status] == 0 {
			continue
		}
		if list != "" {
			list = ", " + list
		}
		list = fmt.Sprintf("%d %s%s", statuses[status], draw.Standing(status, pb.Outcome_OUTCOME_UNSPECIFIED), list)
	}
	return list
}

func (m *model) header() string {
	task, cost := m.report, ""
	if task != nil && task.CostUsd != nil {
		cost = draw.Cost(task.CostUsd)
	}
	figures := dotted(draw.Amount(task.GetInputTokens()+task.GetOutputTokens())+" tokens", cost, draw.Duration(m.elapsed(task.GetStartedAt(), task.GetEndedAt())))
	left := " " + draw.Bold.On(draw.Line(cmp.Or(task.GetId(), m.task))) + "  " + census(m.runs()[1:])
	if draw.Width(left)+draw.Width(figures)+2 > m.width { // the outcomes matter more
		return left
	}
	return spread(left, figures+" ", m.width, blanks)
}
