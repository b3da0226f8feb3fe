package edit

import (
	"slices"
	"strings"
)

const (
	tabWidth = 4
	maxStep  = 8
	// reach is how many lines to each side are examples for a new line.
	reach = 100
)

// indenter translates a model's indentation into the file's, by the example of the matched lines.
type indenter struct {
	actual, given []string // the matched lines, in the file and in old_string
	givenStep     int      // the columns of one level in the model's text
	level         string   // one level in the file
}

func newIndenter(text string, actual, given, wanted []string) indenter {
	in := indenter{actual: actual, given: given, level: fileLevel(text, actual)}
	in.givenStep = smallestStep(slices.Concat(given, wanted))
	agree := slices.EqualFunc(actual, given, func(a, b string) bool { return blank(a) || indentation(a) == indentation(b) })
	if agree && in.level != "\t" && !slices.ContainsFunc(wanted, tabbed) {
		in.givenStep = len(in.level) // the model has the file's style already
	}
	return in
}

// indent restyles a new line that stands near the matched line of the given index.
func (in indenter) indent(line string, near int) string {
	if blank(line) {
		return ""
	}
	example := in.example(width(line), max(near, 0))
	base, deeper := indentation(in.actual[example]), width(line)-width(in.given[example])
	levels, rest := deeper/in.givenStep, deeper%in.givenStep
	if rest < 0 {
		levels, rest = levels-1, rest+in.givenStep
	}
	for ; levels < 0; levels++ {
		base = base[:max(len(base)-len(in.level), 0)]
	}
	return base + strings.Repeat(in.level, levels) + strings.Repeat(" ", rest) + strings.TrimLeft(line, blanks)
}

// example returns the matched line whose given indentation is closest to columns, and of those the nearest.
func (in indenter) example(columns, near int) int {
	best, bestDistance := 0, -1 // the first line is never blank
	for i := max(near-reach, 0); i < min(near+reach, len(in.given)); i++ {
		distance := abs(width(in.given[i])-columns)*2*reach + abs(i-near)
		if !blank(in.given[i]) && (bestDistance < 0 || distance < bestDistance) {
			best, bestDistance = i, distance
		}
	}
	return best
}

// fileLevel returns a tab, or the spaces by which the file most often indents.
func fileLevel(text string, matched []string) string {
	if slices.ContainsFunc(matched, tabbed) {
		return "\t"
	}
	var steps [maxStep + 1]int
	tabs, previous := 0, 0
	for line := range strings.SplitSeq(text, "\n") {
		if blank(line) {
			continue
		}
		if step := width(line) - previous; step > 0 && tabbed(line) {
			tabs++
		} else if step > 1 && step <= maxStep {
			steps[step]++
		}
		previous = width(line)
	}
	most := slices.Max(steps[:])
	switch {
	case tabs > most && !slices.ContainsFunc(matched, func(line string) bool { return width(line) > 1 }):
		return "\t"
	case most == 0:
		return strings.Repeat(" ", tabWidth)
	}
	return strings.Repeat(" ", slices.Index(steps[:], most))
}

// smallestStep returns the least change of indentation between lines. One column is alignment, not a level.
func smallestStep(lines []string) int {
	smallest, previous := maxStep+1, 0
	for _, line := range lines {
		if blank(line) {
			continue
		}
		if step := abs(width(line) - previous); step > 1 {
			smallest = min(smallest, step)
		}
		previous = width(line)
	}
	if smallest > maxStep {
		return tabWidth
	}
	return smallest
}

func indentation(line string) string { return line[:len(line)-len(strings.TrimLeft(line, blanks))] }

func width(line string) int {
	columns := 0
	for _, r := range indentation(line) {
		columns++
		if r == '\t' {
			columns += tabWidth - 1
		}
	}
	return columns
}

func blank(line string) bool  { return strings.TrimLeft(line, blanks) == "" }
func tabbed(line string) bool { return strings.HasPrefix(line, "\t") }
func abs(n int) int           { return max(n, -n) }
