package tui

import (
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

// fill returns exactly height lines.
func fill(lines []string, height int) []string {
	filled := make([]string, height)
	copy(filled, lines)
	return filled
}

// firstLines keeps at most n lines, and marks the cut.
func firstLines(lines []string, n, width int) []string {
	if len(lines) <= n {
		return lines
	}
	return append(lines[:n-1:n-1], draw.Clip(lines[n-1]+" …", width))
}

// spread puts left and right at the ends of a line, with filler between. Left gives way.
func spread(left, right string, width int, filler func(n int) string) string {
	room := width - draw.Width(right)
	left = draw.Clip(left, room-1)
	return left + filler(max(0, room-draw.Width(left))) + right
}

func blanks(n int) string { return strings.Repeat(" ", n) }

// rule returns a filler that draws a line, clear of the text before it.
func rule(ink draw.Ink, stroke string) func(int) string {
	return func(n int) string { return " " + ink.On(strings.Repeat(stroke, max(0, n-1))) }
}
