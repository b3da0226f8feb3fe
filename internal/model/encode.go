package model

import (
	"strconv"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
)

// unsignedCall is the signature that Gemini documents for calls that it did not make.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

// jsonText builds JSON from literal syntax and quoted strings.
type jsonText []byte

func (j jsonText) raw(syntax string) jsonText { return append(j, syntax...) }
func (j jsonText) str(value string) jsonText  { return gjson.AppendJSONString(j, value) }

// separated adds a comma before every element of a list but the first.
func (j jsonText) separated(i int) jsonText {
	if i > 0 {
		return j.raw(",")
	}
	return j
}

// encoder writes the parts of a request for one model, in the form that its quirks call for.
type encoder struct {
	alias  config.Model
	quirks quirks
	origin string
}

// head is the request up to its first turn.
func (e encoder) head(request loop.Request) []byte {
	j := jsonText(`{"model":`).str(e.alias.ID).raw(`,"stream":true`)
	if len(request.Tools) > 0 {
		j = j.raw(`,"tools":[`)
		for i, tool := range request.Tools {
			j = e.tool(j.separated(i), tool)
		}
		j = j.raw(`]`)
	}
	if e.quirks.has(useResponses) {
		return e.responsesSettings(j, request.Instructions)
	}
	return e.chatSettings(j, request.Instructions)
}

func (e encoder) tool(j jsonText, tool loop.Tool) jsonText {
	// On Responses, leaving strict out turns it on, and optional arguments get filled with blanks.
	opening, closing := `{"type":"function","strict":false,`, `}`
	if !e.quirks.has(useResponses) {
		opening, closing = `{"type":"function","function":{`, `}}`
	}
	j = j.raw(opening).raw(`"name":`).str(tool.Name).raw(`,"description":`).str(tool.Description)
	if len(tool.Schema) > 0 {
		j = append(j.raw(`,"parameters":`), tool.Schema...)
	}
	return j.raw(closing)
}

func (e encoder) chatSettings(j jsonText, instructions string) jsonText {
	if !e.quirks.has(noStreamOptions) {
		j = j.raw(`,"stream_options":{"include_usage":true}`)
	}
	// The older name comes first: a server that lacks it says so, while the newer may be ignored.
	if e.quirks.has(maxCompletionTokens) {
		j = e.outputLimit(j, `,"max_completion_tokens":`)
	} else {
		j = e.outputLimit(j, `,"max_tokens":`)
	}
	if e.alias.ReasoningEffort != "" {
		j = j.raw(`,"reasoning_effort":`).str(e.alias.ReasoningEffort)
	}
	j = j.raw(`,"messages":[`)
	if instructions != "" {
		j = j.raw(`{"role":"system","content":`).str(instructions).raw(`},`)
	}
	return j
}

func (e encoder) responsesSettings(j jsonText, instructions string) jsonText {
	// The journal is the only state, so the provider is asked to keep none.
	j = e.outputLimit(j.raw(`,"store":false`), `,"max_output_tokens":`)
	if !e.quirks.has(noEncryptedReasoning) {
		j = j.raw(`,"include":["reasoning.encrypted_content"]`)
	}
	switch effort, summary := e.alias.ReasoningEffort, !e.quirks.has(noReasoningSummary); {
	case effort != "" && summary:
		j = j.raw(`,"reasoning":{"summary":"auto","effort":`).str(effort).raw(`}`)
	case effort != "":
		j = j.raw(`,"reasoning":{"effort":`).str(effort).raw(`}`)
	case summary:
		j = j.raw(`,"reasoning":{"summary":"auto"}`)
	}
	if instructions != "" {
		j = j.raw(`,"instructions":`).str(instructions)
	}
	return j.raw(`,"input":[`)
}

func (e encoder) outputLimit(j jsonText, field string) jsonText {
	if e.alias.MaxOutputTokens == 0 {
		return j
	}
	return j.raw(field).raw(strconv.Itoa(e.alias.MaxOutputTokens))
}

// turn encodes a turn, with the comma that joins it to the previous one, if any.
func (e encoder) turn(previous, turn *pb.Turn) []byte {
	const syntax = 96
	size := proto.Size(turn)
	j := make(jsonText, 0, size+size/16+syntax)
	if previous != nil {
		j = j.raw(",")
	}
	switch kind := turn.GetKind().(type) {
	case *pb.Turn_Reply:
		return e.reply(j, kind.Reply)
	case *pb.Turn_Result:
		if e.quirks.has(useResponses) {
			j = j.raw(`{"type":"function_call_output","call_id":`).str(kind.Result.GetCallId()).raw(`,"output":`)
		} else {
			j = j.raw(`{"role":"tool","tool_call_id":`).str(kind.Result.GetCallId()).raw(`,"content":`)
		}
		return j.str(kind.Result.GetOutput()).raw(`}`)
	}
	if e.quirks.has(alternateRoles) && previous != nil && previous.GetReply() == nil {
		j = e.reply(j, &pb.Reply{Text: "Noted."}).raw(",")
	}
	return j.raw(`{"role":"user","content":`).str(turn.GetUser()).raw(`}`)
}

func (e encoder) reply(j jsonText, reply *pb.Reply) jsonText {
	if len(reply.GetEcho()) > 0 && reply.GetOrigin() == e.origin && !e.quirks.has(noEcho) {
		// An echo is a list of messages or items, of which the elements are wanted.
		if echo := reply.GetEcho(); len(echo) > 2 && echo[0] == '[' && echo[len(echo)-1] == ']' && gjson.ValidBytes(echo) {
			return append(j, echo[1:len(echo)-1]...)
		}
	}
	if e.quirks.has(useResponses) {
		return responsesReply(j, reply)
	}
	j = j.raw(`{"role":"assistant","content":`).str(reply.GetText())
	if e.quirks.has(blankReasoning) {
		j = j.raw(`,"reasoning_content":""`)
	}
	var extras []string
	if e.quirks.has(unsignedCalls) {
		extras = []string{unsignedCall}
	}
	return chatCalls(j, reply.GetCalls(), extras).raw(`}`)
}

// chatCalls adds a message's tool_calls, each with the extra_content at its position, if any.
func chatCalls(j jsonText, calls []*pb.ToolCall, extras []string) jsonText {
	if len(calls) == 0 {
		return j
	}
	j = j.raw(`,"tool_calls":[`)
	for i, call := range calls {
		j = j.separated(i).raw(`{"id":`).str(call.GetId()).raw(`,"type":"function","function":{"name":`).str(call.GetName())
		j = j.raw(`,"arguments":`).str(call.GetArguments()).raw(`}`)
		if i < len(extras) && extras[i] != "" {
			j = j.raw(`,"extra_content":`).raw(extras[i])
		}
		j = j.raw(`}`)
	}
	return j.raw(`]`)
}

func responsesReply(j jsonText, reply *pb.Reply) jsonText {
	items := 0
	if reply.GetText() != "" || len(reply.GetCalls()) == 0 {
		j = j.raw(`{"type":"message","role":"assistant","content":`).str(reply.GetText()).raw(`}`)
		items++
	}
	for i, call := range reply.GetCalls() {
		j = j.separated(items + i).raw(`{"type":"function_call","call_id":`).str(call.GetId())
		j = j.raw(`,"name":`).str(call.GetName()).raw(`,"arguments":`).str(call.GetArguments()).raw(`}`)
	}
	return j
}
