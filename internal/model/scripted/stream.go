package scripted

import (
	"cmp"
	"fmt"
	"slices"
)

const outputTokens = 20

func inputTokens(r *Request) int { return len(r.Body) / 4 }

// pieces cuts text as a model would stream it, with larger pieces for a long text.
func pieces(text string) []string {
	runes := []rune(text)
	var all []string
	for piece := range slices.Chunk(runes, max(12, len(runes)/200)) {
		all = append(all, string(piece))
	}
	return all
}

func chatEvents(r *Request, reply Reply) []string {
	var events []string
	send := func(chunk object) {
		chunk["id"], chunk["object"], chunk["model"] = "chatcmpl-1", "chat.completion.chunk", r.Model
		events = append(events, "data: "+encode(chunk)+"\n\n")
	}
	delta := func(delta object) {
		send(object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": nil}}})
	}

	delta(object{"role": "assistant", "content": ""})
	for _, piece := range pieces(reply.Thinking) {
		delta(object{"reasoning_content": piece})
	}
	for _, piece := range pieces(reply.Text) {
		delta(object{"content": piece})
	}
	finish := "stop"
	for i, call := range reply.Calls {
		finish = "tool_calls"
		function := object{"name": call.Name, "arguments": ""}
		delta(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": function}}})
		for _, piece := range pieces(call.Arguments) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	send(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": cmp.Or(reply.Finish, finish)}}})
	send(object{"choices": []object{}, "usage": object{"prompt_tokens": inputTokens(r), "completion_tokens": outputTokens}})
	return append(events, "data: [DONE]\n\n")
}

func responseEvents(r *Request, reply Reply) []string {
	var events []string
	output := []object{}
	send := func(kind string, event object) {
		event["type"] = kind
		events = append(events, "event: "+kind+"\ndata: "+encode(event)+"\n\n")
	}
	item := func(deltaKind, streamed string, item object) {
		item["id"] = fmt.Sprintf("item_%d_%d", len(r.Messages), len(output))
		send("response.output_item.added", object{"output_index": len(output), "item": object{"type": item["type"], "id": item["id"]}})
		for _, piece := range pieces(streamed) {
			send(deltaKind, object{"output_index": len(output), "delta": piece})
		}
		send("response.output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}

	send("response.created", object{"response": object{"status": "in_progress"}})
	if reply.Thinking != "" {
		item("response.reasoning_summary_text.delta", reply.Thinking, object{
			"type": "reasoning", "encrypted_content": "c2VhbGVk",
			"summary": []object{{"type": "summary_text", "text": reply.Thinking}},
		})
	}
	if reply.Text != "" {
		item("response.output_text.delta", reply.Text, object{
			"type": "message", "role": "assistant", "status": "completed",
			"content": []object{{"type": "output_text", "text": reply.Text}},
		})
	}
	for _, call := range reply.Calls {
		item("response.function_call_arguments.delta", call.Arguments, object{
			"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Arguments,
		})
	}
	status, response := ending(reply.Finish)
	response["status"], response["output"] = status, output
	response["usage"] = object{"input_tokens": inputTokens(r), "output_tokens": outputTokens}
	send("response."+status, object{"response": response})
	return events
}

// ending says a finish reason the way Responses does.
func ending(finish string) (status string, details object) {
	switch finish {
	case "", "stop", "tool_calls":
		return "completed", object{}
	case "error":
		return "failed", object{"error": object{"code": "server_error", "message": "The model failed to respond."}}
	case "length":
		finish = "max_output_tokens"
	}
	return "incomplete", object{"incomplete_details": object{"reason": finish}}
}
