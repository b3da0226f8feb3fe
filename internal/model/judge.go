package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	callAdvice = "Use a model that can call tools, and check the server's tool-call parser."
	callHint   = "Your last reply was discarded: its tool call was malformed or written as text, so nothing ran. " +
		"Make the call again through the tool interface, with one JSON object as its arguments."
	noToolHint = "No tools are available now. Reply in plain text."
	answerHint = "Your last reply was discarded: it had neither a tool call nor an answer. Go on with the task, or give your final answer."
)

// judge returns nil only for a reply that is known to be whole and usable.
func (s *Session) judge(got wire.Assembly, tools []loop.Tool) *fault {
	if f := s.judgeEnding(got); f != nil {
		return f
	}
	if len(got.Reply.GetCalls()) > 0 {
		return s.judgeCalls(got.Reply, tools)
	}
	return s.judgeAnswer(got, tools)
}

func (s *Session) judgeEnding(got wire.Assembly) *fault {
	e, usage := s.model.endpoint, got.Reply.GetUsage()
	limit, excessive := errors.AsType[wire.LimitError](got.Err)
	switch ending := wire.EndingOf(got.Finish); {
	case excessive: // another attempt could cost as much again
		return &fault{kind: fatal, is: loop.ErrUnusable, cause: limit.Error(), advice: "Set max_output_tokens in the model's alias, or use another model."}
	case got.Finish == "" && got.Err != nil:
		return &fault{kind: broken, is: loop.ErrUnusable, cause: "the stream broke off: " + e.quote(got.Err.Error())}
	case got.Events == 0:
		return s.notAStream(got.Stray)
	case got.Finish == "":
		return &fault{kind: broken, is: loop.ErrUnusable, cause: "the stream ended before the reply was finished"}
	case ending == wire.EndedByLimit || s.atLimit(usage):
		return s.truncated(usage, "the output limit cut the reply short")
	case ending == wire.EndedByFault:
		return &fault{kind: broken, is: loop.ErrUnusable, cause: fmt.Sprintf("the server gave up on the reply (%s)", e.quote(got.Finish))}
	case got.Declined != "":
		return unusableReply("the model refused: "+e.quote(got.Declined), "", "Reword the task, or use another model.")
	case strings.Contains(got.Finish, "malformed"):
		return unusableReply("the model made a malformed tool call", callHint, callAdvice)
	case ending == wire.EndedByVeto:
		return unusableReply(fmt.Sprintf("the provider stopped the reply (%s)", e.quote(got.Finish)), "", "Reword the task, or use another model.")
	}
	return nil
}

// atLimit reads the counts, since vLLM and llama.cpp can report a good ending for a cut reply.
func (s *Session) atLimit(usage *pb.Usage) bool {
	if usage.GetEstimated() {
		return false
	}
	limit, output := int64(s.outputLimit), usage.GetOutputTokens()
	return (limit > 0 && output >= limit) || usage.GetInputTokens()+output == int64(s.window)
}

func (s *Session) notAStream(body string) *fault {
	e := s.model.endpoint
	f := &fault{kind: broken, is: loop.ErrUnusable, cause: "the server sent an empty body"}
	f.advice = fmt.Sprintf("Check %s, and that the request fits the server's context window.", e.urlSetting())
	if body != "" {
		f.cause = "the server sent no event stream, but " + e.quote(describeBody(body))
		f.advice = fmt.Sprintf("Check %s: it usually ends in /v1, and the server must stream.", e.urlSetting())
	}
	return f
}

func (s *Session) judgeCalls(reply *pb.Reply, tools []loop.Tool) *fault {
	if len(tools) == 0 {
		return unusableReply("the model called a tool when none was on offer", noToolHint, "")
	}
	for _, call := range reply.GetCalls() {
		arguments := call.GetArguments()
		switch {
		case call.GetName() == "":
			return unusableReply("the model called a tool without naming it", callHint, callAdvice)
		case arguments[0] == '{' && wire.Valid(arguments):
			continue
		}
		name := s.model.endpoint.quote(call.GetName())
		if wire.TooDeep(arguments) {
			return unusableReply(fmt.Sprintf("the arguments of %s nest deeper than the limit of %d levels", name, wire.MaxDepth), callHint, callAdvice)
		}
		if arguments[0] == '{' && errors.Is(json.NewDecoder(strings.NewReader(arguments)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF) {
			return s.truncated(reply.GetUsage(), fmt.Sprintf("the arguments of %s stop short, as when the output limit cuts them", name))
		}
		return unusableReply(fmt.Sprintf("the arguments of %s are not a JSON object", name), callHint, callAdvice)
	}
	return nil
}

func (s *Session) judgeAnswer(got wire.Assembly, tools []loop.Tool) *fault {
	blank := strings.TrimSpace(got.Reply.GetText()) == ""
	switch ending := wire.EndingOf(got.Finish); {
	case blank && got.Reply.GetThinking() != "":
		return unusableReply("the model thought but gave no answer", answerHint, "Check the server's reasoning and tool-call parsers, or use another model.")
	case blank:
		return unusableReply("the reply was empty", answerHint, "Some servers do that when the context is full: set --context-window to the server's own.")
	case got.Commentary:
		return unusableReply("the model commented but gave no answer", answerHint, "")
	case isCallAsText(got.Reply.GetText(), tools):
		if len(tools) == 0 {
			return unusableReply("the model wrote a tool call as text", noToolHint, "")
		}
		return unusableReply("the model wrote a tool call as text", callHint+" If you meant to quote a call, explain it in words and put it in a code fence.", callAdvice)
	case ending == wire.EndedWithCalls:
		return unusableReply("the reply ended for a tool call but held none", callHint, callAdvice)
	case ending != wire.EndedWell:
		return unusableReply(fmt.Sprintf("the reply ended for an unknown reason (%s)", s.model.endpoint.quote(got.Finish)), "", "")
	}
	return nil
}

// truncated blames the history instead of the reply if the history left it little room.
func (s *Session) truncated(usage *pb.Usage, cause string) *fault {
	input, window := usage.GetInputTokens(), int64(s.window)
	if !usage.GetEstimated() && input > window/2 && input+usage.GetOutputTokens() >= window {
		return &fault{kind: fatal, is: loop.ErrOverflow, cause: "the context window filled up during the reply", advice: windowAdvice}
	}
	return &fault{
		kind: unusable, is: loop.ErrTruncated, cause: cause,
		hint: "Your last reply was cut off by the output limit and discarded, so nothing ran. " +
			"Do less in one reply: think briefly, and split a large write into several smaller edits.",
		advice: "Raise max_output_tokens in the model's alias, or the server's own limit.",
	}
}

func unusableReply(cause, hint, advice string) *fault {
	return &fault{kind: unusable, is: loop.ErrUnusable, cause: cause, hint: hint, advice: advice}
}
