package messages

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// decoder folds the events of a message. The deltas of open blocks may interleave.
type decoder struct {
	streamed wire.StreamFunc
	blocks   []*block
	byIndex  map[int64]*block
	bytes    int

	// The counts are running totals, and an event may leave any of them out.
	fresh, cached, written, output int64
	finish, declined, failure      string
}

type block struct {
	start gjson.Result
	// body is its text, its thinking or its arguments.
	body, signature strings.Builder
}

func (codec) Decoder(streamed wire.StreamFunc) wire.Decoder {
	return &decoder{streamed: streamed, byIndex: map[int64]*block{}}
}

func (d *decoder) Size() wire.Size { return wire.Size{Bytes: d.bytes, Parts: len(d.blocks)} }

func (d *decoder) Add(event gjson.Result) bool {
	switch event.Get("type").Str {
	case "message_start":
		d.count(event.Get("message.usage"))
	case "content_block_start":
		opened := &block{start: event.Get("content_block")}
		d.blocks, d.byIndex[event.Get("index").Int()] = append(d.blocks, opened), opened
		d.bytes += len(opened.start.Raw)
		d.grow(opened, opened.start)
	case "content_block_delta":
		if open := d.byIndex[event.Get("index").Int()]; open != nil {
			d.grow(open, event.Get("delta"))
		}
	case "message_delta":
		d.count(event.Get("usage"))
		d.finish = cmp.Or(strings.ToLower(event.Get("delta.stop_reason").Str), d.finish)
		if d.finish == "refusal" {
			d.declined = event.Get("delta.stop_details.explanation").Str
		}
	case "message_stop":
		return false
	case "error":
		d.failure = event.Raw
	}
	return d.failure == ""
}

func (d *decoder) grow(b *block, piece gjson.Result) {
	piece.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "text":
			d.streamed("", value.Str)
			b.body.WriteString(value.Str)
		case "thinking":
			d.streamed(value.Str, "")
			b.body.WriteString(value.Str)
		case "partial_json":
			b.body.WriteString(value.Str)
		case "signature":
			b.signature.WriteString(value.Str)
		default:
			return true
		}
		d.bytes += len(value.Str)
		return true
	})
}

func (d *decoder) count(usage gjson.Result) {
	for field, total := range map[string]*int64{
		"input_tokens": &d.fresh, "cache_read_input_tokens": &d.cached, "cache_creation_input_tokens": &d.written, "output_tokens": &d.output,
	} {
		if count := usage.Get(field); count.Type == gjson.Number {
			*total = max(count.Int(), 0)
		}
	}
}

func (d *decoder) Result(newID func() string) wire.Assembly {
	reply := new(pb.Reply)
	if input := d.fresh + d.cached + d.written; input > 0 {
		reply.Usage = &pb.Usage{InputTokens: input, CachedTokens: d.cached, CacheWriteTokens: d.written, OutputTokens: d.output}
	}
	var texts, thoughts, echo []string
	thought := false
	for _, b := range d.blocks[:min(len(d.blocks), wire.MaxParts)] {
		var j wire.JSON
		switch body := b.body.String(); b.start.Get("type").Str {
		case "text":
			texts = append(texts, body)
			if strings.TrimSpace(body) != "" { // the API sends blank blocks, and refuses them
				j = j.TextBlock(body, "")
			}
		case "thinking":
			thoughts, thought = append(thoughts, body), true
			j = j.Raw(`{"type":"thinking","thinking":`).Str(body).Raw(`,"signature":`).Str(b.signature.String()).Raw(`}`)
		case "redacted_thinking":
			j, thought = j.Raw(b.start.Raw), true
		case "tool_use":
			reply.Calls = wire.AddCall(reply.Calls, b.start.Get("id").Str, b.start.Get("name").Str, cmp.Or(body, b.start.Get("input").Raw), newID)
			j = toolUse(j, reply.Calls[len(reply.Calls)-1])
		}
		if len(j) > 0 {
			echo = append(echo, string(j))
		}
	}
	reply.Text, reply.Thinking = wire.Paragraphs(texts), wire.Paragraphs(thoughts)
	if thought {
		reply.Echo = []byte(`[{"role":"assistant","content":[` + strings.Join(echo, ",") + `]}]`)
	}
	return wire.Assembly{Reply: reply, Finish: d.finish, Declined: d.declined, Failure: d.failure}
}
