package mcp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const answerKey = "answer"

// errAsking ends a wait early: the task goes no further until the person has answered.
var errAsking = errors.New("the task has a question")

type questionArgs struct {
	ID string `json:"id" jsonschema:"the task's id"`
}

// relayQuestion is called twice, like requestApproval, and for the same reason: the calling model must not be able to grant access.
func (s *session) relayQuestion(ctx context.Context, call *mcp.CallToolRequest, args questionArgs) (*mcp.CallToolResult, error) {
	current, err := s.task(ctx, args.ID)
	if err != nil {
		return nil, err
	}
	if len(current.GetQuestions()) == 0 {
		return textResult("No question is waiting. Call wait_task."), nil
	}
	question := current.GetQuestions()[0]
	elsewhere := textResult("The user has not answered. They can in a terminal. Pass this command on, and do not run it yourself:\nerrand answer " + question.GetId() + " TEXT")
	if len(call.Params.InputResponses) == 0 {
		if !showsForms(call.ClientCapabilities()) {
			return elsewhere, nil
		}
		return &mcp.CallToolResult{RequestState: s.rememberQuestion([]string{question.GetId()}), InputRequests: mcp.InputRequestMap{answerKey: formFor(question)}}, nil
	}
	reply, _ := call.Params.InputResponses[answerKey].(*mcp.ElicitResult)
	if !slices.Equal(s.takeQuestion(call.Params.RequestState), []string{question.GetId()}) || reply == nil {
		return elsewhere, nil
	}
	answer, _ := reply.Content[answerKey].(string)
	switch {
	case reply.Action == "decline" && question.GetAccess() != nil:
		answer = "no"
	case reply.Action == "decline":
		answer = "I would rather not say. Use your own judgement."
	case reply.Action != "accept":
		return elsewhere, nil
	}
	return textResult("The user answered. Call wait_task."), s.client.Answer(ctx, question.GetId(), answer)
}

func formFor(question *pb.Question) *mcp.ElicitParams {
	field := &jsonschema.Schema{Type: "string", Title: "Your answer"}
	if question.GetAccess() != nil {
		field.Description = "yes: for this task. always: in this workspace, from now on."
		for _, option := range question.GetOptions() {
			field.Enum = append(field.Enum, option)
		}
	} else if options := question.GetOptions(); len(options) > 0 {
		field.Description = text.Visible("Such as: " + strings.Join(options, "; "))
	}
	return &mcp.ElicitParams{
		Mode: "form", Message: text.Visible(question.GetText()),
		RequestedSchema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{answerKey: field}, Required: []string{answerKey}},
	}
}
