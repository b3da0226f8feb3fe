package tui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

// noticeLines bounds a refusal, so that it cannot push the diff off the screen.
const noticeLines = 5

// notice is the result of the person's last action. The next key clears it.
type notice struct {
	text    string
	failure bool
}

// fullScreen reports whether the dashboard or a review has the whole screen.
func (m *model) fullScreen() bool { return m.dashboard != nil || m.review.screen != nil }

func (m *model) pressOnScreen(key tea.KeyPressMsg) tea.Cmd {
	switch {
	case key.String() == "ctrl+c" && m.dashboard != nil:
		m.dashboard.err, m.notice = ErrLeft, notice{}
		return nil
	case m.prompt != nil:
		m.notice = notice{}
		return m.pressInPrompt(key)
	case m.review.screen != nil:
		return m.pressInReview(key.String())
	case m.question != nil:
		return m.pressOnQuestion(key.String())
	}
	m.notice = notice{}
	return m.pressOnDashboard(key.String())
}

func (m *model) screenView() tea.View {
	board, height := m.turn.board, m.bodyHeight()
	board.width, board.height, board.now = m.width, m.height, m.now
	var body []string
	switch {
	case m.review.screen != nil:
		body = m.reviewBody(height)
	case m.dashboard.narration != nil:
		body = m.narrationBody(height)
	default:
		body = board.lines(height)
	}
	lines := slices.Concat([]string{board.header()}, fill(body, height), m.footer())
	for i, line := range lines {
		if inDiff := m.review.screen != nil && i > 0 && i <= height; !inDiff { // a diff is wrapped, never cut
			lines[i] = draw.Clip(line, m.width)
		}
	}
	view := tea.NewView(strings.Join(last(lines, m.height), "\n"))
	view.AltScreen = true
	return view
}

func (m *model) bodyHeight() int { return max(0, m.height-1-len(m.footer())) }

// footer is the notice, the call for approvals, and the keys or the prompt.
func (m *model) footer() []string {
	var lines []string
	if m.notice.text != "" {
		lead := " "
		if m.notice.failure {
			lead = draw.Red.With(draw.Bold).With(draw.Reverse).On(" ! ") + " "
		}
		lines = firstLines(draw.Hang(lead, m.notice.text, m.width), noticeLines, m.width)
	}
	if m.review.screen == nil {
		lines = append(lines, m.approvalsLine()...)
	}
	switch {
	case m.prompt != nil:
		return append(lines, m.prompt.lines(m.width)...)
	case m.review.screen != nil:
		return append(lines, m.reviewKeys()...)
	}
	if m.question != nil {
		return append(lines, m.questionLines(m.height/2)...)
	}
	return append(lines, m.dashboardKeys()...)
}
