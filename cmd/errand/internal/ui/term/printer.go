// Package term prints errand's results and progress for a person, in a terminal or a pipe.
package term

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/term"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

// proseWidth is the longest line of an answer that is still easy to read.
const proseWidth = 100

// Printer writes results to Out and progress to Err. Only [Printer.Progress]
// reports a failed write, since it alone has work to stop.
type Printer struct {
	// Fleeting says that the store ends with this command, so no later command is suggested.
	Fleeting bool
	Out, Err io.Writer

	outScreen, errScreen screen
}

// New returns a printer that suits each writer: a terminal gets colour and
// lines of its width, anything else plain lines.
func New(out, err io.Writer, getenv func(string) string) *Printer {
	return &Printer{Out: out, Err: err, outScreen: detect(out, getenv), errScreen: detect(err, getenv)}
}

// screen is what a writer can show. Its zero value is a pipe.
type screen struct {
	columns int
	profile colorprofile.Profile
}

func detect(w io.Writer, getenv func(string) string) screen {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(file.Fd()) {
		return screen{}
	}
	found := screen{columns: draw.AssumedWidth, profile: colorprofile.ANSI}
	if columns, _, err := term.GetSize(file.Fd()); err == nil && columns > 0 {
		found.columns = columns
	}
	switch {
	case getenv("TERM") == "dumb":
		found.profile = colorprofile.NoTTY
	case getenv("NO_COLOR") != "":
		found.profile = colorprofile.ASCII
	}
	return found
}

// terminal reports whether a person reads the output directly.
func (s screen) terminal() bool { return s.columns > 0 }

// styled reports whether the screen understands escape sequences.
func (s screen) styled() bool { return s.profile > colorprofile.NoTTY }

func (s screen) width() int {
	if !s.terminal() {
		return math.MaxInt32
	}
	return s.columns
}

// write sends lines in one piece, less the styles that the screen cannot show.
func (s screen) write(w io.Writer, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return s.send(w, strings.Join(lines, "\n")+"\n")
}

func (s screen) send(w io.Writer, styled string) error {
	writer := colorprofile.Writer{Forward: w, Profile: max(s.profile, colorprofile.NoTTY)}
	_, err := writer.WriteString(styled)
	return err
}

// answer lays out a model's answer.
func (s screen) answer(raw string, margin int) []string {
	switch {
	case strings.TrimSpace(raw) == "":
		return nil
	case s.styled():
		return draw.Markdown(raw, min(s.width(), proseWidth)-margin)
	}
	return strings.Split(strings.TrimSuffix(draw.Prose(raw), "\n"), "\n")
}

// taskAnswer leaves a typed answer the JSON that it is, with an escape for whatever a terminal would act on.
func (s screen) taskAnswer(task *pb.Report) []string {
	if !task.GetTyped() || task.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED {
		return s.answer(task.GetAnswer(), 0)
	}
	var escaped strings.Builder
	for _, r := range strings.ReplaceAll(task.GetAnswer(), "\r", "") {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return strings.Split(escaped.String(), "\n")
}

func (p *Printer) out(lines ...string) { _ = p.outScreen.write(p.Out, lines) }
func (p *Printer) err(lines ...string) { _ = p.errScreen.write(p.Err, lines) }

// Error prints an error on Err.
func (p *Printer) Error(err error) {
	p.err(draw.Red.With(draw.Bold).On("errand:") + " " + strings.TrimRight(draw.Prose(err.Error()), "\n"))
}

// Note prints a line on Err.
func (p *Printer) Note(note string) { p.err(draw.Wrap(draw.Prose(note), p.errScreen.width())...) }

// advice returns the commands to go on with, if there will be anything for them to work on.
func (p *Printer) advice(commands []string) []string {
	if p.Fleeting {
		return nil
	}
	return commands
}

// Advise is Note for what to run next.
func (p *Printer) Advise(note string) {
	if !p.Fleeting {
		p.Note(note)
	}
}
