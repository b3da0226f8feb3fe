package tui

import (
	"context"
	"slices"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"

	tea "charm.land/bubbletea/v2"
)

const (
	// briefInPrompt is how many bytes of a run's brief a question quotes.
	briefInPrompt = 40
	// narrationFrame is the lines above and below a narration.
	narrationFrame = 2
)

// dashboard is the full-screen view of one task, as run and watch show it.
type dashboard struct {
	// narration is set while the selected run's whole narration covers the cards.
	narration *pager
	// err is why the task could not be watched to its end.
	err error
}

func newWatcher(ctx context.Context, client *client.Client, task string) *model {
	m := newModel(ctx, Options{Client: client, Template: &pb.Task{}})
	m.dashboard, m.turn = &dashboard{}, newTurn(&pb.Report{Id: task}, m.now)
	return m
}

// watchedToTheEnd also waits for the answer to a decision, which the task's end can overtake, and for a conflict that it met to be settled.
func (m *model) watchedToTheEnd() bool {
	if m.dashboard == nil || m.dashboard.err != nil || !m.turn.over || m.busy != "" {
		return m.dashboard != nil && m.dashboard.err != nil
	}
	return m.review.decidedAt.IsZero() || len(m.fresh()) == 0 || m.latest().GetOutcome() == pb.Outcome_OUTCOME_CANCELLED
}

// pressOnDashboard handles a key on the cards or in a narration.
func (m *model) pressOnDashboard(key string) tea.Cmd {
	d, board := m.dashboard, m.turn.board
	run, check := board.selection()
	if d.narration != nil && d.narration.scroll(key, len(m.narrationLines()), m.bodyHeight()-narrationFrame) {
		return nil
	}
	switch key {
	case "up", "k", "left", "shift+tab":
		board.move(-1)
	case "down", "j", "right", "tab":
		board.move(+1)
	case "enter":
		board.selected, d.narration = run.GetId(), &pager{following: true}
	case "esc", "q":
		d.narration = nil
	case "a":
		m.requestReview()
	case "x":
		m.askToStop(run, check)
	case "s":
		m.prompt = askText("Tell "+runName(run)+" before its next step:", func(message string) tea.Cmd {
			return m.acknowledge("Sent to "+runName(run)+".", func() error { return m.Client.Send(m.ctx, run.GetId(), message) })
		})
	}
	return nil
}

// acknowledge makes a request in the background, and tells the person how it went.
func (m *model) acknowledge(done string, request func() error) tea.Cmd {
	return ask(m, func() (string, error) { return done, request() }, func(done string, err error) tea.Cmd {
		if err == nil {
			m.note(done)
		}
		return nil
	})
}

func (m *model) askToStop(run *pb.Run, check *pb.Check) {
	id, what := run.GetId(), runName(run)
	switch {
	case check != nil:
		id, what = check.GetId(), "check "+draw.Line(check.GetName())
	case run.GetId() == m.turn.board.runs()[0].GetId():
		id, what = m.turn.id, "the whole task"
	}
	m.prompt = confirm("Stop "+what+"?", m.acknowledge("Asked "+what+" to stop.", func() error { return m.Client.Stop(m.ctx, id) }))
}

func runName(run *pb.Run) string {
	if run.GetDescription() == "" {
		return draw.Line(run.GetAgent())
	}
	return draw.Line(run.GetAgent() + " (" + text.Brief(run.GetDescription(), briefInPrompt) + ")")
}

func (m *model) dashboardKeys() []string {
	if m.dashboard.narration != nil {
		return draw.KeyLines(m.width, "↑↓", "scroll", "←→", "other runs", "s", "steer", "x", "stop", "esc", "back")
	}
	return draw.KeyLines(m.width, "↑↓", "select", "enter", "open", "s", "steer", "x", "stop", "ctrl+c", "leave")
}

func (m *model) approvalsLine() []string {
	unanswered, awaiting := m.unanswered(), m.awaitingPerson()
	var line string
	switch {
	case m.busy != "":
		return []string{" " + draw.Spinner(m.now) + " " + m.busy}
	case len(unanswered) > 0:
		line = " " + draw.Magenta.With(draw.Bold).With(draw.Reverse).On(" "+text.Count(len(unanswered), "approval")+" waiting ")
		for _, proposal := range unanswered[:min(len(unanswered), m.width)] {
			line += " " + draw.Name(proposal.GetPath())
		}
	case len(awaiting) > 0 && m.turn.postponed:
		line = " " + text.Count(len(awaiting), "approval") + " left for later"
	default:
		return nil
	}
	return []string{spread(line, draw.Keys("a", "review")+" ", m.width, blanks)}
}

func (m *model) narrationLines() []string {
	run, _ := m.turn.board.selection()
	lines := m.turn.board.narration(run.GetId()).whole(m.width)
	if run.GetWaiting() != "" {
		lines = append(lines, draw.Hang("  ", remark(run), m.width)...)
	}
	return lines
}

func (m *model) narrationBody(height int) []string {
	board, pager := m.turn.board, m.dashboard.narration
	run, _ := board.selection()
	lines, height := m.narrationLines(), max(0, height-narrationFrame)
	from, to := pager.bounds(len(lines), height)
	line := rule(draw.Cyan, "━")
	return slices.Concat(
		[]string{spread(board.title(run), " "+draw.StatusOrOutcome(run.GetStatus(), run.GetOutcome()), m.width, line)},
		fill(lines[from:to], height),
		[]string{spread(draw.Dotted(board.figures(run), draw.Faint.On(board.runAndWorker(run))), pager.position(len(lines), height), m.width, line)},
	)
}
