package scripted

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The values of Request.API.
const (
	Chat      = "chat"
	Responses = "responses"
	Messages  = "anthropic"
)

// callID numbers a call by its step and its position there.
const callID = "call_%d_%d"

// Request is what the model was asked, in the same shape for both APIs.
type Request struct {
	API          string
	Model        string
	Key          string
	Instructions string
	// Tools names the tools on offer: none in a request for a summary.
	Tools    []string
	Messages []Message
	Body     []byte
}

// Message is one entry of the history.
type Message struct {
	// Role is "user", "assistant" or "tool".
	Role  string
	Text  string
	Calls []ToolCall
	// CallID is the call that a tool message answers.
	CallID string
}

// Step is the number of tool-calling steps so far. It is read from the ids that
// the server gave the calls, so compaction hides none.
func (r *Request) Step() int {
	steps := 0
	for _, message := range r.Messages {
		if len(message.Calls) == 0 {
			continue
		}
		steps++
		var step, position int
		if _, err := fmt.Sscanf(message.Calls[0].ID, callID, &step, &position); err == nil {
			steps = max(steps, step+1)
		}
	}
	return steps
}

// Prompt is the first user message.
func (r *Request) Prompt() string {
	if texts := r.texts("user"); len(texts) > 0 {
		return texts[0]
	}
	return ""
}

// Heard is every user message and tool result, in order.
func (r *Request) Heard() string { return strings.Join(r.texts("user", "tool"), "\n") }

// Results are the tool results, in order.
func (r *Request) Results() []string { return r.texts("tool") }

// Calls are the arguments of each call of the tool, in order.
func (r *Request) Calls(tool string) []string {
	var arguments []string
	for _, message := range r.Messages {
		for _, call := range message.Calls {
			if call.Name == tool {
				arguments = append(arguments, call.Arguments)
			}
		}
	}
	return arguments
}

func (r *Request) texts(roles ...string) []string {
	var texts []string
	for _, message := range r.Messages {
		if slices.Contains(roles, message.Role) {
			texts = append(texts, message.Text)
		}
	}
	return texts
}

// check says why a real provider would refuse the request.
func (r *Request) check() error {
	if !gjson.ValidBytes(r.Body) {
		return errors.New("the body is not JSON")
	}
	if r.API == Messages {
		if err := checkMessages(gjson.ParseBytes(r.Body)); err != nil {
			return err
		}
	}
	var open []string
	for _, message := range r.Messages {
		if message.Role == "tool" {
			i := slices.Index(open, message.CallID)
			if i < 0 {
				return errors.New("a tool result answers no tool call")
			}
			open = slices.Delete(open, i, i+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if message.Role == "assistant" && message.Text == "" && len(message.Calls) == 0 {
			return errors.New("an assistant message is empty")
		}
		for _, call := range message.Calls {
			if call.ID == "" || slices.Contains(open, call.ID) {
				return errors.New("a tool call id is empty or repeated")
			}
			if !gjson.Valid(call.Arguments) {
				return errors.New("a tool call's arguments are not JSON")
			}
			open = append(open, call.ID)
		}
	}
	if len(open) > 0 {
		return errors.New("a tool call has no result")
	}
	return nil
}

func parse(api, key string, body []byte) *Request {
	fields := gjson.ParseBytes(body).Map()
	r := &Request{API: api, Key: key, Body: body, Model: fields["model"].Str, Instructions: fields["instructions"].Str}
	if fields["tool_choice"].Str != "none" {
		for _, tool := range fields["tools"].Array() {
			r.Tools = append(r.Tools, cmp.Or(tool.Get("function.name").Str, tool.Get("name").Str))
		}
	}
	if api == Messages {
		r.Instructions = text(fields["system"])
		for _, message := range fields["messages"].Array() {
			r.addBlocks(message)
		}
		return r
	}
	if api == Chat {
		for _, message := range fields["messages"].Array() {
			r.addMessage(message)
		}
		return r
	}
	for _, item := range fields["input"].Array() {
		r.addItem(item)
	}
	return r
}

func (r *Request) addMessage(raw gjson.Result) {
	fields := raw.Map()
	message := Message{Role: fields["role"].Str, Text: text(fields["content"]), CallID: fields["tool_call_id"].Str}
	if message.Role == "system" || message.Role == "developer" {
		r.Instructions += message.Text
		return
	}
	for _, call := range fields["tool_calls"].Array() {
		message.Calls = append(message.Calls, toolCall(call.Get("id").Str, call.Get("function")))
	}
	r.Messages = append(r.Messages, message)
}

func (r *Request) addItem(item gjson.Result) {
	switch item.Get("type").Str {
	case "", "message":
		r.addMessage(item)
	case "function_call":
		if len(r.Messages) == 0 || r.Messages[len(r.Messages)-1].Role != "assistant" {
			r.Messages = append(r.Messages, Message{Role: "assistant"})
		}
		last := &r.Messages[len(r.Messages)-1]
		last.Calls = append(last.Calls, toolCall(item.Get("call_id").Str, item))
	case "function_call_output":
		r.Messages = append(r.Messages, Message{Role: "tool", Text: text(item.Get("output")), CallID: item.Get("call_id").Str})
	}
}

func toolCall(id string, function gjson.Result) ToolCall {
	return ToolCall{ID: id, Name: function.Get("name").Str, Arguments: function.Get("arguments").Str}
}

func text(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var joined strings.Builder
	for _, part := range content.Array() {
		joined.WriteString(part.Get("text").Str)
	}
	return joined.String()
}
