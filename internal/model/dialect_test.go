package model

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
)

const (
	grepX = `"function":{"name":"grep","arguments":"{\"q\":\"x\"}"}`
	grepY = `"function":{"name":"grep","arguments":"{\"q\":\"y\"}"}`
	// The halves of grepX.
	grepOpen  = `"function":{"name":"grep","arguments":"{\"q\":"}`
	grepClose = `"function":{"arguments":"\"x\"}"}`

	itemX = `"type":"function_call","call_id":"a","name":"grep","arguments":"{\"q\":\"x\"}"`

	x  = `grep{"q":"x"}`
	xy = x + `grep{"q":"y"}`
)

type dialect struct {
	api, stream           string
	calls, text, thinking string
	// echoed is part of the next request.
	echoed string
}

func dialects() map[string]dialect {
	done, one := finish("tool_calls"), calls(`{"index":0,"id":"a",`+grepX+`}`)
	return map[string]dialect{
		"interleaved": {calls: xy, stream: sse(
			calls(`{"index":0,"id":"a",`+grepOpen+`}`), calls(`{"index":1,"id":"b",`+grepY+`}`), calls(`{"index":0,`+grepClose+`}`), done, "[DONE]")},
		"interleaved by id alone": {calls: xy, stream: sse(
			calls(`{"id":"a",`+grepOpen+`}`), calls(`{"id":"b",`+grepY+`}`), calls(`{"id":"a",`+grepClose+`}`), done)},
		"stop with calls":      {calls: x, stream: sse(one, finish("STOP"))},
		"constant index":       {calls: xy, stream: sse(one, calls(`{"index":0,"id":"b",`+grepY+`}`), done)},
		"odd indexes":          {calls: xy, stream: sse(calls(`{"index":-3,"id":"a",`+grepX+`},{"index":900,"id":"b",`+grepY+`}`), done)},
		"no ids, no indexes":   {calls: xy, stream: sse(calls(`{`+grepX+`}`), calls(`{"id":"",`+grepY+`}`), done)},
		"one id for two calls": {calls: xy, stream: sse(one, calls(`{"index":1,"id":"a",`+grepY+`}`), done)},
		"a new id per chunk":   {calls: x, stream: sse(calls(`{"index":0,"id":"a",`+grepOpen+`}`), calls(`{"index":0,"id":"b",`+grepClose+`}`), done)},
		"whole call repeated":  {calls: x, stream: sse(one, one, done)},
		"name repeated": {calls: x, stream: sse(
			calls(`{"index":0,"id":"a",`+grepOpen+`}`), calls(`{"index":0,"id":"a","function":{"name":"grep","arguments":"\"x\"}"}}`), done)},
		"name in pieces": {calls: "grep{}", stream: sse(
			calls(`{"index":0,"id":"a","function":{"name":"gr"}}`), calls(`{"index":0,"function":{"name":"ep"}}`), done)},
		"arguments as an object": {calls: x, stream: sse(calls(`{"id":"a","function":{"name":"grep","arguments":{"q":"x"}}}`), done)},
		"no arguments": {calls: "grep{}", echoed: `"arguments":"{}"`, stream: sse(
			calls(`{"id":"a","function":{"name":"grep","arguments":""}}`), done)},
		"noise":                     {calls: x, stream: ": wait\n\n" + sse("", "ping", `{"choices":[],"error":null}`, one, done, `{"choices":[{"finish_reason":null}]}`)},
		"BOM, CRLF, no blank lines": {calls: x, stream: "\ufeffdata:" + one + "\r\ndata:" + done},
		"an event on several lines": {text: "Hi.", stream: "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"Hi.\"}}]}\n\n" + sse(finish("stop"))},
		"cut after the finish":      {calls: x, stream: sse(one, done) + `data: {"usage":{"pro`},
		"invalid UTF-8":             {text: "a\ufffdb", stream: sse(delta("\"content\":\"a\xffb\""), finish("stop"))},
		"signature in its own delta": {calls: x, echoed: `}"},"extra_content":{"google":{"thought_signature":"s"}}}`, stream: sse(
			one, calls(`{"extra_content":{"google":{"thought_signature":"s"}}}`), done)},
		"reasoning_content": {calls: x, thinking: "Hm, ok.", echoed: `"reasoning_content":"Hm, ok."`, stream: sse(
			delta(`"reasoning_content":"Hm, "`), delta(`"reasoning_content":"ok."`), one, done)},
		"reasoning under two names": {calls: x, thinking: "Hm.", echoed: `"reasoning":"Hm."`, stream: sse(
			delta(`"reasoning":"Hm.","reasoning_content":"Hm."`), one, done)},
		"reasoning_details": {
			calls: x, thinking: "Hm, ok.",
			echoed: `[{"index":0,"signature":"s","text":"Hm, ok.","type":"reasoning.text"},{"data":"d","index":0,"type":"reasoning.encrypted"}]`,
			stream: sse(
				delta(`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hm, ","signature":""}]`),
				delta(`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"ok.","signature":"s"}]`),
				delta(`"reasoning_details":[{"type":"reasoning.encrypted","index":0,"data":"d"}]`), one, done),
		},
		"think tags": {text: "Yes.", thinking: "1 < 2", echoed: `1 \u003c 2\u003c/think\u003e\nYes.`, stream: sse(
			delta(`"content":"<th"`), delta(`"content":"ink>1 <"`), delta(`"content":" 2</"`), delta(`"content":"think>\nYes."`), finish("stop"))},
		"no opening tag": {text: "Yes.", thinking: "Hm.", stream: sse(delta(`"content":"Hm.</think>\n\nYes."`), finish("stop"))},
		"content in parts": {text: "Yes.", thinking: "Hm.", echoed: `"type":"thinking"`, stream: sse(
			delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm."}]},{"type":"text","text":"Yes."}]`), finish("stop"))},

		"items and an empty output": {
			api: config.APIResponses, calls: x, text: "Looking.", thinking: "Hm.",
			echoed: `{"type":"reasoning","encrypted_content":"e","summary":[{"text":"Hm."}]},{"type":"message","role":"assistant","phase":"commentary",`,
			stream: sse(
				item(`"type":"reasoning","encrypted_content":"e","summary":[{"text":"Hm."}]`),
				item(`"type":"message","role":"assistant","phase":"commentary","content":[{"text":"Looking."}]`), item(itemX), completed),
		},
		"an output and no items": {api: config.APIResponses, calls: x, stream: sse(
			`{"type":"response.completed","response":{"output":[{` + itemX + `}]}}`)},
		"commentary before the answer": {api: config.APIResponses, text: "Yes.", echoed: `"phase":"final_answer"`, stream: sse(
			item(`"type":"message","role":"assistant","phase":"commentary","content":[{"text":"Wait."}]`),
			item(`"type":"message","role":"assistant","phase":"final_answer","content":[{"text":"Yes."}]`), completed)},
		"a call to mend": {api: config.APIResponses, calls: "grep{}", echoed: `"arguments":"{}"`, stream: sse(
			item(`"type":"reasoning","encrypted_content":"e"`), item(`"type":"function_call","name":"grep","arguments":""`), completed)},
	}
}

func TestDialects(t *testing.T) {
	for name, d := range dialects() {
		t.Run(name, func(t *testing.T) {
			r := startScripted(t, setup{api: d.api}, inTurn(scripted.Reply{Raw: d.stream}, scripted.Say("Done.")))
			reply := r.step()
			var calls strings.Builder
			for _, call := range reply.GetCalls() {
				calls.WriteString(call.GetName() + call.GetArguments())
			}
			equal(t, "calls", calls.String(), d.calls)
			equal(t, "text", reply.GetText(), d.text)
			equal(t, "thinking", reply.GetThinking(), d.thinking)
			if d.thinking == "" && d.echoed == "" {
				equal(t, "echo", string(reply.GetEcho()), "")
			}

			r.step()
			contains(t, string(r.last().Body), d.echoed)
			equal(t, "retries", len(r.retries), 0)
		})
	}
}

func TestAnswersThatOnlyLookLikeCalls(t *testing.T) {
	const call = `{"name": "grep", "arguments": {"q": "x"}}`
	for _, answer := range []string{
		"The parser handles <tool_call>" + call + "</tool_call> in parse.go.",
		"The format is:\n```\n<tool_call>" + call + "</tool_call>\n```",
		"It looks for `<tool_call>` before grep {runs}",
		"<tool_call> tags are stripped before grep runs.",
		"For example:\n```json\n" + call + "\n```",
		`{"name": "errand", "arguments": ["-v"]}`,
		`{"name": "grep", "description": "Searches.", "parameters": {}}`,
		`[1, 2, 3]`,
		"Thinking ends at `</think>`\nand starts at the top.",
		"It strips <think> up to </think>\nand no more.",
	} {
		r := startScripted(t, setup{}, inTurn(scripted.Say(answer)))
		equal(t, "answer", r.step().GetText(), answer)
	}
}

func TestCallsWrittenAsText(t *testing.T) {
	const call = `{"name": "grep", "arguments": {"q": "x"}}`
	for _, text := range []string{
		call,
		"[" + call + "]",
		"```json\n" + call + "\n```",
		`{"type": "function", "function": ` + call + `}`,
		"I will search.\n<tool_call>\n" + call + "\n</tool_call>\n",
		"<tool_call>" + call + "</tool_call> Now I wait.",
		`<tool_call>{"name": "invented"}</tool_call>`,
		"<function=grep>\n<parameter=q>x</parameter>\n</function>",
		`[TOOL_CALLS]grep[ARGS]{"q": "x"}`,
	} {
		if !isCallAsText(text, testTools) {
			t.Errorf("taken for an answer: %s", text)
		}
	}
}
