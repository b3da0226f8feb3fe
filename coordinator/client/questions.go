package client

import (
	"cmp"
	"context"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Questions lists those that a workspace's tasks wait to have answered, oldest task first. An empty workspace means every one.
func (c *Client) Questions(ctx context.Context, workspace string) (*pb.QuestionList, error) {
	list := new(pb.QuestionList)
	return list, c.unfinishedTasks(ctx, workspace, func(current *pb.Report, _ *pb.Task) {
		list.Questions = append(list.Questions, current.GetQuestions()...)
	})
}

// Answer answers a question as a person. For access, the answer is "yes" (this conversation), "always" (this workspace) or "no".
func (c *Client) Answer(ctx context.Context, id, answer string) error {
	if err := validateText("answer", answer); err != nil {
		return err
	}
	task, id, err := c.locate(ctx, id)
	if err != nil {
		return err
	}
	asked, err := c.bus.Last(ctx, bus.Question(task, id))
	if asked.GetQuestion() == nil {
		return cmp.Or(err, errorf(ErrNotFound, "%s is no question: see 'errand questions'", id))
	}
	request := &pb.GateRequest{Task: task, Operation: &pb.GateRequest_Answer{Answer: &pb.Answer{Question: id, Text: secret.Mask(answer)}}}
	_, err = c.gate(ctx, asked.GetQuestion().GetWorkspace(), request)
	return err
}
