package draw

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	tab = "    "
	// continued takes the sign's place, so that the rest of a long line cannot pose as a line of its own.
	continued = "↪"
	// styledAtOnce is how many lines are coloured together, when the first of them comes into view.
	styledAtOnce = 400
	// narrowestNumbered is the width below which line numbers would leave no room for the code.
	narrowestNumbered = 40
)

// Diff draws all of a proposal's diff.
func Diff(shown *pb.Patch, width int) []string {
	layout := LayOut(shown, width)
	rows := make([]string, layout.Len())
	for i := range rows {
		rows[i] = layout.Row(i)
	}
	return rows
}

// Layout is a diff that is wrapped to a width. A row is coloured only when it is asked for, so a long diff opens at once.
type Layout struct {
	// Hunks is how many can be taken or left one by one.
	Hunks int

	path          string
	lines         []review.Line
	rows          []row
	width, digits int
	tabs          string
}

// row is one part of a wrapped line.
type row struct{ line, part int }

// LayOut wraps a proposal's diff.
func LayOut(shown *pb.Patch, width int) *Layout {
	l := &Layout{path: shown.GetProposal().GetPath(), lines: review.Lines(shown), width: width, tabs: tabMark(string(shown.GetDiff()))}
	l.Hunks = review.Hunks(review.FileOf(shown.GetProposal()), l.lines)
	for _, line := range l.lines {
		if width >= narrowestNumbered && line.Old+line.New > 0 {
			l.digits = max(l.digits, len(strconv.Itoa(max(line.Old, line.New))))
		}
	}
	for i, line := range l.lines {
		for part := range l.wrap(line) {
			l.rows = append(l.rows, row{i, part})
		}
	}
	return l
}

// Len returns the number of rows.
func (l *Layout) Len() int { return len(l.rows) }

// Line returns the line that a row is part of.
func (l *Layout) Line(row int) review.Line { return l.lines[l.rows[row].line] }

// Row draws one row.
func (l *Layout) Row(at int) string {
	if block := l.rows[at].line / styledAtOnce * styledAtOnce; l.lines[block].Spans == nil {
		review.Style(l.path, l.lines[block:min(len(l.lines), block+styledAtOnce)])
	}
	line, part := l.Line(at), l.rows[at].part
	parts := l.wrap(line)
	var drawn strings.Builder
	drawn.WriteString(l.gutter(line, part > 0 || line.Continued))
	skip, left := len(strings.Join(parts[:part], "")), len(parts[part])
	for _, span := range l.shownSpans(line) {
		cut := min(skip, len(span.Text))
		shown := span.Text[cut:min(len(span.Text), cut+left)]
		skip, left = skip-cut, left-len(shown)
		drawn.WriteString(spanInk(line.Kind, span).On(shown))
	}
	return drawn.String()
}

func (l *Layout) gutter(line review.Line, continues bool) string {
	var columns strings.Builder
	for _, number := range []int{line.Old, line.New} {
		switch {
		case l.digits == 0:
		case number == 0 || continues:
			columns.WriteString(strings.Repeat(" ", l.digits+1))
		default:
			fmt.Fprintf(&columns, "%*d ", l.digits, number)
		}
	}
	numbers := columns.String()
	switch {
	case continues:
		return numbers + Faint.On(continued)
	case line.Kind == review.Added:
		return Green.On(numbers + "+")
	case line.Kind == review.Removed:
		return Red.On(numbers + "-")
	}
	return Faint.On(numbers) + " "
}

// shownSpans has tabs, and blanks at the end of a changed line, as they are drawn.
func (l *Layout) shownSpans(line review.Line) []review.Span {
	spans := slices.Clone(line.Spans)
	switch {
	case line.Kind == review.Header && l.Hunks > 1:
		return []review.Span{{Text: fmt.Sprintf("%s hunk %d of %d", line.Text, line.Hunk, l.Hunks)}}
	case spans == nil:
		spans = []review.Span{{Text: line.Text}}
	}
	atEnd := line.Kind == review.Added || line.Kind == review.Removed
	for i, span := range slices.Backward(spans) {
		kept := span.Text
		if atEnd {
			kept = strings.TrimRight(span.Text, " \t")
			atEnd = kept == ""
		}
		spans[i].Text = strings.ReplaceAll(kept, "\t", l.tabs) + strings.ReplaceAll(strings.ReplaceAll(span.Text[len(kept):], " ", "·"), "\t", "→")
	}
	return spans
}

func (l *Layout) wrap(line review.Line) (parts []string) {
	room := l.width - 1
	if l.digits > 0 {
		room -= 2 * (l.digits + 1)
	}
	var rest string
	for _, span := range l.shownSpans(line) {
		rest += span.Text
	}
	for head := ""; len(parts) == 0 || rest != ""; parts = append(parts, head) {
		head, rest = split(rest, room)
	}
	return parts
}

// spanInk leaves removed lines red throughout: sixteen colours have no backgrounds to tell the sides apart by.
func spanInk(kind review.LineKind, span review.Span) Ink {
	ink := map[review.LineKind]Ink{review.Added: Green, review.Removed: Red, review.Header: Cyan, review.Note: Bold}[kind]
	if coloured := syntaxInks[span.Syntax]; coloured != Plain && kind != review.Removed {
		ink = ink.With(coloured)
	}
	if span.Changed {
		ink = ink.With(Reverse)
	}
	return ink
}

var syntaxInks = map[string]Ink{"keyword": Magenta, "string": Yellow, "number": Cyan, "comment": Faint}

// tabMark draws tabs only where a change indents both ways, and blanks would hide the difference.
func tabMark(patch string) string {
	indents := func(blank string) bool {
		return strings.Contains(patch, "\n+"+blank) || strings.Contains(patch, "\n-"+blank)
	}
	if indents("\t") && indents(" ") {
		return "→" + tab[1:]
	}
	return tab
}

// split cuts unstyled text after a width. Terminals disagree on the width of
// some emoji, so it goes by the wider opinion: nothing may fall off the edge.
func split(s string, width int) (head, rest string) {
	if len(s) <= width {
		return s, ""
	}
	end := 0
	for end < len(s) {
		cluster, cells := ansi.FirstGraphemeCluster(s[end:], ansi.GraphemeWidth)
		if len(cluster) > 1 {
			cells = max(cells, ansi.StringWidthWc(cluster))
		}
		width -= cells
		if width < 0 && end > 0 {
			break
		}
		end += len(cluster)
	}
	return s[:end], s[end:]
}
