// Package messages is the codec of Anthropic's Messages API.
package messages

import (
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Version is the older of the API's two. The newer adds nothing that errand sends, and other servers may lack it.
const Version = "2023-06-01"

// Codec implements wire.Codec.
var Codec wire.Codec = codec{}

type codec struct{}

func (codec) API() string  { return config.APIAnthropic }
func (codec) Path() string { return "messages" }

func (codec) Head(j wire.JSON, s wire.Settings, request loop.Request) wire.JSON {
	j = j.Raw(`{"model":`).Str(s.Model).Raw(`,"stream":true,"max_tokens":`).Int(s.MaxOutputTokens)
	j = j.Tools(request.Tools, `{`, "input_schema", `}`)
	var output []string
	switch effort := s.ReasoningEffort; {
	case s.Quirks.Has(wire.NoEffort):
	case effort == "" && strings.Contains(s.Model, "-5-5"): // it thinks anyway, and would hide its words between tool calls
		j = j.Raw(`,"thinking":{"type":"adaptive","display":"summarized"}`)
	case effort == "":
	case effort == "none":
		j = j.Raw(`,"thinking":{"type":"disabled"}`)
	default:
		// Unless it is asked for, the thinking comes with no text.
		j = j.Raw(`,"thinking":{"type":"adaptive","display":"summarized"}`)
		output = append(output, string(wire.JSON(`"effort":`).Str(strings.Replace(effort, "minimal", "low", 1))))
	}
	if s.Schema != "" {
		output = append(output, `"format":{"type":"json_schema","schema":`+s.Schema+`}`)
	}
	if len(output) > 0 {
		j = j.Raw(`,"output_config":{`).Raw(strings.Join(output, ",")).Raw(`}`)
	}
	if request.Instructions != "" {
		j = j.Raw(`,"system":`).InstructionBlocks(s, request)
	}
	return j.Raw(`,"messages":[`)
}

// Input writes one user message, since all of a reply's results must be in the next.
func (codec) Input(j wire.JSON, _ wire.Settings, told wire.Input) wire.JSON {
	j = j.Raw(`{"role":"user","content":[`)
	for i, entry := range told.Entries {
		j = j.Separated(i)
		mark := told.MarkAt(i, len(told.Entries))
		if entry.CallID == "" {
			j = blocks(j, entry, mark)
			continue
		}
		j = j.Raw(`{"type":"tool_result","tool_use_id":`).Str(entry.CallID)
		if entry.Failed {
			j = j.Raw(`,"is_error":true`)
		}
		j = blocks(j.Raw(`,"content":[`), entry, "").Raw(`]`).EndBlock(mark)
	}
	return j.Raw(`]}`)
}

// blocks puts the images before the text, where a model makes most of them.
func blocks(j wire.JSON, entry wire.Entry, mark wire.CacheMark) wire.JSON {
	for _, image := range entry.Images {
		j = j.Raw(`{"type":"image","source":{"type":"base64","media_type":`).Str(image.MediaType).Raw(`,"data":`).Base64("", image.Content).Raw(`}},`)
	}
	return j.TextBlock(entry.FilledText(), mark)
}

func (codec) Reply(j wire.JSON, _ wire.Settings, reply *pb.Reply) wire.JSON {
	j = j.Raw(`{"role":"assistant","content":[`)
	written := 0
	if strings.TrimSpace(reply.GetText()) != "" {
		j = j.TextBlock(reply.GetText(), "")
		written++
	}
	for i, call := range reply.GetCalls() {
		j = toolUse(j.Separated(written+i), call)
	}
	return j.Raw(`]}`)
}

func toolUse(j wire.JSON, call *pb.ToolCall) wire.JSON {
	return j.Raw(`{"type":"tool_use","id":`).Str(call.GetId()).Raw(`,"name":`).Str(call.GetName()).Raw(`,"input":`).Raw(call.GetArguments()).Raw(`}`)
}
