package model

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/model/wire"
	"github.com/errand/errand/internal/text"
)

// isCallAsText reports whether a reply is a tool call that the server failed to parse,
// and not an answer that speaks of one.
func isCallAsText(reply string, tools []loop.Tool) bool {
	reply = strings.TrimSpace(reply)
	return isJSONCall(text.Unfenced(reply), tools) || isMarkupCall(reply, tools)
}

// isJSONCall reports whether text is JSON that names an offered tool and gives it arguments.
func isJSONCall(text string, tools []loop.Tool) bool {
	if !strings.HasSuffix(text, "}") && !strings.HasSuffix(text, "]") {
		return false
	}
	call := gjson.Parse(text)
	for _, wrapper := range []string{"tool_calls", "0", "function"} {
		if inner := call.Get(wrapper); inner.Type == gjson.JSON {
			call = inner
		}
	}
	// A tool's definition has a name and parameters too, but also a description.
	if !call.IsObject() || call.Get("description").Exists() || (!call.Get("arguments").Exists() && !call.Get("parameters").Exists()) {
		return false
	}
	return slices.ContainsFunc(tools, func(tool loop.Tool) bool {
		return tool.Name == call.Get("name").Str || tool.Name == call.Get("tool").Str
	})
}

// isMarkupCall looks for the markers of the common chat templates outside code. One
// counts on two of three signs: it starts the text, it goes on to name an offered
// tool, and the text ends in markup rather than prose.
func isMarkupCall(text string, tools []loop.Tool) bool {
	const reach = 200 // from a marker to the tool's name
	endsInMarkup := strings.TrimRight(text, ">}]") != text
	for _, marker := range []string{
		"<tool_call>", "<function=", "<function_calls>", "<invoke name=", "<minimax:tool_call>", "[TOOL_CALLS]", "[TOOL_REQUEST]",
		"<|python_tag|>", "<|tool_call", "<|channel|>commentary to=", "<｜tool▁call", "<｜DSML｜",
	} {
		at := strings.LastIndex(text, marker)
		if at < 0 || wire.InCode(text[:at]) {
			continue
		}
		rest := text[at+len(marker):]
		near := rest[:min(len(rest), reach)]
		starts := strings.HasPrefix(text, marker)
		names := strings.ContainsAny(rest, "{<") && slices.ContainsFunc(tools, func(tool loop.Tool) bool { return strings.Contains(near, tool.Name) })
		if (starts && names) || (endsInMarkup && (starts || names)) {
			return true
		}
	}
	return false
}
