package scripted

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

var cacheMark = regexp.MustCompile(`,"cache_control":\{[^}]*\}`)

var toolUseID = regexp.MustCompile(`^[\w-]+$`)

func (r *Request) addBlocks(raw gjson.Result) {
	role := raw.Get("role").Str
	if role == "assistant" {
		message := Message{Role: role, Text: text(raw.Get("content"))}
		for _, use := range raw.Get(`content.#(type=="tool_use")#`).Array() {
			message.Calls = append(message.Calls, ToolCall{use.Get("id").Str, use.Get("name").Str, use.Get("input").Raw})
		}
		r.Messages = append(r.Messages, message)
		return
	}
	for _, block := range raw.Get("content").Array() {
		switch block.Get("type").Str {
		case "tool_result":
			r.Messages = append(r.Messages, Message{Role: "tool", Text: text(block.Get("content")), CallID: block.Get("tool_use_id").Str})
		case "text":
			r.Messages = append(r.Messages, Message{Role: role, Text: block.Get("text").Str})
		}
	}
}

// signature binds a thinking block to the tools, the instructions and the messages before it.
func signature(body gjson.Result, earlier []gjson.Result) string {
	var before strings.Builder
	for _, part := range append([]gjson.Result{body.Get("tools"), body.Get("system")}, earlier...) {
		before.WriteString(part.Raw)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(cacheMark.ReplaceAllString(before.String(), ""))))
}

// checkMessages has the rules that only Anthropic's API enforces.
func checkMessages(body gjson.Result) error {
	if body.Get("max_tokens").Int() < 1 || len(cacheMark.FindAllString(body.Raw, -1)) > 4 {
		return errors.New("max_tokens is missing, or there are more than four cache marks")
	}
	messages, used := body.Get("messages").Array(), map[string]bool{}
	for i, message := range messages {
		for _, block := range message.Get("content").Array() {
			switch kind, id := block.Get("type").Str, block.Get("id").Str; {
			case kind == "text" && strings.TrimSpace(block.Get("text").Str) == "":
				return errors.New("a text block is blank")
			case kind == "thinking" && block.Get("signature").Str != signature(body, messages[:i]):
				return errors.New("a thinking block does not follow what it was made after")
			case kind == "tool_use" && (used[id] || !toolUseID.MatchString(id)):
				return errors.New("a call's id is repeated or malformed")
			default:
				used[id] = true
			}
		}
	}
	return nil
}

// messageEvents always begins with thinking, as Claude does.
func messageEvents(r *Request, reply Reply) (events []string) {
	send := func(kind string, event object) {
		event["type"] = kind
		events = append(events, "event: "+kind+"\ndata: "+encode(event)+"\n\n")
	}
	index := 0
	block := func(start object, deltaKind, field, streamed string, more ...object) {
		send("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range pieces(streamed) {
			send("content_block_delta", object{"index": index, "delta": object{"type": deltaKind, field: piece}})
		}
		for _, delta := range more {
			send("content_block_delta", object{"index": index, "delta": delta})
		}
		send("content_block_stop", object{"index": index})
		index++
	}
	body, finish := gjson.ParseBytes(r.Body), "end_turn"
	send("message_start", object{"message": object{"usage": object{"input_tokens": inputTokens(r), "output_tokens": 1}}})
	send("ping", object{})
	block(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", reply.Thinking,
		object{"type": "signature_delta", "signature": signature(body, body.Get("messages").Array())})
	block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	for _, call := range reply.Calls {
		finish = "tool_use"
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", call.Arguments)
	}
	send("message_delta", object{"delta": object{"stop_reason": cmp.Or(reply.Finish, finish)}, "usage": object{"output_tokens": outputTokens}})
	send("message_stop", object{})
	return events
}
