package tui

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

// asked is a question of an agent's that is on show.
type asked struct {
	*pb.Question
	menu menu
}

// syncQuestion shows the turn's oldest question that the person has not answered here.
func (m *model) syncQuestion() {
	var next *pb.Question
	for _, question := range slices.Backward(m.latest().GetQuestions()) {
		if m.working() && !m.answered[question.GetId()] {
			next = question
		}
	}
	switch {
	case next == nil:
		m.question = nil
	case m.question == nil || m.question.GetId() != next.GetId():
		m.question, m.review.quietSince = &asked{Question: next}, m.now
		for _, option := range next.GetOptions() {
			choice := Choice{Label: option}
			if next.GetAccess() != nil {
				choice.Detail = map[string]string{"yes": "for this conversation", "always": "in this workspace, from now on"}[option]
			}
			m.question.menu.matches = append(m.question.menu.matches, choice)
		}
		m.paragraph(draw.Hang(draw.Magenta.With(draw.Bold).On("? "), draw.Bold.On(draw.Prose(next.GetText())), m.room())...)
		m.ring()
	}
}

// choosing reports whether the arrows and Enter belong to a question's options.
func (m *model) choosing() bool {
	return m.question != nil && len(m.question.GetOptions()) > 0 && m.menu == nil && m.composer.text() == ""
}

// chooseAnswer waits like a review does, or an Enter that was meant for something else could grant access.
func (m *model) chooseAnswer() tea.Cmd {
	if !m.armed() {
		m.review.quietSince = m.now
		return nil
	}
	return m.answer(m.question.menu.chosen().Label)
}

func (m *model) answer(said string) tea.Cmd {
	id := m.question.GetId()
	m.answered[id] = true
	m.echo(said)
	return ask(m, func() (struct{}, error) { return struct{}{}, m.Client.Answer(m.ctx, id, said) }, func(_ struct{}, err error) tea.Cmd {
		m.answered[id] = err == nil
		return nil
	})
}

// questionLines are the options and their keys. In a conversation the question itself has been printed.
func (m *model) questionLines(height int) (lines []string) {
	q := m.question
	if m.dashboard != nil {
		const mostLines = 8
		lines = firstLines(draw.Hang(draw.Magenta.With(draw.Bold).On(" ? "), draw.Bold.On(draw.Prose(q.GetText())), m.width), mostLines, m.width)
	}
	if !m.choosing() {
		if m.dashboard != nil {
			lines = append(lines, draw.Keys("i", "type an answer", "ctrl+c", "leave"))
		}
		return lines
	}
	keys := []string{"↑↓", "choose", "enter", "answer"}
	if m.dashboard != nil && q.GetAccess() == nil {
		keys = append(keys, "i", "type another answer")
	}
	if !m.armed() {
		keys = nil
	}
	return slices.Concat(lines, q.menu.lines(m.room(), height-len(lines)-1), []string{draw.Keys(keys...)})
}

func (m *model) pressOnQuestion(key string) tea.Cmd {
	switch {
	case key == "i" && m.question.GetAccess() == nil:
		id := m.question.GetId()
		m.prompt = askText("Your answer:", func(said string) tea.Cmd {
			if m.question == nil || m.question.GetId() != id {
				return nil
			}
			return m.answer(said)
		})
	case !m.choosing(), m.question.menu.move(key):
	case key == "enter":
		return m.chooseAnswer()
	}
	return nil
}
