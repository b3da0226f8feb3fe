package cards

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// nameBytes is how much of a brief a question quotes.
const nameBytes = 40

func (m *model) move(by int) {
	ids := []string{m.runs()[0].GetId()}
	for _, run := range m.subAgents() {
		ids = append(ids, run.GetId())
	}
	for _, check := range m.runningChecks() {
		ids = append(ids, check.GetId())
	}
	m.selected = ids[(slices.IndexFunc(ids, m.isSelected)+by+len(ids))%len(ids)]
}

// pressOnRun handles a key on the board or in a narration.
func (m *model) pressOnRun(key string) tea.Cmd {
	run, check := m.selection()
	if m.narration != nil && m.narration.scroll(key, len(m.narrationLines()), m.bodyHeight()-narrationFrame) {
		return nil
	}
	switch key {
	case "up", "k", "left", "shift+tab":
		m.move(-1)
	case "down", "j", "right", "tab":
		m.move(+1)
	case "enter":
		m.selected, m.narration = run.GetId(), &pager{following: true}
	case "esc", "q":
		m.narration = nil
	case "a":
		return m.openReview(m.approvals.next())
	case "x":
		m.askToStop(run, check)
	case "s":
		m.prompt = ask("Tell "+name(run)+" before its next step:", func(message string) tea.Cmd {
			return request("Sent to "+name(run)+".", func() error { return m.client.Send(m.ctx, run.GetId(), message) })
		})
	}
	return nil
}

func (m *model) askToStop(run *pb.Run, check *pb.Check) {
	id, what := run.GetId(), name(run)
	switch {
	case check != nil:
		id, what = check.GetId(), "check "+draw.Line(check.GetName())
	case run == m.runs()[0]:
		id, what = m.task, "the whole task"
	}
	m.prompt = confirm("Stop "+what+"?", request("Asked "+what+" to stop.", func() error { return m.client.Stop(m.ctx, id) }))
}

func name(run *pb.Run) string {
	if run.GetDescription() == "" {
		return draw.Line(run.GetAgent())
	}
	return draw.Line(run.GetAgent() + " (" + text.Brief(run.GetDescription(), nameBytes) + ")")
}

func (m *model) runKeys() string {
	if m.narration != nil {
		return draw.Keys("↑↓", "scroll", "←→", "other runs", "s", "steer", "x", "stop", "esc", "back")
	}
	return draw.Keys("↑↓", "select", "enter", "open", "s", "steer", "x", "stop", "ctrl+c", "leave")
}

// narrationFrame is the lines above and below a narration.
const narrationFrame = 2

func (m *model) narrationLines() []string {
	run, _ := m.selection()
	lines := m.story(run.GetId()).whole(m.width)
	if run.GetWaiting() != "" {
		lines = append(lines, draw.Hang("  ", remark(run), m.width)...)
	}
	return lines
}

func (m *model) narrationBody(height int) []string {
	run, _ := m.selection()
	lines, height := m.narrationLines(), max(0, height-narrationFrame)
	from, to := m.narration.bounds(len(lines), height)
	line := rule(draw.Cyan, "━")
	return slices.Concat(
		[]string{spread(m.title(run), " "+draw.Standing(run.GetStatus(), run.GetOutcome()), m.width, line)},
		fill(lines[from:to], height),
		[]string{spread(draw.Dotted(m.figures(run), draw.Faint.On(m.whereabouts(run))), m.narration.position(len(lines), height), m.width, line)},
	)
}
