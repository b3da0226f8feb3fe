// Package draw has the pieces that both the plain output and the cards are made of.
// Raw text enters through [Line], [Name], [Prose] or a function that takes a message;
// the rest take text that is already safe to show.
package draw

import (
	"io"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/text"
)

// Ink is a text style, as SGR parameters. The colours are the terminal's own
// sixteen, so that they suit its background without having to ask what that is.
type Ink string

// The inks.
const (
	Plain     Ink = ""
	Bold      Ink = "1"
	Faint     Ink = "2"
	Italic    Ink = "3"
	Underline Ink = "4"
	Reverse   Ink = "7"
	Struck    Ink = "9"
	Red       Ink = "31"
	Green     Ink = "32"
	Yellow    Ink = "33"
	Magenta   Ink = "35"
	Cyan      Ink = "36"
)

// With returns both inks together.
func (i Ink) With(other Ink) Ink { return Ink(strings.Trim(string(i+";"+other), ";")) }

// On returns s in the ink.
func (i Ink) On(s string) string {
	if i == Plain || s == "" {
		return s
	}
	return "\x1b[" + string(i) + "m" + s + ansi.ResetStyle
}

// Prose makes raw text safe to show, and keeps its lines.
func Prose(raw string) string { return text.Visible(strings.ReplaceAll(raw, "\r\n", "\n")) }

// Line makes raw text safe to show, on one line.
func Line(raw string) string { return strings.Join(strings.Fields(Prose(raw)), " ") }

// Name makes a raw path safe to show. Unlike [Line], it keeps different paths different.
func Name(raw string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text.Visible(raw), "\n", `\n`), "\t", `\t`)
}

// Width returns the columns that s takes.
func Width(s string) int { return ansi.StringWidth(s) }

// Clip cuts s to a width, and marks the cut.
func Clip(s string, width int) string { return ansi.Truncate(s, max(0, width), "…") }

// Pad fills s with spaces up to a width.
func Pad(s string, width int) string { return s + strings.Repeat(" ", max(0, width-Width(s))) }

// Wrap breaks s into lines of at most a width, each with its own styles. It breaks
// at spaces where it can. The library's wrapping would also split flags and paths at a hyphen.
func Wrap(s string, width int) []string {
	var wrapped strings.Builder
	out := lipgloss.NewWrapWriter(&wrapped)
	for line := range strings.SplitSeq(strings.ReplaceAll(s, "\t", tab), "\n") {
		io.WriteString(out, wrapLine(line, max(2, width))+"\n")
	}
	out.Close()
	lines := strings.Split(wrapped.String(), "\n")
	return lines[:len(lines)-1]
}

func wrapLine(line string, width int) string {
	var out strings.Builder
	used := -1 // the first word follows no space
	for word := range strings.SplitSeq(line, " ") {
		size := Width(word)
		switch {
		case used < 0:
		case used+1+size <= width:
			out.WriteByte(' ')
		case size == 0:
			out.WriteString(word) // it may be a style
			continue
		default:
			out.WriteByte('\n')
			used = -1
		}
		if size > width {
			word = ansi.Hardwrap(word, width, true)
			size = Width(word[strings.LastIndexByte(word, '\n')+1:])
		}
		out.WriteString(word)
		used += 1 + size
	}
	return out.String()
}

// Hang wraps s after a lead-in, and indents its later lines to match.
func Hang(lead, s string, width int) []string { return indent(lead, Wrap(s, width-Width(lead))) }

func indent(lead string, lines []string) []string {
	blank := strings.Repeat(" ", Width(lead))
	for i := range lines {
		lines[i], lead = lead+lines[i], blank
	}
	return lines
}
