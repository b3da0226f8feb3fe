package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// printRows is how many rows are printed at a time. Bubble Tea needs them free above what it draws.
const printRows = 4

// scrollback has the lines that wait to be printed. Commands run in any order, so only one batch is out at a time.
type scrollback struct {
	lines    []string
	printing bool
	// blank holds if the latest line is.
	blank bool
	// profile is what the terminal can show. Bubble Tea applies it only to what it draws itself.
	profile colorprofile.Profile
}

// flush prints what waits. Once nothing does, it returns idle.
func (s *scrollback) flush(width int, idle tea.Cmd) tea.Cmd {
	if s.printing {
		return nil
	} else if len(s.lines) == 0 {
		return idle
	}
	var prints []tea.Cmd
	var chunk []string
	used := 0
	emit := func() {
		var shown strings.Builder
		_, _ = (&colorprofile.Writer{Forward: &shown, Profile: max(s.profile, colorprofile.ASCII)}).WriteString(strings.Join(chunk, "\n") + ansi.ResetStyle)
		prints, chunk, used = append(prints, tea.Println(shown.String())), nil, 0
	}
	for _, line := range s.lines {
		parts := []string{line} // left whole, the terminal wraps it, and it can be copied
		if size := draw.Width(line); size >= width && (size >= printRows*width || size%width == 0 || size != len([]rune(ansi.Strip(line)))) {
			parts = strings.Split(ansi.Hardwrap(line, width-1, true), "\n")
		}
		for _, part := range parts {
			rows := draw.Width(part)/width + 1
			if used+rows > printRows {
				emit()
			}
			chunk, used = append(chunk, part), used+rows
		}
	}
	emit()
	s.lines, s.printing = nil, true
	return tea.Sequence(append(prints, func() tea.Msg { return then(func() tea.Cmd { s.printing = false; return nil }) })...)
}

// print adds lines that are safe to show.
func (m *model) print(lines ...string) {
	if m.dashboard != nil { // its cards show the same
		return
	}
	for _, line := range lines {
		m.scrollback.lines, m.scrollback.blank = append(m.scrollback.lines, strings.ReplaceAll(line, "\t", "    ")), line == ""
	}
}

// paragraph prints lines after a blank one.
func (m *model) paragraph(lines ...string) {
	if len(lines) > 0 && !m.scrollback.blank {
		m.print("")
	}
	m.print(lines...)
}

func (m *model) note(raw string) {
	m.notice = notice{text: draw.Line(raw)}
	m.print(draw.Entry(pb.LineKind_LINE_KIND_NOTICE, draw.Prose(strings.TrimSpace(raw)), m.room())...)
}

func (m *model) complain(err error) {
	m.notice = notice{text: draw.Line(err.Error()), failure: true}
	m.print(draw.Entry(pb.LineKind_LINE_KIND_CALL_FAILED, draw.Prose(err.Error()), m.room())...)
}

// tell answers a command.
func (m *model) tell(raw string) {
	for _, line := range draw.Hang("  ", draw.Prose(raw), m.room()) {
		m.print(draw.Faint.On(line))
	}
}

// echoedLines is how much of a long message is shown again.
const echoedLines = 12

// echo prints what the person said.
func (m *model) echo(raw string) {
	lines := draw.Hang(promptMark, draw.Prose(raw), m.room())
	if len(lines) > echoedLines {
		lines = append(lines[:echoedLines-1:echoedLines-1], "  … and "+text.Count(len(lines)-echoedLines+1, "more line"))
	}
	for i, line := range lines {
		lines[i] = draw.Bold.On(line)
	}
	m.paragraph(append(lines, "")...)
}

// proseWidth is the longest line of an answer that is still easy to read.
const proseWidth = 100

func (m *model) markdown(raw string) []string { return draw.Markdown(raw, min(m.room(), proseWidth)) }
