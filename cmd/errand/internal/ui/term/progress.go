package term

import (
	"cmp"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// briefBytes is how much of a prompt a line of progress quotes.
const briefBytes = 120

// Progress prints on Err a line for each thing that has happened, but not what the models think or say.
func (p *Printer) Progress(update *pb.Update) error {
	return p.errScreen.write(p.Err, progress(update, "", func(kind pb.LineKind) bool {
		return kind != pb.LineKind_LINE_KIND_THINKING && kind != pb.LineKind_LINE_KIND_TEXT && kind != pb.LineKind_LINE_KIND_RESULT
	}))
}

func progress(update *pb.Update, prefix string, wanted func(pb.LineKind) bool) []string {
	var lines []string
	for _, line := range update.GetLines() {
		if !wanted(line.GetKind()) {
			continue
		}
		label, run := cmp.Or(line.GetRun(), update.GetReport().GetId()), findRun(update.GetReport(), line.GetRun())
		if run != nil {
			label += " " + run.GetAgent()
		}
		lines = append(lines, draw.Faint.On(prefix+"["+draw.Line(label)+"]")+" "+draw.LineInk(line.GetKind()).On(draw.Line(tell(line, run))))
	}
	return lines
}

func findRun(task *pb.Report, id string) *pb.Run {
	for _, run := range task.GetRuns() {
		if run.GetId() == id {
			return run
		}
	}
	return nil
}

// tell words a line so that its kind is clear without colour.
func tell(line *pb.Line, run *pb.Run) string {
	switch line.GetKind() {
	case pb.LineKind_LINE_KIND_STARTED:
		return "started: " + text.Brief(cmp.Or(strings.TrimSpace(run.GetDescription()), line.GetText()), briefBytes)
	case pb.LineKind_LINE_KIND_STEERED:
		return "was told: " + text.Brief(line.GetText(), briefBytes)
	case pb.LineKind_LINE_KIND_CALL_FAILED:
		return "failed: " + line.GetText()
	}
	return line.GetText()
}
