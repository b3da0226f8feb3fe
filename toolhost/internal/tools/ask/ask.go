// Package ask is the tool with which a lead asks its user a question.
package ask

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/tools"
)

const maxOptions, maxQuestionBytes, maxOptionBytes = 8, 4000, 300

type args struct {
	Question string   `json:"question" jsonschema:"one question, complete by itself"`
	Options  []string `json:"options,omitempty" jsonschema:"answers to choose from, your recommendation first"`
}

// Tool returns ask_user.
func Tool() tools.Tool {
	made := tools.Reading(&pb.ToolSpec{
		Name: tool.AskUser, Agents: []string{definitions.Lead},
		Description: "Ask the user, and wait for the answer. Only for a choice that is theirs, that the code cannot settle, and where a wrong guess would waste the work.",
	}, tools.Text(askUser))
	made.Timed = true
	return made
}

func askUser(ctx context.Context, call *tools.Call, args args) (string, error) {
	switch {
	case strings.TrimSpace(args.Question) == "":
		return "", tool.Missing("question")
	case len(args.Options) > maxOptions:
		return "", fmt.Errorf("give at most %d options", maxOptions)
	}
	question := &pb.Question{Text: text.Clip(args.Question, maxQuestionBytes)}
	for _, option := range args.Options {
		question.Options = append(question.Options, call.View.Secrets().Mask(text.Brief(option, maxOptionBytes)))
	}
	answer, err := call.Access.Ask(ctx, call.ID, question)
	if errors.Is(err, access.ErrNobodyToAsk) {
		return "The user has left. Make a reasonable assumption, and state it in your answer.", nil
	}
	return "The user answers: " + answer, err
}
