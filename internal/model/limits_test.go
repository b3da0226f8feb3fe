package model

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/model/wire"
)

// endless sends the opening, then one piece after another until the caller hangs up.
func endless(opening string, piece func(n int) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, err := io.WriteString(w, opening)
		for n := 0; err == nil; n++ {
			_, err = io.WriteString(w, piece(n))
		}
	}
}

func TestAnEndlessReplyIsCutOnceAndNamed(t *testing.T) {
	words := strings.Repeat("word ", 10_000)
	same := func(piece string) func(int) string { return func(int) string { return piece } }
	for name, c := range map[string]struct {
		api    string
		server http.Handler
		cause  string
	}{
		"text":            {"", endless("", same(sse(delta(`"content":"`+words+`"`)))), "limit of 4 MiB"},
		"thinking":        {"", endless("", same(sse(delta(`"reasoning":"`+words+`"`)))), "limit of 4 MiB"},
		"arguments":       {"", endless("", same(sse(calls(`{"index":0,"function":{"arguments":"`+words+`"}}`)))), "limit of 4 MiB"},
		"sealed thinking": {"", endless("", same(sse(delta(`"reasoning_details":[{"type":"reasoning.encrypted","data":"`+words+`"}]`)))), "limit of 4 MiB"},
		"after the end":   {"", endless(sse(finish("stop")), same(sse(delta(`"content":"`+words+`"`)))), "limit of 4 MiB"},
		"calls":           {"", endless("", func(n int) string { return sse(calls(fmt.Sprintf(`{"index":%d,%s}`, n, grepX))) }), "2000 calls"},
		"one line":        {"", endless("data: {", same(words)), "one event"},
		"one event":       {"", endless("data: {\n", same("data: "+words+"\n")), "one event"},
		"comments":        {"", endless("", same(": "+words+"\n")), "limit of 256 MiB"},
		"nesting":         {"", scripted.New(inTurn(raw(`{"a":` + strings.Repeat("[", 12<<20)))), "100 levels"},
		"deltas":          {config.APIResponses, endless("", same(sse(`{"type":"response.function_call_arguments.delta","delta":"`+words+`"}`))), "limit of 4 MiB"},
		"items":           {config.APIResponses, endless("", same(sse(item(itemX)))), "2000 calls"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{api: c.api}, listen(t, c.server))
			failure := r.fail()
			contains(t, failure.Message, c.cause)
			equal(t, "kind", failure.Kind, loop.ErrUnusable)
			equal(t, "retries", len(r.retries), 0)
		})
	}
}

func TestArgumentsMayNestToTheLimitOnly(t *testing.T) {
	nested := func(levels int) scripted.Reply {
		arguments := `{"quoted":"\"` + strings.Repeat("[", 500) + `","q":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + `}`
		return scripted.Reply{Calls: []scripted.ToolCall{{Name: "grep", Arguments: arguments}}}
	}
	for _, api := range allAPIs {
		r := startScripted(t, setup{api: api}, inTurn(nested(wire.MaxDepth), nested(wire.MaxDepth+1)))
		equal(t, "calls", len(r.step().GetCalls()), 1)
		contains(t, r.fail().Message, "arguments of grep nest deeper than the limit of 100 levels")
	}
}

func TestADeeplyNestedListOfModelsIsNoList(t *testing.T) {
	url := listen(t, documents{"/v1/models": strings.Repeat("[", 12<<20)})
	_, err := newRegistry(t, Options{BaseURL: url}).Probe(t.Context(), "m")
	contains(t, fmt.Sprint(err), "no list of models")
}
