package merge

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/patch"
)

const maxClashesNamed = 10

// clash is the lines [start, end), counted from 0. It is empty where the current file dropped lines.
type clash struct{ start, end int }

// markerSize returns a length of conflict marker that starts no line of the contents.
func markerSize(contents ...[]byte) int {
	size := 7
	for _, content := range contents {
		for line := range bytes.Lines(content) {
			size = max(size, len(line)-len(bytes.TrimLeft(line, "<=>"))+1)
		}
	}
	return size
}

// clashes finds the lines of current that the markers in merged enclose.
func clashes(merged, current []byte, markerSize int) []clash {
	marker := func(sign string) []byte { return bytes.Repeat([]byte(sign), markerSize) }
	begin, middle, end := marker("<"), marker("="), marker(">")
	var found []clash
	var kept []byte // merged, with each clash resolved for current
	count, skipping := 0, false
	for line := range bytes.Lines(merged) {
		switch {
		case bytes.HasPrefix(line, begin):
			found = append(found, clash{start: count})
		case bytes.HasPrefix(line, middle):
			found[len(found)-1].end, skipping = count, true
		case bytes.HasPrefix(line, end):
			skipping = false
		case !skipping:
			kept = append(kept, line...)
			count++
		}
	}
	// The proposal's other changes did merge, and have moved the lines.
	edits, shift := patch.Edits(kept, current), 0
	for i, c := range found {
		for ; len(edits) > 0 && edits[0].End <= c.start; edits = edits[1:] {
			shift = edits[0].NewEnd - edits[0].End
		}
		found[i] = clash{c.start + shift, c.end + shift}
	}
	return found
}

func describe(found []clash) string {
	var places []string
	for _, c := range found[:min(len(found), maxClashesNamed)] {
		switch c.end {
		case 0:
			places = append(places, "the start")
		case c.start:
			places = append(places, fmt.Sprintf("the gap after line %d", c.start))
		case c.start + 1:
			places = append(places, fmt.Sprintf("line %d", c.end))
		default:
			places = append(places, fmt.Sprintf("lines %d-%d", c.start+1, c.end))
		}
	}
	text := "the changes clash at " + strings.Join(places, ", ") + " of the current file"
	if more := len(found) - len(places); more > 0 {
		text += fmt.Sprintf(", and at %d more places", more)
	}
	return text
}
