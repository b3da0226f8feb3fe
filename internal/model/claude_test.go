package model

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (r *run) sent(path string) gjson.Result { return gjson.GetBytes(r.last().Body, path) }

func (r *run) count(part string) int { return strings.Count(string(r.last().Body), part) }

func event(data string) string {
	return "event: " + gjson.Get(data, "type").Str + "\ndata: " + data + "\n\n"
}

func TestAMessagesStreamIsFoldedByIndex(t *testing.T) {
	stream := event(`{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":700,"cache_creation_input_tokens":200,"output_tokens":1}}}`) +
		event(`{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"sealed"}}`) +
		event(`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"grep","input":{}}}`) +
		event(`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"b","name":"grep","input":{}}}`) +
		event(`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"q\":"}}`) +
		event(`{"type":"something_new"}`) +
		event(`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":""}}`) +
		event(`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"1}"}}`) +
		event(`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":50,"input_tokens":null}}`)
	alias := config.Model{InputPrice: new(4.0), CachedInputPrice: new(0.4), OutputPrice: new(20.0)}
	r := startScripted(t, setup{api: config.APIAnthropic, alias: alias}, inTurn(scripted.Reply{Raw: stream}, scripted.Say("Done.")))
	reply := r.step()
	equal(t, "input", reply.GetUsage().GetInputTokens(), 910)
	equal(t, "cost in millionths", int(reply.GetUsage().GetCostUsd()*1e6+0.5), 10*4+280+200*5+50*20)
	r.step()
	equal(t, "calls", strings.Join(r.last().Calls("grep"), " "), `{"q":1} {}`)
	equal(t, "thinking", r.sent("messages.1.content.0").Raw, `{"type":"redacted_thinking","data":"sealed"}`)
}

// The scripted server refuses a thinking block after anything but what it was made after.
func TestThinkingGoesBackOnlyWhileItsPastIsUnchanged(t *testing.T) {
	r := startScripted(t, setup{api: config.APIAnthropic}, inTurn(grep("a"), grep("b"), grep("c"), grep("d"), grep("e"), scripted.Say(""), grep("f")))
	expect := func(what string, blocks int) {
		t.Helper()
		r.step()
		equal(t, "thinking blocks "+what, r.count(`"signature"`), blocks)
	}
	r.step()
	expect("in a plain step", 1)
	r.session = open(t, r.registry).session
	expect("after a resume", 2)
	r.request.Tools = append([]loop.Tool{{Name: "glob"}}, testTools...)
	expect("with other tools", 0)
	expect("a step later", 1)
	expect("with a hint", 2)
	expect("after the reply to a hint", 2)
	r.request.History = append([]*pb.Turn{user("A summary.")}, r.request.History[len(r.request.History)-2:]...)
	expect("after a compaction", 0)
}

func TestCacheMarksEndTheOpeningAndTheLastTwoRequests(t *testing.T) {
	for api, marks := range map[string][]string{
		config.APIAnthropic: {"system.0", "system.1", "messages.2.content.1", "messages.4.content.1"},
		config.APIChat:      {"messages.0.content.0", "messages.0.content.1", "messages.4.content.0", "messages.7.content.0"},
	} {
		r := startScripted(t, setup{api: api, alias: config.Model{ID: "anthropic/claude-sonnet-5"}}, scripted.Steps(scripted.Together(grep("a"), grep("b"))))
		r.request.Instructions = "Be brief." + loop.SituationHeading + "In /here."
		for range 3 {
			r.step()
		}
		equal(t, "marks", r.count("cache_control"), len(marks))
		for _, path := range marks {
			equal(t, api+" "+path, r.sent(path+".cache_control.type").Str, "ephemeral")
		}
		equal(t, "the shared opening", r.sent(marks[0]+".text").Str, "Be brief.")
	}
}

func TestALeadAsksForAnHourOfCacheAndPaysForIt(t *testing.T) {
	alias := config.Model{ID: "claude-sonnet-5", InputPrice: new(4.0), OutputPrice: new(0.0)}
	r := startScripted(t, setup{api: config.APIAnthropic, alias: alias}, inTurn(
		scripted.Together(grep("a")), scripted.Refuse(400, "", "system.0.cache_control.ephemeral.ttl: Extra inputs are not permitted"), scripted.Say("Hi.")))
	r.request.LongWaits = true
	written := &pb.Usage{InputTokens: 1e6, CacheWriteTokens: 1e6}
	r.step()
	equal(t, "marks of an hour", r.count(`"ttl":"1h"`), r.count("cache_control"))
	equal(t, "their price", r.session.Price()(written), 8.0)
	r.step()
	equal(t, "after a refusal", r.sent("system.0.cache_control").Raw, `{"type":"ephemeral"}`)
	equal(t, "the price then", r.session.Price()(written), 5.0)
}

func TestEachRunKeepsACacheKeyOfItsOwn(t *testing.T) {
	r := startScripted(t, setup{api: config.APIResponses}, scripted.Steps(scripted.Say("Hi.")))
	keyOf := func(history ...*pb.Turn) string {
		r.request.History = history
		r.step()
		return r.sent("prompt_cache_key").Str
	}
	key := keyOf(user("Explore."))
	equal(t, "in a follow-up", keyOf(append(r.request.History, user("Go on."))...), key)
	equal(t, "for another run", keyOf(user("Build.")) == key, false)
}

func TestAnotherProvidersCallIDsAreRenamed(t *testing.T) {
	history := []*pb.Turn{user("Go.")}
	for _, id := range []string{"functions.grep:0", "call_0", "call_0"} {
		history = append(history,
			&pb.Turn{Kind: &pb.Turn_Reply{Reply: &pb.Reply{Calls: []*pb.ToolCall{{Id: id, Name: "grep", Arguments: "{}"}}}}},
			&pb.Turn{Kind: &pb.Turn_Result{Result: &pb.ToolResult{CallId: id}}})
	}
	claude := startScripted(t, setup{api: config.APIAnthropic}, inTurn(scripted.Say("Hi.")))
	claude.request.History = history
	claude.step()
	equal(t, "results", len(claude.last().Results()), 3)

	mistral := startScripted(t, setup{}, inTurn(
		scripted.Refuse(400, "3280", "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9."), scripted.Say("Hi.")))
	mistral.request.History = history
	mistral.step()
	for _, message := range mistral.last().Messages {
		if message.Role == "tool" {
			equal(t, "the length of "+message.CallID, len(message.CallID), 9)
		}
	}
}

func TestEffortOnTheMessagesAPI(t *testing.T) {
	r := startScripted(t, setup{api: config.APIAnthropic, alias: config.Model{ReasoningEffort: "minimal"}}, inTurn(
		grep("a"), scripted.Refuse(400, "", "This model does not support the effort parameter."), scripted.Say("Hi.")))
	r.step()
	equal(t, "effort", r.sent("output_config.effort").Str+" "+r.sent("thinking.type").Str, "low adaptive")
	r.step()
	equal(t, "after a refusal", r.sent("output_config").Exists() || r.sent("thinking").Exists(), false)
}

func TestAnthropicsVariablesServeClaude(t *testing.T) {
	server := scripted.New(scripted.Steps(scripted.Say("Hi.")))
	address := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Anthropic-Version") == "" || r.Header.Get("X-Api-Key") != testKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	}))
	for _, base := range []string{address, strings.TrimSuffix(address, "v1")} {
		variables := map[string]string{"ANTHROPIC_BASE_URL": base, "ANTHROPIC_API_KEY": testKey}
		options := Options{Default: "claude-sonnet-5-5", Getenv: func(name string) string { return variables[name] }}
		registry := newRegistry(t, options)
		detail, _ := registry.Probe(t.Context(), "")
		contains(t, detail, "anthropic API", "ANTHROPIC_API_KEY")
		equal(t, "answer", open(t, registry).step().GetText(), "Hi.")

		options.BaseURL = unusedURL
		alias, _ := newRegistry(t, options).resolve("")
		equal(t, "the endpoint beside OPENAI_BASE_URL", alias.Endpoint, "")
	}
	contains(t, newRegistry(t, Options{}).Check("claude-opus-5-5").Error(), "Set ANTHROPIC_API_KEY")
	equal(t, "a built-in price", newRegistry(t, Options{}).CheckPrice("claude-haiku-4-5"), nil)
}
