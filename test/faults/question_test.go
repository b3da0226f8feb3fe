//go:build faults && linux

package faults

import (
	"strings"
	"time"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

func answerFor(dir string) string { return "Call it " + dir + "." }

// inquire is a lead that asks, and writes down what it was told.
func inquire(r *scripted.Request, dir string) scripted.Reply {
	switch r.Step() {
	case 0:
		return scripted.Call("ask_user", scripted.Args{"question": "What is it called?"})
	case 1:
		answer := strings.TrimPrefix(r.Results()[0], "The user answers: ")
		return scripted.Call("edit_file", scripted.Args{"file_path": dir + "/" + leadFile, "old_string": "end", "new_string": answer + "\nend"})
	}
	return scripted.Reply{}
}

// runQuestion attends a task. The person looks only now and then, so that faults find the question open.
func (w *workload) runQuestion(task *pb.Task, dir string) (*pb.Report, error) {
	task.Agent, task.Attended = "", true
	id, err := w.client.Submit(w.ctx, task)
	if err != nil {
		return nil, err
	}
	for {
		pause(w.ctx, 2*time.Second)
		report, err := w.client.Report(w.ctx, id)
		if err != nil {
			return nil, err
		} else if report.GetEndedAt() != nil {
			return w.client.Watch(w.ctx, id, nil)
		}
		for _, question := range report.GetQuestions() {
			if err := w.client.Answer(w.ctx, question.GetId(), answerFor(dir)); err != nil {
				w.note("answer %s: %v", dir, err) // it is shown again if it is still wanted
			}
		}
	}
}

// checkQuestion wants one question, answered once and never put again.
func (w *workload) checkQuestion(dir string, log []*pb.Event) {
	var first, last *pb.Question
	for _, event := range log {
		question := event.GetQuestion()
		if question == nil {
			continue
		}
		if first == nil {
			first = question
		}
		if question.GetId() != first.GetId() || last.GetAnswer() != "" {
			w.t.Errorf("%s has %v after %v", dir, question, last)
		}
		last = question
	}
	if last.GetAnswer() != answerFor(dir) || last.GetAnsweredBy() != "developer" {
		w.t.Errorf("the question of %s ended as %v", dir, last)
	}
}
