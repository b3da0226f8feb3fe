package draw

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	tab = "    "
	// continued takes the sign's place, so that the rest of a long line cannot pose as a line of its own.
	continued = "↪"
	// outputLines is how much of a failed check is shown beside a diff. The verdict is at the end.
	outputLines = 12
)

// Patch lays out a proposal for review: its path and state, its checks and its whole diff.
func Patch(shown *pb.Patch, width int) []string {
	proposal := shown.GetProposal()
	lines := Wrap(Bold.On(Name(proposal.GetPath()))+"  "+Size(proposal), width)
	lines = append(lines, Wrap(Faint.On(Line(proposal.GetId()))+"  "+State(proposal.GetState()), width)...)
	if reason := proposal.GetReason(); reason != "" {
		lines = append(lines, Wrap(Prose(reason), width)...)
	}
	for _, check := range proposal.GetChecks() {
		lines = append(lines, Verdict(check, width)...)
	}
	return append(append(lines, ""), Diff(shown, width)...)
}

// Diff colours a proposal's diff.
func Diff(shown *pb.Patch, width int) []string {
	return diff(string(patch.Readable(shown.GetDiff())), width)
}

// Verdict sums up a check and, unless it passed, quotes the end of its output.
func Verdict(check *pb.Check, width int) []string {
	lines := Wrap(Check(check), width)
	output := strings.TrimSpace(Prose(check.GetOutput()))
	if check.GetState() == pb.CheckState_CHECK_STATE_PASSED || output == "" {
		return lines
	}
	quoted := Wrap(output, width-2)
	if len(quoted) > outputLines {
		quoted = append([]string{"…"}, quoted[len(quoted)-outputLines:]...)
	}
	for _, line := range quoted {
		lines = append(lines, Faint.On("│ ")+line)
	}
	return lines
}

// diff colours one file's patch. It leaves out only the headers that repeat the path.
func diff(unified string, width int) []string {
	var lines []string
	inHunks, tabs := false, tabMark(unified)
	for line := range strings.Lines(text.Visible(unified)) {
		line = strings.TrimSuffix(line, "\n")
		ink := Plain
		switch {
		case strings.HasPrefix(line, "@@"):
			inHunks, ink = true, Cyan
		case !inHunks && patch.OnlyNames(line):
			continue
		case !inHunks:
			ink = Bold
		case strings.HasPrefix(line, "+"):
			ink, line = Green, markTrailing(line)
		case strings.HasPrefix(line, "-"):
			ink, line = Red, markTrailing(line)
		case strings.HasPrefix(line, `\`):
			ink = Faint
		}
		head, rest := split(strings.ReplaceAll(line, "\t", tabs), width)
		lines = append(lines, ink.On(head))
		for rest != "" {
			head, rest = split(rest, width-1)
			lines = append(lines, Faint.On(continued)+ink.On(head))
		}
	}
	return lines
}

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

func markTrailing(line string) string {
	kept := strings.TrimRight(line, " \t")
	return kept + strings.ReplaceAll(strings.ReplaceAll(line[len(kept):], " ", "·"), "\t", "→")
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
