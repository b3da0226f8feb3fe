package edit

import (
	"strings"

	"github.com/errand/errand/internal/patch"
)

const blanks = " \t\r\u00a0"

// looseMatch restates an edit in the file's own whitespace.
type looseMatch struct {
	at               int
	old, replacement string
}

// matchLoosely finds the one run of whole lines that equals old apart from
// indentation, trailing blanks and the width of gaps.
func matchLoosely(text, old, replacement string) (looseMatch, error) {
	deletesLines := replacement == ""
	old, replacement = trimBlankLines(old, replacement)
	squeezed := squeeze(text)
	var places []int
	if strings.Trim(old, blanks) != "" {
		places = find(squeezed, squeeze(old), false)
	}
	if len(places) == 0 {
		return looseMatch{}, nearest(squeezed, squeeze(old))
	}
	if len(places) > 1 {
		return looseMatch{}, ambiguous(squeezed, places, " apart from whitespace", "copy it exactly, with enough lines to single one out")
	}
	start := skipLines(text, 0, strings.Count(squeezed[:places[0]], "\n"))
	lines := text[start:skipLines(text, start, strings.Count(old, "\n")+1)]
	if deletesLines {
		return looseMatch{at: start, old: lines}, nil
	}
	lines = strings.TrimSuffix(lines, "\n")
	return looseMatch{start, lines, restyle(text, lines, old, replacement)}, nil
}

// trimBlankLines drops the blank lines around old, and as many around replacement.
func trimBlankLines(old, replacement string) (string, string) {
	for _, trim := range []func(string) (string, bool){cutBlankFirstLine, cutBlankLastLine} {
		for rest, cut := trim(old); cut; rest, cut = trim(old) {
			old = rest
			if rest, cut := trim(replacement); cut {
				replacement = rest
			}
		}
	}
	return old, replacement
}

func cutBlankFirstLine(s string) (string, bool) {
	return strings.CutPrefix(strings.TrimLeft(s, blanks), "\n")
}

func cutBlankLastLine(s string) (string, bool) {
	return strings.CutSuffix(strings.TrimRight(s, blanks), "\n")
}

// squeeze returns the lines of text trimmed, with one space for each gap and a newline on both sides.
func squeeze(text string) string {
	var out strings.Builder
	out.Grow(len(text) + 2)
	out.WriteByte('\n')
	for line := range strings.SplitSeq(text, "\n") {
		gap := ""
		for word := range strings.FieldsSeq(line) {
			out.WriteString(gap)
			out.WriteString(word)
			gap = " "
		}
		out.WriteByte('\n')
	}
	return out.String()
}

func skipLines(text string, at, count int) int {
	for range count {
		_, rest, _ := strings.Cut(text[at:], "\n")
		at = len(text) - len(rest)
	}
	return at
}

// restyle returns replacement with the lines that it repeats from old as the
// file has them, and the others indented in the file's style.
func restyle(text, matched, old, replacement string) string {
	actual, given, wanted := strings.Split(matched, "\n"), strings.Split(old, "\n"), strings.Split(replacement, "\n")
	style := newIndenter(text, actual, given, wanted)
	var lines []string
	kept := 0
	for _, edit := range patch.Edits([]byte(old+"\n"), []byte(replacement+"\n")) {
		lines = append(lines, actual[kept:edit.Start]...)
		for i, line := range wanted[edit.NewStart:edit.NewEnd] {
			lines = append(lines, style.indent(line, min(edit.Start+i, edit.End-1)))
		}
		kept = edit.End
	}
	return strings.Join(append(lines, actual[kept:]...), "\n")
}
