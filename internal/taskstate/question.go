package taskstate

import pb "github.com/errand/errand/proto/errand/v1"

// Questions returns those that wait for an answer, oldest first. One is over once its run has gone on, even if a crash kept it from being withdrawn.
func (f *Fold) Questions() (open []*pb.Question) {
	for _, event := range f.questions.values {
		question, run := event.GetQuestion(), f.runs[event.GetQuestion().GetRun()]
		overtaken := run != nil && run.toolsRanAt > event.GetSequence()
		if question.GetAnswer() == "" && !question.GetWithdrawn() && !overtaken && f.Closed == nil {
			open = append(open, question)
		}
	}
	return open
}
