package tui

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

const (
	menuRows = 8
	// relistAfter is how long the list of files is taken to hold.
	relistAfter = 10 * time.Second
)

// Choice is one entry of a menu, in raw text.
type Choice struct {
	Label, Detail string
	// Value is what choosing it gives, if that is not the label.
	Value string
}

// menu is a list that what is typed narrows.
type menu struct {
	title        string
	all, matches []Choice
	cursor       int
	// searching holds if the composer is its search field. Otherwise it completes the word at the cursor.
	searching bool
	choose    func(chosen Choice, entered bool) tea.Cmd
}

// narrow keeps the choices that have every word, those whose own name starts with the first word first.
func (u *menu) narrow(typed string) {
	words := strings.Fields(strings.ToLower(typed))
	var best, others []Choice
	for _, choice := range u.all {
		label := strings.ToLower(choice.Label)
		searched := label
		if u.searching {
			searched += " " + strings.ToLower(choice.Detail+" "+choice.Value)
		}
		switch {
		case slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(searched, word) }):
		case len(words) == 0 || strings.HasPrefix(label, words[0]) || strings.HasPrefix(path.Base(label), words[0]):
			best = append(best, choice)
		default:
			others = append(others, choice)
		}
	}
	if at := slices.IndexFunc(best, func(choice Choice) bool { return choice.Label == typed }); at > 0 {
		best[0], best[at] = best[at], best[0]
	}
	u.matches, u.cursor = slices.Concat(best, others), 0
}

// move reports whether the key was one for choosing.
func (u *menu) move(key string) bool {
	by, moves := map[string]int{"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}[key]
	if count := len(u.matches); moves && count > 0 {
		u.cursor = (u.cursor + by + count) % count
	}
	return moves
}

func (u *menu) chosen() Choice { return u.matches[u.cursor] }

func (u *menu) lines(width, height int) (lines []string) {
	if u.title != "" {
		lines = append(lines, draw.Bold.On(u.title))
	}
	count := min(len(u.matches), menuRows, max(1, height-len(lines)-1))
	from := min(max(0, u.cursor-count/2), len(u.matches)-count)
	widest := 0
	for _, choice := range u.matches[from : from+count] {
		widest = min(max(widest, draw.Width(draw.Name(choice.Label))), width*2/3)
	}
	for i, choice := range u.matches[from : from+count] {
		label := draw.Name(choice.Label)
		if choice.Detail != "" {
			label = draw.Pad(draw.Clip(label, widest), widest)
		}
		label = "  " + label
		if from+i == u.cursor {
			label = draw.Cyan.With(draw.Bold).On("▸" + label[1:])
		}
		lines = append(lines, strings.TrimRight(label+"  "+draw.Faint.On(draw.Line(choice.Detail)), " "))
	}
	if len(u.matches) > count {
		lines = append(lines, draw.Faint.On(fmt.Sprintf("  %d of %d", u.cursor+1, len(u.matches))))
	} else if count == 0 && u.searching {
		lines = append(lines, draw.Faint.On("  Nothing matches."))
	}
	return lines
}

// search opens a menu that the composer searches.
func (m *model) search(title string, choices []Choice, choose func(Choice) tea.Cmd) {
	m.menu = &menu{title: title, all: choices, searching: true, choose: func(chosen Choice, _ bool) tea.Cmd {
		m.composer.set("")
		return choose(chosen)
	}}
	m.menu.narrow(m.composer.text())
}

func (m *model) pick(entered bool) tea.Cmd {
	shown := m.menu
	m.menu = nil
	return shown.choose(shown.chosen(), entered)
}

var (
	// mention is a file that a message names, in quotes if it has spaces.
	mention = regexp.MustCompile(`(?:^|\s)@(?:"([^"\n]+)"|(\S+))`)
	// mentioning is one that is being typed.
	mentioning = regexp.MustCompile(`(?:^|\s)(@\S*)$`)
	commanding = regexp.MustCompile(`^/\S*$`)
)

// complete keeps the menu in step with what is typed.
func (m *model) complete() tea.Cmd {
	typed, word := m.composer.text(), mentioning.FindStringSubmatch(m.composer.before())
	if m.menu != nil && m.menu.searching {
		m.menu.narrow(typed)
		return nil
	}
	m.menu = nil
	if typed != m.dismissed {
		m.dismissed = ""
	}
	switch {
	case m.dismissed != "", m.composer.recalled(), m.review.rejecting:
	case commanding.MatchString(typed):
		m.menu = &menu{all: m.commandChoices(), choose: func(chosen Choice, entered bool) tea.Cmd {
			m.composer.set(chosen.Label + " ")
			if entered {
				return m.enter()
			}
			return nil
		}}
		m.menu.narrow(typed)
	case word != nil:
		return m.completeFile(word[1])
	}
	return nil
}

func (m *model) completeFile(word string) tea.Cmd {
	m.menu = &menu{choose: func(chosen Choice, entered bool) tea.Cmd {
		name := chosen.Label
		if entered && name == word[1:] { // there was nothing left to complete
			return m.enter()
		} else if strings.Contains(name, " ") {
			name = `"` + name + `"`
		}
		m.composer.replace(word, "@"+name+" ")
		return nil
	}}
	for _, file := range m.files {
		m.menu.all = append(m.menu.all, Choice{Label: file})
	}
	m.menu.narrow(word[1:])
	if m.now.Sub(m.filesAt) < relistAfter {
		return nil
	}
	m.filesAt = m.now
	return ask(m, func() ([]string, error) { return m.Files(m.ctx) }, func(files []string, _ error) tea.Cmd {
		m.files, m.filesAt = files, m.now
		return m.complete()
	})
}
