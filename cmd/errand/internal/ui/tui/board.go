package tui

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// The heights of a card, its frame included.
	leastCard = 4
	mostCard  = 14
	// longRun is the age at which a sub-agent's card folds into a line, unless it is selected.
	longRun = 2 * time.Minute
)

// board is a task's runs as cards.
type board struct {
	task, host    string
	width, height int
	now           time.Time
	report        *pb.Report
	narrations    map[string]*narration
	// selected is the id of a run or a running check. Empty means the first run.
	selected string
}

// newBoard returns that of a task of which nothing is known yet.
func newBoard(task string) *board {
	host, _ := os.Hostname() // without it, workers are named in full
	return &board{task: task, host: host, width: draw.AssumedWidth, height: draw.AssumedHeight, now: time.Now(), narrations: map[string]*narration{}}
}

// working draws the sub-agents that have not finished in at most height lines: as cards if those fit, and otherwise as a line each.
func (b *board) working(width, height int, now time.Time) (lines []string) {
	b.width, b.now = width, now
	runs := slices.DeleteFunc(byUrgency(b.runs()[1:]), func(run *pb.Run) bool { return run.GetStatus() == pb.Status_STATUS_FINISHED })
	for i, run := range runs {
		switch each := height / len(runs); {
		case each >= leastCard:
			lines = append(lines, b.card(run, min(each, leastCard+2))...)
		case len(runs) > height && i >= height-1:
			return append(lines, fmt.Sprintf("  %d more: %s", len(runs)-i, countByStatus(runs[i:])))
		default:
			lines = append(lines, b.row(run))
		}
	}
	return lines
}

// selection returns the selected run or, for a running check, the check and the run that it is for.
func (b *board) selection() (*pb.Run, *pb.Check) {
	id := b.selected
	var check *pb.Check
	for _, candidate := range b.report.GetChecks() {
		if candidate.GetId() == id {
			id = candidate.GetRun()
			if candidate.GetState() == pb.CheckState_CHECK_STATE_RUNNING {
				check = candidate
			}
		}
	}
	runs := b.runs()
	return runs[max(0, slices.IndexFunc(runs, func(run *pb.Run) bool { return run.GetId() == id }))], check
}

// move selects the next or the previous run or running check.
func (b *board) move(by int) {
	ids := []string{b.runs()[0].GetId()}
	for _, run := range b.subAgents() {
		ids = append(ids, run.GetId())
	}
	for _, check := range b.runningChecks() {
		ids = append(ids, check.GetId())
	}
	b.selected = ids[(slices.IndexFunc(ids, b.isSelected)+by+len(ids))%len(ids)]
}

func (b *board) isSelected(id string) bool {
	run, check := b.selection()
	if check != nil {
		return id == check.GetId()
	}
	return id == run.GetId()
}

// runs returns the task's runs. Until there is one, the task stands in for it.
func (b *board) runs() []*pb.Run {
	if runs := b.report.GetRuns(); len(runs) > 0 {
		return runs
	}
	return []*pb.Run{{Id: cmp.Or(b.report.GetId(), b.task), Agent: "task", Status: pb.Status_STATUS_QUEUED, Waiting: b.report.GetWaiting()}}
}

// subAgents returns the runs after the first, in the order shown: as started
// if all fit, and otherwise those that most need watching first.
func (b *board) subAgents() []*pb.Run {
	runs := b.runs()[1:]
	const chrome = 5 // the header, the running line, the approvals, a notice and the keys
	if len(runs)-1+2*leastCard <= b.height-chrome {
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

func (b *board) runningChecks() []*pb.Check {
	return slices.DeleteFunc(slices.Clone(b.report.GetChecks()), func(check *pb.Check) bool {
		return check.GetState() != pb.CheckState_CHECK_STATE_RUNNING
	})
}

// lines draws the first run's card, then the sub-agents as cards or lines, then the running line.
func (b *board) lines(height int) []string {
	first, subAgents, checks := b.runs()[0], b.subAgents(), b.runningChecks()
	selected := slices.IndexFunc(subAgents, func(run *pb.Run) bool { return b.isSelected(run.GetId()) })
	room := height - leastCard
	if selected >= 0 {
		room -= leastCard - 1
	}
	if len(checks) > 0 || len(subAgents) > room {
		height, room = height-1, room-1
	}
	if room < 1 && selected >= 0 { // too low for two cards
		return append(b.card(subAgents[selected], max(2, height)), b.runningLine(checks, slices.Delete(slices.Clone(subAgents), selected, selected+1)))
	}
	count := min(len(subAgents), max(0, room))
	from := min(max(0, selected-count/2), len(subAgents)-count)
	shown := append([]*pb.Run{first}, subAgents[from:from+count]...)

	heights := b.share(shown, height)
	var lines []string
	for _, run := range shown {
		if heights[run] == 1 {
			lines = append(lines, b.row(run))
		} else {
			lines = append(lines, b.card(run, heights[run])...)
		}
	}
	return append(lines, b.runningLine(checks, slices.Concat(subAgents[:from], subAgents[from+count:])))
}

// share deals out lines: a card to the first run and the selected one, a line to
// each of the rest, then cards while they last, and what is left to those cards.
func (b *board) share(runs []*pb.Run, height int) map[*pb.Run]int {
	heights := map[*pb.Run]int{}
	for i, run := range runs {
		heights[run] = 1
		if i == 0 || b.isSelected(run.GetId()) {
			heights[run] = leastCard
		}
		height -= heights[run]
	}
	urgent := byUrgency(runs)
	for _, run := range urgent {
		long := run.GetStatus() == pb.Status_STATUS_RUNNING && b.elapsed(run.GetStartedAt(), nil) >= longRun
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
func (b *board) runningLine(checks []*pb.Check, hidden []*pb.Run) string {
	var parts []string
	for _, check := range checks {
		name := draw.Line(text.Clip(report.Execution(check), 40)) + " " + draw.Duration(b.elapsed(check.GetStartedAt(), nil))
		if ports := check.GetPorts(); len(ports) > 0 {
			name += " on port " + report.Ports(ports)
		}
		if b.isSelected(check.GetId()) { // first, where it cannot be cut off
			parts = slices.Insert(parts, 0, b.spinner()+" "+draw.Cyan.With(draw.Reverse).On(name))
		} else {
			parts = append(parts, b.spinner()+" "+name)
		}
	}
	if len(parts) > 1 && len(hidden) > 0 || len(parts) > 3 {
		parts = []string{parts[0] + fmt.Sprintf(" +%d", len(parts)-1)}
	}
	more := ""
	if len(hidden) > 0 {
		more = fmt.Sprintf("%d more: %s ", len(hidden), countByStatus(hidden))
	}
	if len(parts) == 0 {
		return "  " + more
	}
	return spread("  "+draw.Dotted(parts...), draw.Clip(more, b.width*2/3), b.width, blanks)
}

// countByStatus counts runs by how they stand.
func countByStatus(runs []*pb.Run) string {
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
		list = fmt.Sprintf("%d %s%s", statuses[status], draw.StatusOrOutcome(status, pb.Outcome_OUTCOME_UNSPECIFIED), list)
	}
	return list
}

func (b *board) header() string {
	task, cost := b.report, ""
	if task != nil && task.CostUsd != nil {
		cost = draw.Cost(task.CostUsd)
	}
	figures := draw.Dotted(draw.Amount(task.GetInputTokens()+task.GetOutputTokens())+" tokens", cost, draw.Duration(b.elapsed(task.GetStartedAt(), task.GetEndedAt())))
	left := " " + draw.Bold.On(draw.Line(cmp.Or(task.GetId(), b.task))) + "  " + countByStatus(b.runs()[1:])
	if draw.Width(left)+draw.Width(figures)+2 > b.width { // the outcomes matter more
		return left
	}
	return spread(left, figures+" ", b.width, blanks)
}
