package tui

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"charm.land/bubbles/v2/key"
	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	promptMark = "› "
	// pastedLines is the longest paste that is shown as it is.
	pastedLines = 12
	// recalledTasks is how many of the workspace's earlier prompts the history begins with.
	recalledTasks = 100
)

// composer is where the person writes.
type composer struct {
	area textarea.Model
	// pastes has, in pairs, each mark in the text and what it stands for.
	pastes []string
	// own has those of the pairs that the person wrote, as in their editor.
	own []string
	// history is oldest first, and back says how far into it the text is from. Draft is what was typed before that.
	history []string
	back    int
	draft   string
}

func newComposer() composer {
	area := textarea.New()
	area.SetStyles(textarea.Styles{}) // the terminal's own colours
	area.SetVirtualCursor(false)
	area.ShowLineNumbers, area.DynamicHeight, area.MaxWidth, area.MaxContentHeight = false, true, 0, 10_000
	area.SetPromptFunc(draw.Width(promptMark), func(at textarea.PromptInfo) string {
		if at.LineNumber == 0 {
			return promptMark
		}
		return ""
	})
	area.KeyMap.InsertNewline = key.NewBinding(key.WithKeys("ctrl+j", "alt+enter", "shift+enter"))
	area.KeyMap.Paste.SetEnabled(false) // the terminal pastes; this would start a clipboard program
	area.Focus()
	return composer{area: area}
}

func (c *composer) fit(width, height int) {
	c.area.MaxHeight = max(1, height/3)
	c.area.SetWidth(width)
}

func (c *composer) text() string { return c.area.Value() }

// whole returns the text with its pastes in place.
func (c *composer) whole() string {
	return strings.TrimSpace(strings.NewReplacer(c.pastes...).Replace(c.text()))
}

// written returns the text less what was pasted, which mentions no file.
func (c *composer) written() string { return strings.NewReplacer(c.own...).Replace(c.text()) }

// take empties the composer, and keeps what it held in the history.
func (c *composer) take() string {
	whole := c.whole()
	if whole != "" {
		c.history = append(slices.DeleteFunc(c.history, func(earlier string) bool { return earlier == whole }), whole)
	}
	c.area.Reset()
	c.pastes, c.own, c.back, c.draft = nil, nil, 0, ""
	return whole
}

func (c *composer) set(content string) {
	c.area.Reset()
	earlier := len(c.pastes)
	c.paste(content)
	c.own = slices.Clone(c.pastes[earlier:])
}

// paste puts a mark in place of text that is long, or that the editor would alter, as it does tabs.
func (c *composer) paste(content string) {
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.ToValidUTF8(content, "\uFFFD"))
	lines := strings.Count(strings.TrimSuffix(content, "\n"), "\n") + 1
	if lines > pastedLines || len(content) > 2000 || strings.Contains(content, "\t") || text.Visible(content) != content {
		mark := fmt.Sprintf("[text %d: %s]", len(c.pastes)/2+1, text.Count(lines, "line"))
		c.pastes, content = append(c.pastes, mark, content), mark
	}
	c.area.InsertString(content)
}

// breakLine makes a new line of a backslash before Enter, for terminals that send no other key for one.
func (c *composer) breakLine() bool {
	if !strings.HasSuffix(c.before(), `\`) {
		return false
	}
	c.replace(`\`, "\n")
	return true
}

// before returns the cursor's line up to the cursor.
func (c *composer) before() string {
	line := []rune(strings.Split(c.text(), "\n")[c.area.Line()])
	return string(line[:min(len(line), c.area.Column())])
}

// replace puts other text in place of that which ends at the cursor.
func (c *composer) replace(typed, with string) {
	for range []rune(typed) {
		c.area, _ = c.area.Update(tea.KeyPressMsg{Code: tea.KeyBackspace})
	}
	c.area.InsertString(with)
}

func (c *composer) press(pressed tea.KeyPressMsg) (cmd tea.Cmd) {
	row := c.area.LineInfo()
	switch name := pressed.String(); {
	case name == "up" && c.area.Line() == 0 && row.RowOffset == 0 && c.back < len(c.history):
		c.back++
		if c.back == 1 {
			c.draft = c.whole()
		}
		c.set(c.history[len(c.history)-c.back])
	case name == "down" && c.area.Line() == c.area.LineCount()-1 && row.RowOffset == row.Height-1 && c.back > 0:
		c.back--
		c.set(append(slices.Clip(c.history), c.draft)[len(c.history)-c.back])
	default:
		c.area, cmd = c.area.Update(pressed)
	}
	return cmd
}

// recalled reports whether the text is one from the history, as it was. The arrows then go on through that.
func (c *composer) recalled() bool {
	return c.back > 0 && c.whole() == c.history[len(c.history)-c.back]
}

func (c *composer) lines() []string {
	lines := strings.Split(c.area.View(), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ") // or a narrower window would wrap the blanks
	}
	return lines
}

// recall begins the history with the workspace's earlier prompts.
func (m *model) recall() tea.Cmd {
	return ask(m, m.recentTasks(recalledTasks), func(list *pb.TaskList, _ error) tea.Cmd {
		var earlier []string
		for _, task := range slices.Backward(list.GetTasks()) {
			if task.GetPrompt() != compactPrompt {
				earlier = append(earlier, task.GetPrompt())
			}
		}
		m.composer.history = append(slices.Compact(earlier), m.composer.history...)
		return nil
	})
}

func (m *model) recentTasks(limit int) func() (*pb.TaskList, error) {
	workspace := m.Template.GetWorkspace()
	return func() (*pb.TaskList, error) { return m.Client.Tasks(m.ctx, workspace, limit) }
}

// edit has the person write their message in their own editor.
func (m *model) edit() tea.Cmd {
	return m.openEditor("message.md", []byte(m.composer.whole()), func(saved []byte, keep func() string) tea.Cmd {
		edited, err := text.Read(bytes.NewReader(saved), client.MaxPromptBytes)
		if err != nil {
			m.complain(fmt.Errorf("the message in %s: %w", keep(), err))
		} else {
			m.composer.set(strings.TrimRight(edited, "\n"))
		}
		return nil
	})
}
