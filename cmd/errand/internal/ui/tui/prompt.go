package tui

import (
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

// prompt is a question at the foot of the screen. What it applies to is fixed
// when it is asked, whatever moves on the screen meanwhile.
type prompt struct {
	question string
	// input is nil for a question of yes or no.
	input  *textinput.Model
	submit func(answer string) tea.Cmd
}

func askText(question string, submit func(string) tea.Cmd) *prompt {
	input := textinput.New()
	input.SetStyles(textinput.Styles{})  // the terminal's own colours, and a steady cursor
	input.KeyMap.Paste.SetEnabled(false) // the terminal pastes; this would start a clipboard program
	input.Prompt = " > "
	input.Focus()
	return &prompt{question: question, input: &input, submit: submit}
}

func confirm(question string, yes tea.Cmd) *prompt {
	return &prompt{question: question, submit: func(string) tea.Cmd { return yes }}
}

func (m *model) pressInPrompt(key tea.KeyPressMsg) tea.Cmd {
	p := m.prompt
	switch {
	case p.input == nil && key.String() == "y":
		m.prompt = nil
		return p.submit("")
	case p.input == nil || key.String() == "esc":
		m.prompt = nil
		return nil
	case key.String() == "enter":
		m.prompt = nil
		return p.submit(strings.TrimSpace(p.input.Value()))
	}
	return p.edit(key)
}

func (p *prompt) edit(msg tea.Msg) (cmd tea.Cmd) {
	if p.input != nil {
		*p.input, cmd = p.input.Update(msg)
	}
	return cmd
}

func (p *prompt) lines(width int) []string {
	question := " " + draw.Bold.On(p.question)
	if p.input == nil {
		return []string{spread(question, draw.Keys("y", "yes", "n", "no")+" ", width, blanks)}
	}
	p.input.SetWidth(max(1, width-len(p.input.Prompt)-2))
	return []string{spread(question, draw.Keys("enter", "send", "esc", "cancel")+" ", width, blanks), p.input.View()}
}
