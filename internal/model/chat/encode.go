// Package chat is the codec of OpenAI's Chat Completions API, in the many dialects that servers speak.
package chat

import (
	"slices"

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
	if s.Schema != "" {
		j = j.Raw(`,"response_format":{"type":"json_schema","json_schema":{"name":"answer","strict":true,"schema":`).Raw(s.Schema).Raw(`}}`)
	}
	j = j.CacheKey(s, request).Raw(`,"messages":[`)
	if request.Instructions != "" && wire.MarkFor(s, request) != "" {
		j = j.Raw(`{"role":"system","content":`).InstructionBlocks(s, request).Raw(`},`)
	} else if request.Instructions != "" {
		j = j.Raw(`{"role":"system","content":`).Str(request.Instructions).Raw(`},`)
	}
	return j
}

func (c codec) Input(j wire.JSON, s wire.Settings, told wire.Input) wire.JSON {
	entries := imagesAfterResults(told.Entries)
	for i, entry := range entries {
		j = j.Separated(i)
		switch {
		case entry.CallID != "":
			j = j.Raw(`{"role":"tool","tool_call_id":`).Str(entry.CallID)
		case s.Quirks.Has(wire.AlternateRoles) && (i > 0 || told.AfterTold):
			j = c.Reply(j, s, &pb.Reply{Text: wire.Filler}).Raw(",")
			fallthrough
		default:
			j = j.Raw(`{"role":"user"`)
		}
		j = content(j.Raw(`,"content":`), s, entry, told.MarkAt(i, len(entries))).Raw(`}`)
	}
	return j
}

// imagesAfterResults moves the images of results into a user message, since a tool message holds only text.
func imagesAfterResults(entries []wire.Entry) []wire.Entry {
	results, shown := 0, wire.Entry{Text: "The images that those calls returned, in order."}
	for ; results < len(entries) && entries[results].CallID != ""; results++ {
		shown.Images = append(shown.Images, entries[results].Images...)
	}
	if len(shown.Images) == 0 {
		return entries
	}
	entries = slices.Insert(slices.Clone(entries), results, shown)
	for i := range results {
		entries[i].Images = nil
	}
	return entries
}

// content is a plain string where it can be, as every server takes that. For Claude it is always
// a list, so that a message is the same with a mark and without.
func content(j wire.JSON, s wire.Settings, entry wire.Entry, mark wire.CacheMark) wire.JSON {
	listed := s.Quirks.Has(wire.Claude) && !s.Quirks.Has(wire.NoCaching)
	if len(entry.Images) == 0 && !listed {
		return j.Str(entry.Text)
	}
	j = j.Raw(`[`)
	for _, image := range entry.Images {
		j = j.Raw(`{"type":"image_url","image_url":{"url":`).DataURL(image).Raw(`}},`)
	}
	return j.TextBlock(entry.FilledText(), mark).Raw(`]`)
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
