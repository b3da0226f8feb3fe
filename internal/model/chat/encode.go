// Package chat is the codec of OpenAI's Chat Completions API, in the many dialects that servers speak.
package chat

import (
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// unsignedCall is the signature that Gemini documents for calls that it did not make.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

// Codec implements wire.Codec.
var Codec wire.Codec = codec{}

type codec struct{}

func (codec) API() string  { return config.APIChat }
func (codec) Path() string { return "chat/completions" }

func (codec) Head(j wire.JSON, s wire.Settings, request loop.Request) wire.JSON {
	j = j.Raw(`{"model":`).Str(s.Model).Raw(`,"stream":true`)
	j = j.Tools(request.Tools, `{"type":"function","function":{`, "parameters", `}}`)
	if !s.Quirks.Has(wire.NoStreamOptions) {
		j = j.Raw(`,"stream_options":{"include_usage":true}`)
	}
	// The older name comes first: a server that lacks it says so, while the newer may be ignored.
	if s.MaxOutputTokens > 0 && s.Quirks.Has(wire.MaxCompletionTokens) {
		j = j.Raw(`,"max_completion_tokens":`).Int(s.MaxOutputTokens)
	} else if s.MaxOutputTokens > 0 {
		j = j.Raw(`,"max_tokens":`).Int(s.MaxOutputTokens)
	}
	if s.ReasoningEffort != "" {
		j = j.Raw(`,"reasoning_effort":`).Str(s.ReasoningEffort)
	}
	j = j.Raw(`,"messages":[`)
	if request.Instructions != "" {
		j = j.Raw(`{"role":"system","content":`).Str(request.Instructions).Raw(`},`)
	}
	return j
}

func (c codec) Told(j wire.JSON, s wire.Settings, told wire.Told) wire.JSON {
	for i, turn := range told.Turns {
		j = j.Separated(i)
		if result := turn.GetResult(); result != nil {
			j = j.Raw(`{"role":"tool","tool_call_id":`).Str(result.GetCallId()).Raw(`,"content":`).Str(result.GetOutput()).Raw(`}`)
			continue
		}
		if s.Quirks.Has(wire.AlternateRoles) && (i > 0 || told.AfterTold) {
			j = c.Reply(j, s, &pb.Reply{Text: wire.Filler}).Raw(",")
		}
		j = j.Raw(`{"role":"user","content":`).Str(turn.GetUser()).Raw(`}`)
	}
	return j
}

func (codec) Reply(j wire.JSON, s wire.Settings, reply *pb.Reply) wire.JSON {
	j = j.Raw(`{"role":"assistant","content":`).Str(reply.GetText())
	if s.Quirks.Has(wire.BlankReasoning) {
		j = j.Raw(`,"reasoning_content":""`)
	}
	var extras []string
	if s.Quirks.Has(wire.UnsignedCalls) {
		extras = []string{unsignedCall}
	}
	return toolCalls(j, reply.GetCalls(), extras).Raw(`}`)
}

// toolCalls adds a message's tool_calls, each with the extra_content at its position, if any.
func toolCalls(j wire.JSON, calls []*pb.ToolCall, extras []string) wire.JSON {
	if len(calls) == 0 {
		return j
	}
	j = j.Raw(`,"tool_calls":[`)
	for i, call := range calls {
		j = j.Separated(i).Raw(`{"id":`).Str(call.GetId()).Raw(`,"type":"function","function":{"name":`).Str(call.GetName())
		j = j.Raw(`,"arguments":`).Str(call.GetArguments()).Raw(`}`)
		if i < len(extras) && extras[i] != "" {
			j = j.Raw(`,"extra_content":`).Raw(extras[i])
		}
		j = j.Raw(`}`)
	}
	return j.Raw(`]`)
}
