package wire

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Assembly is all that one stream said, before anyone has judged it.
type Assembly struct {
	Reply *pb.Reply
	// Finish is the reason that the model stopped, in lower case; empty if none was given.
	Finish string
	// Declined is the model's own refusal.
	Declined string
	// Commentary means that the text is marked as no final answer.
	Commentary bool
	// Failure is an error that the stream carried, as JSON.
	Failure string

	Events int
	// Stray is the start of what was no event.
	Stray string
	// Err is why the stream could not be read to its end. It may be a LimitError.
	Err error
}

// Watcher is told of the signs of life in a stream.
type Watcher interface {
	// Progress is an event of the reply.
	Progress()
	// Waiting is a comment before the first event, as while a request queues, or a ping, as while a model thinks unseen.
	Waiting()
}

// Assemble reads a stream.
func Assemble(body io.Reader, decoder Decoder, watcher Watcher, newID func() string) Assembly {
	events, failure := 0, ""
	reader := newEventReader(body, func() {
		if events == 0 {
			watcher.Waiting()
		}
	})
	e, err := reader.next()
	for ; err == nil; e, err = reader.next() {
		if e.failed {
			failure = e.data
			break
		}
		if e.ping {
			watcher.Waiting()
			continue
		}
		events++
		watcher.Progress()
		more := decoder.Add(gjson.Parse(e.data))
		err = decoder.Size().check()
		if err != nil || !more {
			break
		}
	}
	got := decoder.Result(newID)
	got.Failure, got.Events, got.Stray = cmp.Or(failure, got.Failure), events, string(reader.stray)
	if !errors.Is(err, io.EOF) {
		got.Err = err
	}
	if stray := gjson.Parse(got.Stray); got.Finish == "" && got.Failure == "" && IsError(cmp.Or(stray.Get("error").Raw, stray.Get("0.error").Raw)) {
		got.Failure = got.Stray
	}
	return got
}

// AddCall appends a call that has arguments and an id that no earlier one has. Its
// strings are copied, or the history would keep whole events alive.
func AddCall(calls []*pb.ToolCall, id, name, arguments string, newID func() string) []*pb.ToolCall {
	if id == "" || slices.ContainsFunc(calls, func(c *pb.ToolCall) bool { return c.GetId() == id }) {
		id = newID()
	}
	arguments = cmp.Or(strings.TrimSpace(arguments), "{}")
	return append(calls, &pb.ToolCall{Id: strings.Clone(id), Name: strings.Clone(name), Arguments: strings.Clone(arguments)})
}

// ReadUsage reads the counts of either of OpenAI's APIs, and returns nil if there are none.
func ReadUsage(usage gjson.Result) *pb.Usage {
	var u pb.Usage
	var total int64
	usage.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			u.InputTokens = max(u.InputTokens, value.Int())
		case "completion_tokens", "output_tokens":
			u.OutputTokens = max(u.OutputTokens, value.Int())
		case "prompt_tokens_details", "input_tokens_details":
			u.CachedTokens = max(u.CachedTokens, value.Get("cached_tokens").Int())
			u.CacheWriteTokens = max(u.CacheWriteTokens, value.Get("cache_write_tokens").Int())
		case "prompt_cache_hit_tokens":
			u.CachedTokens = max(u.CachedTokens, value.Int())
		case "cost":
			u.CostUsd = new(value.Float())
		case "total_tokens":
			total = max(total, value.Int())
		}
		return true
	})
	if u.InputTokens == 0 {
		return nil
	}
	// Some servers count thinking in the total alone.
	u.OutputTokens = max(u.OutputTokens, total-u.InputTokens)
	u.CachedTokens = min(u.CachedTokens, u.InputTokens)
	u.CacheWriteTokens = min(u.CacheWriteTokens, u.InputTokens-u.CachedTokens)
	return &u
}
