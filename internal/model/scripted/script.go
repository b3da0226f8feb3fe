package scripted

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// Script decides each reply. It is called concurrently, and ctx ends when the caller hangs up.
type Script func(ctx context.Context, r *Request) Reply

// Reply is what the model says in one step.
type Reply struct {
	Text     string
	Thinking string
	Calls    []ToolCall
	// Finish overrides the finish reason. On Responses, "error" gives
	// response.failed, and "length" or "content_filter" response.incomplete.
	Finish string

	// If Status or Raw is set, Raw is sent byte for byte instead. Status defaults to 200.
	Status int
	Raw    string
	Header http.Header

	// Pace is the pause between streamed pieces.
	Pace time.Duration
}

// ToolCall is one use of a tool.
type ToolCall struct {
	// ID is made by the server if a Reply leaves it empty.
	ID        string
	Name      string
	Arguments string
}

// Args are the arguments of a call.
type Args map[string]any

// Say answers with text.
func Say(text string) Reply { return Reply{Text: text} }

// Call calls one tool. It panics if args cannot be written as JSON.
func Call(tool string, args Args) Reply {
	if args == nil {
		args = Args{}
	}
	return Reply{Calls: []ToolCall{{Name: tool, Arguments: encode(args)}}}
}

// Together makes one step of the replies' thinking, text and calls, at the slowest of their paces.
func Together(replies ...Reply) Reply {
	var all Reply
	for _, reply := range replies {
		all.Thinking += reply.Thinking
		all.Text += reply.Text
		all.Calls = append(all.Calls, reply.Calls...)
		all.Pace = max(all.Pace, reply.Pace)
	}
	return all
}

// Refuse answers with an HTTP error in OpenAI's envelope.
func Refuse(status int, code, message string) Reply {
	return Reply{Status: status, Raw: encode(object{"error": object{"code": code, "message": message}})}
}

// Steps plays one reply for each tool-calling step, and then repeats the last.
func Steps(replies ...Reply) Script {
	return func(_ context.Context, r *Request) Reply {
		return replies[min(r.Step(), len(replies)-1)]
	}
}

type object = map[string]any

func encode(value object) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("scripted: %v", err))
	}
	return string(encoded)
}
