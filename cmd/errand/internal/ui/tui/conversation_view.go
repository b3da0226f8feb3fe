package tui

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// frame draws lines above the composer, which has the cursor, and one below it.
func frame(above []string, c *composer, below string, width int) tea.View {
	lines := slices.Concat(above, c.lines(), []string{below})
	for i, line := range lines {
		lines[i] = draw.Clip(line, width)
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.Cursor = c.area.Cursor()
	if view.Cursor != nil {
		view.Cursor.Y += len(above)
	}
	return view
}

func (m *model) conversationView() tea.View {
	m.composer.area.Placeholder = m.placeholder()
	height := m.rowsAbove()
	near := slices.Concat(m.activity(), m.pending())
	switch {
	case m.menu != nil:
		near = append(near, m.menu.lines(m.room(), height-len(near)-1)...)
	case m.question != nil:
		near = append(near, m.questionLines(height-len(near)-1)...)
	default:
		near = append(near, m.reviewLines(height-1)...)
	}
	if len(near) > 0 {
		near = append([]string{""}, near...)
	}
	near = append(near, "")
	if m.working() {
		near = append(m.turn.live(m, height-len(near)), near...)
	}
	return frame(last(near, height), &m.composer, m.status(), m.room())
}

// rowsAbove is the room above the composer.
func (m *model) rowsAbove() int { return max(0, m.height-printRows-m.composer.area.Height()-1) }

func last(lines []string, count int) []string { return lines[max(0, len(lines)-max(0, count)):] }

func (m *model) placeholder() string {
	switch {
	case m.menu != nil && m.menu.searching:
		return "Type to search, or press Esc"
	case m.question != nil && m.question.GetAccess() == nil:
		return "Type your answer"
	case m.review.rejecting:
		return "Why? The agent hears it. Enter rejects, Esc goes back"
	case len(m.review.shown) > 0:
		return "Or say what to change"
	case m.working():
		return "Type to steer it"
	}
	return "Ask anything: @ for files, / for commands"
}

// activity says what is under way, or what it waits for.
func (m *model) activity() []string {
	task := m.latest()
	switch {
	case m.offline:
		return []string{draw.Yellow.On("Not connected. The conversation catches up when the broker is back.")}
	case m.busy != "":
		return []string{draw.Spinner(m.now) + " " + m.busy}
	case !m.working() || m.question != nil || task.GetAwaitsPerson() && len(m.review.shown) > 0:
		return nil
	case m.turn.stopping:
		return []string{draw.Spinner(m.now) + " Stopping"}
	}
	doing, waiting := "Working", ""
	if reason := cmp.Or(mainRun(task).GetWaiting(), task.GetWaiting()); reason != "" {
		doing = draw.Line(reason)
	}
	if count := len(slices.DeleteFunc(slices.Clone(task.GetProposals()), func(p *pb.Proposal) bool { return !taskstate.AwaitsApproval(p) })); count > 0 && len(m.review.shown) == 0 {
		waiting = draw.Magenta.On(text.Count(count, "approval") + " waiting: /diff")
	}
	rest := draw.Dotted(draw.Faint.On(draw.Duration(m.now.Sub(m.turn.began))), draw.Faint.On("esc stops"), waiting)
	return []string{draw.Spinner(m.now) + " " + draw.Clip(doing, m.room()-draw.Width(rest)-4) + "  " + rest}
}

// pending shows the messages that no agent has heard yet.
func (m *model) pending() (lines []string) {
	waiting := m.queued
	if m.turn != nil {
		waiting = slices.Concat(m.turn.sent, waiting)
	}
	for _, each := range waiting {
		lines = append(lines, draw.Magenta.On("» pending: ")+draw.Line(text.Brief(each.text, 4*m.width)))
	}
	return last(lines, 3)
}

func (m *model) status() string {
	if m.leaving && !m.working() {
		return draw.Yellow.On(" Ctrl+C again leaves. 'errand -c' carries on.")
	} else if m.leaving {
		return draw.Yellow.On("  Ctrl+C again leaves in mid-turn. 'errand -c' carries on.")
	}
	var run *pb.Run
	var context, cost, mode string
	dollars, priced := 0.0, true
	for _, turn := range m.thread() {
		if turn.GetCommand() == "" && mainRun(turn).GetContextWindow() > 0 && (mainRun(turn).GetSteps() > 0 || mainRun(turn).GetCompactions() > 0) {
			run = mainRun(turn)
		}
		dollars, priced = dollars+turn.GetCostUsd(), priced && (turn.CostUsd != nil || turn.GetInputTokens() == 0)
	}
	if run != nil && run.GetContextTokens() == 0 {
		context = "context compacted"
	} else {
		context = fmt.Sprintf("%d%% context", int(math.Ceil(100*float64(run.GetContextTokens())/float64(max(1, run.GetContextWindow())))))
	}
	cost = text.Dollars(dollars)
	if !priced {
		cost = "cost unknown"
	}
	if m.Template.GetReadOnly() {
		mode = draw.Yellow.On("read-only") + " "
	}
	if m.Template.GetPlan() {
		mode = draw.Yellow.On("planning") + " "
	}
	if m.working() && m.latest().GetCommand() == "" && m.changedSettings() {
		mode = draw.Yellow.On("next turn:") + " " + mode
	}
	if agent := mainRun(m.latest()).GetAgent(); agent != "" && agent != definitions.Lead {
		mode += draw.Yellow.On("agent "+draw.Line(agent)) + " "
	}
	name := draw.Clip(draw.Line(cmp.Or(m.Template.GetModel(), run.GetModel(), "the server's model")), m.room()*2/5)
	branch := draw.Clip(draw.Line(cmp.Or(m.latest().GetBranch(), m.catalog.GetBranch())), m.room()/5)
	return "  " + mode + draw.Faint.On(draw.Dotted(name, branch, context, cost))
}
