// Package responses is the codec of OpenAI's Responses API.
package responses

import (
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Codec implements wire.Codec.
var Codec wire.Codec = codec{}

type codec struct{}

func (codec) API() string  { return config.APIResponses }
func (codec) Path() string { return "responses" }

func (codec) Head(j wire.JSON, s wire.Settings, request loop.Request) wire.JSON {
	// The journal is the only state, so the provider is asked to keep none.
	j = j.Raw(`{"model":`).Str(s.Model).Raw(`,"stream":true,"store":false`)
	// Leaving strict out turns it on, and optional arguments get filled with blanks.
	j = j.Tools(request.Tools, `{"type":"function","strict":false,`, "parameters", `}`)
	if s.MaxOutputTokens > 0 {
		j = j.Raw(`,"max_output_tokens":`).Int(s.MaxOutputTokens)
	}
	if !s.Quirks.Has(wire.NoEncryptedReasoning) {
		j = j.Raw(`,"include":["reasoning.encrypted_content"]`)
	}
	switch effort, summary := s.ReasoningEffort, !s.Quirks.Has(wire.NoReasoningSummary); {
	case effort != "" && summary:
		j = j.Raw(`,"reasoning":{"summary":"auto","effort":`).Str(effort).Raw(`}`)
	case effort != "":
		j = j.Raw(`,"reasoning":{"effort":`).Str(effort).Raw(`}`)
	case summary:
		j = j.Raw(`,"reasoning":{"summary":"auto"}`)
	}
	if request.Instructions != "" {
		j = j.Raw(`,"instructions":`).Str(request.Instructions)
	}
	if s.Schema != "" {
		j = j.Raw(`,"text":{"format":{"type":"json_schema","name":"answer","strict":true,"schema":`).Raw(s.Schema).Raw(`}}`)
	}
	return j.CacheKey(s, request).Raw(`,"input":[`)
}

func (c codec) Input(j wire.JSON, s wire.Settings, told wire.Input) wire.JSON {
	for i, entry := range told.Entries {
		j = j.Separated(i)
		if entry.CallID != "" {
			j = content(j.Raw(`{"type":"function_call_output","call_id":`).Str(entry.CallID).Raw(`,"output":`), entry).Raw(`}`)
			continue
		}
		if s.Quirks.Has(wire.AlternateRoles) && (i > 0 || told.AfterTold) {
			j = c.Reply(j, s, &pb.Reply{Text: wire.Filler}).Raw(",")
		}
		j = content(j.Raw(`{"role":"user","content":`), entry).Raw(`}`)
	}
	return j
}

func content(j wire.JSON, entry wire.Entry) wire.JSON {
	if len(entry.Images) == 0 {
		return j.Str(entry.Text)
	}
	j = j.Raw(`[`)
	for _, image := range entry.Images {
		j = j.Raw(`{"type":"input_image","detail":"auto","image_url":`).DataURL(image).Raw(`},`)
	}
	return j.Raw(`{"type":"input_text","text":`).Str(entry.Text).Raw(`}]`)
}

func (codec) Reply(j wire.JSON, _ wire.Settings, reply *pb.Reply) wire.JSON {
	items := 0
	if reply.GetText() != "" || len(reply.GetCalls()) == 0 {
		j = j.Raw(`{"type":"message","role":"assistant","content":`).Str(reply.GetText()).Raw(`}`)
		items++
	}
	for i, call := range reply.GetCalls() {
		j = j.Separated(items + i).Raw(`{"type":"function_call","call_id":`).Str(call.GetId())
		j = j.Raw(`,"name":`).Str(call.GetName()).Raw(`,"arguments":`).Str(call.GetArguments()).Raw(`}`)
	}
	return j
}
