package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// decoder folds Chat Completions chunks. Chunk ids are ignored, since some servers change them.
type decoder struct {
	streamed wire.StreamFunc

	content   wire.ThinkSplitter
	reasoning strings.Builder
	// reasoningFields are the names that the reasoning came under, and goes back under.
	reasoningFields []string
	details         reasoningDetails
	extra           string
	calls           callFragments
	declined        strings.Builder
	// fragmentBytes is what the calls and the details hold.
	fragmentBytes int

	finish  string
	usage   *pb.Usage
	failure string
}

func (codec) Decoder(streamed wire.StreamFunc) wire.Decoder {
	return &decoder{streamed: streamed, content: wire.ThinkSplitter{Streamed: streamed}}
}

func (d *decoder) Size() wire.Size {
	return wire.Size{
		Bytes: len(d.content.String()) + d.reasoning.Len() + d.declined.Len() + d.fragmentBytes,
		Parts: len(d.calls) + len(d.details),
	}
}

func (d *decoder) Add(chunk gjson.Result) bool {
	chunk.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "choices":
			value.ForEach(func(_, choice gjson.Result) bool {
				d.addChoice(choice)
				return false
			})
		case "usage":
			d.usage = cmp.Or(wire.ReadUsage(value), d.usage) // running totals: the last one counts
		case "error":
			if wire.IsError(value.Raw) {
				d.failure = chunk.Raw
			}
		case "object", "type":
			if value.Str == "error" {
				d.failure = chunk.Raw
			}
		}
		return true
	})
	return d.failure == ""
}

func (d *decoder) addChoice(choice gjson.Result) {
	choice.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "delta":
			d.addDelta(value)
		case "finish_reason":
			// The worst one counts: a later "stop" must not hide a cut, or a call that never came.
			if finish := strings.ToLower(value.Str); finish != "" && (d.finish == "" || wire.EndingOf(finish) > wire.EndingOf(d.finish)) {
				d.finish = finish
			}
		case "error":
			if wire.IsError(value.Raw) {
				d.failure = choice.Raw
			}
		}
		return true
	})
}

func (d *decoder) addDelta(delta gjson.Result) {
	var thinking, detailed string
	var content gjson.Result
	delta.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "content":
			content = value
		case "reasoning_content", "reasoning":
			if value.Type == gjson.String {
				thinking = cmp.Or(thinking, value.Str) // a server that sends both repeats itself
				d.reasonedIn(key.Str)
			}
		case "reasoning_details":
			var kept int
			detailed, kept = d.details.add(value)
			d.fragmentBytes += kept
		case "tool_calls":
			value.ForEach(func(_, fragment gjson.Result) bool {
				d.fragmentBytes += d.calls.add(readFragment(fragment))
				return len(d.calls) <= wire.MaxParts
			})
		case "extra_content":
			if value.IsObject() {
				d.extra = value.Raw
			}
		case "refusal":
			d.declined.WriteString(value.Str)
		}
		return true
	})
	d.think(cmp.Or(thinking, detailed))
	if !content.IsArray() {
		d.content.Add(content.Str)
		return
	}
	for _, part := range content.Array() {
		if part.Get("type").Str == "thinking" {
			d.reasonedIn("content")
			d.think(wire.PartsText(part.Get("thinking")))
		} else {
			d.content.Add(part.Get("text").Str)
		}
	}
}

func (d *decoder) reasonedIn(field string) {
	if !slices.Contains(d.reasoningFields, field) {
		d.reasoningFields = append(d.reasoningFields, field)
	}
}

func (d *decoder) think(piece string) {
	if piece != "" {
		d.reasoning.WriteString(piece)
		d.streamed(piece, "")
	}
}

func (d *decoder) Result(newID func() string) wire.Assembly {
	thinking, text, tagged := wire.SplitThinking(d.content.String())
	reply := &pb.Reply{Text: text, Thinking: d.reasoning.String() + thinking, Usage: d.usage}
	var extras []string
	for _, call := range d.calls {
		if call.name != "" || call.arguments.Len() > 0 {
			reply.Calls = wire.AddCall(reply.Calls, call.id, call.name, call.arguments.String(), newID)
			extras = append(extras, call.extra)
		}
	}
	if tagged || d.reasoning.Len() > 0 || len(d.details) > 0 || d.extra != "" || cmp.Or(extras...) != "" {
		reply.Echo = toolCalls(d.echo(), reply.Calls, extras).Raw(`}]`)
	}
	return wire.Assembly{Reply: reply, Finish: d.finish, Declined: d.declined.String(), Failure: d.failure}
}

// echo is the message up to its calls, with each kind of reasoning where it came.
func (d *decoder) echo() wire.JSON {
	j := wire.JSON(`[{"role":"assistant","content":`)
	content, reasoning := d.content.String(), d.reasoning.String()
	if slices.Contains(d.reasoningFields, "content") {
		j = j.Raw(`[{"type":"thinking","thinking":[{"type":"text","text":`).Str(reasoning).Raw(`}]}`)
		if content != "" {
			j = j.Raw(`,{"type":"text","text":`).Str(content).Raw(`}`)
		}
		j = j.Raw(`]`)
	} else {
		j = j.Str(content)
	}
	for _, field := range d.reasoningFields {
		if field == "reasoning_content" || (field == "reasoning" && len(d.details) == 0) {
			j = j.Raw(`,`).Str(field).Raw(`:`).Str(reasoning)
		}
	}
	if len(d.details) > 0 {
		j = d.details.encode(j.Raw(`,"reasoning_details":`))
	}
	if d.extra != "" {
		j = j.Raw(`,"extra_content":`).Raw(d.extra)
	}
	return j
}
