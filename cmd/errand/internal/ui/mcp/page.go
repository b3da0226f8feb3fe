package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
)

// noteBytes is kept free in a page for the note that says how to get the rest.
const noteBytes = 200

// splitLines makes text visible, and folds its long lines instead of cutting them: a reviewer must see every byte.
func splitLines(s string) (lines []string) {
	for line := range strings.Lines(text.Visible(s)) {
		line = strings.TrimSuffix(line, "\n")
		for len(line) > tool.MaxLineRunes {
			const continues = " [line continues]"
			rest := text.Tail(line, len(line)-tool.MaxLineRunes+len(continues)+utf8.UTFMax)
			lines, line = append(lines, line[:len(line)-len(rest)]+continues), rest
		}
		lines = append(lines, line)
	}
	return lines
}

// page is as many lines as the caps on a tool's output allow.
type page struct {
	lines      []string
	start, end int
}

// newPage starts at a line, counted from 1.
func newPage(lines []string, offset uint) page {
	start := int(min(max(offset, 1)-1, uint(len(lines))))
	end, room := start, tool.MaxBytes-noteBytes
	for ; end < len(lines) && end-start < tool.MaxLines-1 && len(lines[end]) < room; end++ {
		room -= len(lines[end]) + 1
	}
	return page{lines, start, end}
}

// text ends, if lines remain, with the call of the tool that gets them.
func (p page) text(tool, id string) string {
	shown := strings.Join(p.lines[p.start:p.end], "\n")
	switch {
	case p.start == len(p.lines):
		return fmt.Sprintf("[The offset is past the end, at line %d.]", len(p.lines))
	case p.end < len(p.lines):
		return shown + fmt.Sprintf("\n[%d of %d lines remain. Call %s with id %s and offset %d.]", len(p.lines)-p.end, len(p.lines), tool, id, p.end+1)
	}
	return shown
}
