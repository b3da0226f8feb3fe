package tui

import (
	"cmp"
	"context"
	"errors"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

// ErrDeclined means that the person chose nothing.
var ErrDeclined = errors.New("nothing was chosen")

// Choose asks a question before there is a conversation. It returns the choice, or what was typed if that matches none.
func Choose(ctx context.Context, title string, choices []Choice, in, out *os.File) (string, error) {
	q := &question{menu: menu{title: draw.Line(title), all: choices, matches: choices}, composer: newComposer(), width: draw.AssumedWidth, height: draw.AssumedHeight}
	if err := draw.Interact(ctx, q, in, out); err != nil || q.answer == "" {
		return "", cmp.Or(err, ErrDeclined)
	}
	return q.answer, nil
}

type question struct {
	menu          menu
	composer      composer
	width, height int
	answer        string
	over          bool
}

func (q *question) Init() tea.Cmd { return nil }

func (q *question) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		q.width, q.height = msg.Width, msg.Height
	case tea.PasteMsg:
		q.composer.paste(msg.Content)
		q.narrow()
	case tea.KeyPressMsg:
		switch name := msg.String(); {
		case name == "esc", name == "ctrl+c", name == "ctrl+d":
			q.over = true
		case name == "enter" && len(q.menu.matches) > 0:
			q.answer, q.over = cmp.Or(q.menu.chosen().Value, q.menu.chosen().Label), true
		case name == "enter":
			q.answer = q.composer.whole()
			q.over = q.answer != ""
		case !q.menu.move(name):
			q.composer.press(msg)
			q.narrow()
		}
	}
	q.composer.fit(q.width-1, q.height)
	if q.over {
		return q, tea.Quit
	}
	return q, nil
}

// narrow also offers what is typed, which may be a part of a listed name.
func (q *question) narrow() {
	typed := q.composer.whole()
	q.menu.narrow(typed)
	if typed != "" && len(q.menu.matches) > 0 && q.menu.matches[0].Label != typed {
		q.menu.matches = append(q.menu.matches, Choice{Label: typed, Detail: "as typed"})
	}
}

func (q *question) View() tea.View {
	if q.over {
		return tea.NewView("")
	}
	return frame(append([]string{""}, q.menu.lines(q.width-1, q.height-3)...), &q.composer, draw.Keys("↑↓", "choose", "enter", "take it", "esc", "leave"), q.width-1)
}
