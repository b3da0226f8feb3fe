package term

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

const (
	gap = "  "
	// leastProse is the narrowest that a cut column of prose is still worth showing.
	leastProse = 12
)

// table aligns rows in columns. No cell is cut, unless it is prose.
type table struct {
	head []string
	rows []row
	// prose says that the last column may be cut, or left out, to fit.
	prose bool
}

type row struct {
	cells []string
	// notes go beneath the row. Neighbours with the same notes share them.
	notes []string
}

func (t *table) add(cells []string, notes ...string) {
	t.rows = append(t.rows, row{cells, slices.DeleteFunc(notes, func(note string) bool { return note == "" })})
}

func (t *table) lines(width int) []string {
	if len(t.rows) == 0 {
		return nil
	}
	widths := make([]int, len(t.head)-1)
	for _, row := range append([]row{{cells: t.head}}, t.rows...) {
		for i := range widths {
			widths[i] = max(widths[i], draw.Width(row.cells[i]))
		}
	}
	lines, sharing := []string{draw.Faint.On(t.line(t.head, widths, width))}, 0
	for i, row := range t.rows {
		lines, sharing = append(lines, t.line(row.cells, widths, width)), sharing+1
		if i+1 < len(t.rows) && slices.Equal(row.notes, t.rows[i+1].notes) {
			continue
		}
		for _, note := range row.notes {
			if sharing > 1 {
				note = fmt.Sprintf("these %d: %s", sharing, note)
			}
			lines = append(lines, draw.Hang("  └ ", note, width)...)
		}
		sharing = 0
	}
	return lines
}

func (t *table) line(cells []string, widths []int, width int) string {
	var line strings.Builder
	for i, columns := range widths {
		line.WriteString(draw.Pad(cells[i], columns) + gap)
		width -= columns + len(gap)
	}
	switch last := cells[len(widths)]; {
	case !t.prose:
		line.WriteString(last)
	case width >= leastProse:
		line.WriteString(draw.Clip(last, width))
	}
	return strings.TrimRight(line.String(), " ")
}

// sections joins the blocks that have lines, with a blank line between them.
func sections(blocks ...[]string) []string {
	var lines []string
	for _, block := range blocks {
		if len(lines) > 0 && len(block) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, block...)
	}
	return lines
}
