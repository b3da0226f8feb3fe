package term

import (
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Questions prints what tasks wait to hear.
func (p *Printer) Questions(list *pb.QuestionList) {
	if len(list.GetQuestions()) == 0 {
		p.Note("No question is waiting.")
	}
	for _, question := range list.GetQuestions() {
		lines := []string{draw.Bold.On(draw.Line(question.GetId())) + " " + draw.Faint.On("of "+draw.Line(question.GetTask())), draw.Prose(question.GetText())}
		for _, option := range question.GetOptions() {
			lines = append(lines, "  - "+draw.Line(option))
		}
		p.out(append(lines, "To answer: errand answer "+draw.Line(question.GetId())+" TEXT", "")...)
	}
}
