package tui

import (
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// previewLines is how much of a finished thought a card shows.
	previewLines = 2
)

// narration is one run's narration.
type narration struct {
	told []*pb.Line
	// streaming is the reply in progress.
	streaming []*pb.Line

	// page is told[:paged], wrapped to pageWidth: a long narration is not wrapped again for each frame.
	page             []string
	paged, pageWidth int
}

// absorb takes in what has changed.
func (b *board) absorb(update *pb.Update) {
	b.report = update.GetReport()
	for _, line := range update.GetLines() {
		if narration := b.narration(line.GetRun()); line.GetKind() != pb.LineKind_LINE_KIND_RESULT {
			narration.told = append(narration.told, line)
		}
	}
	for _, narration := range b.narrations {
		narration.streaming = nil
	}
	for _, delta := range update.GetStreaming() {
		b.narration(delta.GetRun()).streaming = slices.DeleteFunc([]*pb.Line{
			{Kind: pb.LineKind_LINE_KIND_THINKING, Text: strings.TrimSpace(delta.GetThinking())},
			{Kind: pb.LineKind_LINE_KIND_TEXT, Text: strings.TrimSpace(delta.GetText())},
			{Kind: pb.LineKind_LINE_KIND_OUTPUT, Text: strings.TrimSpace(delta.GetOutput())},
		}, func(line *pb.Line) bool { return line.GetText() == "" })
	}
}

// narration returns a run's narration. The first run's also has what is said of the task as a whole.
func (b *board) narration(run string) *narration {
	if run == b.runs()[0].GetId() {
		run = ""
	}
	if b.narrations[run] == nil {
		b.narrations[run] = new(narration)
	}
	return b.narrations[run]
}

// whole returns all of the narration.
func (s *narration) whole(width int) []string {
	if s.pageWidth != width {
		s.page, s.paged, s.pageWidth = nil, 0, width
	}
	for _, line := range s.told[s.paged:] {
		s.page = append(s.page, draw.Entry(line.GetKind(), draw.Prose(line.GetText()), width)...)
	}
	s.paged = len(s.told)
	lines := s.page
	for _, line := range s.streaming {
		lines = append(lines, draw.Entry(line.GetKind(), draw.Prose(line.GetText()), width)...)
	}
	return lines
}

// latest returns the end of the narration in at most height lines.
func (s *narration) latest(width, height int) []string {
	var lines []string
	for _, line := range s.streaming {
		if line.GetKind() == pb.LineKind_LINE_KIND_OUTPUT { // it keeps its lines, and leaves room for the command
			printed := draw.Entry(line.GetKind(), draw.Prose(line.GetText()), width)
			lines = append(lines, printed[max(0, len(printed)-max(1, height-1)):]...)
		} else {
			lines = append(lines, draw.Entry(line.GetKind(), draw.Line(line.GetText()), width)...)
		}
	}
	for _, line := range slices.Backward(s.told) {
		if len(lines) >= height {
			break
		}
		if line.GetKind() != pb.LineKind_LINE_KIND_FINISHED { // the card's frame says so
			glimpse := draw.Entry(line.GetKind(), draw.Clip(draw.Line(line.GetText()), (previewLines+1)*width), width)
			lines = append(firstLines(glimpse, min(previewLines, height-len(lines)), width), lines...)
		}
	}
	return lines[max(0, len(lines)-height):]
}

// doing says in a few words what the run did last: that tells more of its progress than half a thought.
func (s *narration) doing() string {
	for _, line := range slices.Backward(s.told) {
		switch kind := line.GetKind(); kind {
		case pb.LineKind_LINE_KIND_STARTED, pb.LineKind_LINE_KIND_THINKING, pb.LineKind_LINE_KIND_TEXT:
		default:
			return draw.LineInk(kind).On(draw.Mark(kind) + " " + draw.Line(line.GetText()))
		}
	}
	if len(s.streaming) > 0 {
		return draw.Faint.On("~ thinking")
	}
	return ""
}
