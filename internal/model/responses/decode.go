package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// decoder folds Responses events. Deltas are for watching; the reply is
// made of finished items.
type decoder struct {
	streamed wire.StreamFunc
	content  wire.ThinkSplitter
	thinking strings.Builder

	// begun counts the items announced, to notice one that never finished.
	begun    int
	items    []gjson.Result
	response gjson.Result
	finish   string
	failure  string

	argumentBytes, itemBytes int
}

func (codec) Decoder(streamed wire.StreamFunc) wire.Decoder {
	return &decoder{streamed: streamed, content: wire.ThinkSplitter{Streamed: streamed}}
}

// Size takes the larger of the deltas and the items, since each tells the whole reply.
func (d *decoder) Size() wire.Size {
	return wire.Size{
		Bytes: max(len(d.content.String())+d.thinking.Len()+d.argumentBytes, d.itemBytes),
		Parts: max(d.begun, len(d.items)),
	}
}

func (d *decoder) Add(event gjson.Result) bool {
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta":
		d.content.Add(event.Get("delta").Str)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		d.think(event.Get("delta").Str)
	case "response.function_call_arguments.delta":
		d.argumentBytes += len(event.Get("delta").Str)
	case "response.reasoning_summary_part.added":
		if d.thinking.Len() > 0 {
			d.think("\n\n")
		}
	case "response.output_item.added":
		d.begun++
	case "response.output_item.done":
		if item := event.Get("item"); item.IsObject() {
			d.items, d.itemBytes = append(d.items, item), d.itemBytes+len(item.Raw)
		}
	case "response.completed", "response.incomplete", "response.failed":
		d.end(strings.TrimPrefix(kind, "response."), event.Get("response"))
	default:
		if kind == "error" || wire.IsError(event.Get("error").Raw) {
			d.failure = event.Raw
		}
	}
	// Azure says why a response failed in the event after it.
	return d.failure == "" && (d.finish == "" || event.Get("type").Str == "response.failed")
}

func (d *decoder) think(piece string) {
	if piece != "" {
		d.thinking.WriteString(piece)
		d.streamed(piece, "")
	}
}

func (d *decoder) end(status string, response gjson.Result) {
	d.response = response
	if status == "completed" { // some servers end every response with that event
		status = cmp.Or(response.Get("status").Str, status)
	}
	switch failure := response.Get("error"); {
	case wire.IsError(failure.Raw):
		d.failure = `{"error":` + failure.Raw + `}`
	case status == "completed":
		d.finish = "stop"
	case status == "incomplete":
		d.finish = "incomplete: " + cmp.Or(response.Get("incomplete_details.reason").Str, "length")
	default:
		d.finish = "error"
	}
	// Some gateways leave output empty; others send no item events.
	if output := response.Get("output").Array(); len(output) > len(d.items) {
		d.items = slices.DeleteFunc(output, func(item gjson.Result) bool { return !item.IsObject() })
		d.itemBytes = len(response.Get("output").Raw)
	}
	if d.finish == "stop" && len(d.items) < d.begun {
		d.finish = "error"
	}
}

func (d *decoder) Result(newID func() string) wire.Assembly {
	reply := &pb.Reply{Usage: wire.ReadUsage(d.response.Get("usage"))}
	got := wire.Assembly{Reply: reply, Finish: d.finish, Failure: d.failure}
	var thoughts, comments, answers, echo []string
	rebuildable := true
	for _, item := range d.items[:min(len(d.items), wire.MaxParts)] {
		if got.Finish == "stop" && item.Get("status").Str == "incomplete" {
			got.Finish = "length"
		}
		raw := item.Raw
		switch item.Get("type").Str {
		case "reasoning":
			content := wire.PartsText(item.Get("content"))
			thoughts = append(thoughts, cmp.Or(content, wire.PartsText(item.Get("summary"))))
			if content == "" && item.Get("encrypted_content").Str == "" {
				continue // the server would look it up by id, and nothing is stored
			}
			rebuildable = false
		case "message":
			thinking, text, tagged := wire.SplitThinking(wire.PartsText(item.Get("content")))
			thoughts = append(thoughts, thinking)
			got.Declined += item.Get(`content.#(type=="refusal").refusal`).Str
			phase := item.Get("phase").Str
			rebuildable = rebuildable && phase == "" && !tagged
			if phase == "commentary" {
				comments = append(comments, text)
			} else {
				answers = append(answers, text)
			}
		case "function_call":
			reply.Calls = wire.AddCall(reply.Calls, item.Get("call_id").Str, item.Get("name").Str, wire.ArgumentsText(item.Get("arguments")), newID)
			raw = callItem(item, reply.Calls[len(reply.Calls)-1])
		}
		echo = append(echo, raw)
	}
	reply.Thinking = cmp.Or(d.thinking.String(), wire.Paragraphs(thoughts))
	reply.Text = wire.Paragraphs(answers)
	if reply.Text == "" || len(reply.Calls) > 0 {
		got.Commentary = wire.Paragraphs(comments) != ""
		reply.Text = wire.Paragraphs(append(comments, answers...))
	}
	if !rebuildable {
		reply.Echo = []byte("[" + strings.Join(echo, ",") + "]")
	}
	return got
}

// callItem is the item as it came, unless its id or arguments had to be mended.
func callItem(item gjson.Result, call *pb.ToolCall) string {
	if item.Get("call_id").Str == call.GetId() && strings.TrimSpace(item.Get("arguments").Str) == call.GetArguments() {
		return item.Raw
	}
	j := wire.JSON(`{`)
	item.ForEach(func(key, value gjson.Result) bool {
		if key.Str != "call_id" && key.Str != "arguments" {
			j = j.Str(key.Str).Raw(`:`).Raw(value.Raw).Raw(`,`)
		}
		return true
	})
	return string(j.Raw(`"call_id":`).Str(call.GetId()).Raw(`,"arguments":`).Str(call.GetArguments()).Raw(`}`))
}
