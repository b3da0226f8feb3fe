package model

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/chat"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

var thought = scripted.Reply{Thinking: "Where could it be?"}

func TestARunOfSeveralSteps(t *testing.T) {
	for _, api := range allAPIs {
		r := startScripted(t, setup{api: api, alias: config.Model{ID: "id", MaxOutputTokens: 500, ReasoningEffort: "low"}}, inTurn(
			scripted.Together(thought, scripted.Say("Looking. "), grep("a"), grep("\"b\"\n")),
			scripted.Reply{Finish: "error"}, scripted.Reply{Finish: "length"}, grep("c"), scripted.Say("Found it in ünïcode.go."),
		))
		equal(t, "thinking", r.step().GetThinking(), thought.Thinking)
		r.request.History = append(r.request.History, user("Hurry."), user("Please."))
		r.step()
		contains(t, r.last().Heard(), "was cut off")
		answer := r.step()

		last := r.last()
		equal(t, "request", fmt.Sprint([]any{last.API, last.Model, last.Key, last.Instructions, last.Tools}), "["+api+" id "+testKey+" Be brief. [grep]]")
		equal(t, "history, without the hint", last.Heard(), `Find it.
result of {"q":"a"}
result of {"q":"\"b\"\n"}
Hurry.
Please.
result of {"q":"c"}`)
		contains(t, string(last.Body), `tokens":500`, `effort":"low"`, thought.Thinking)
		equal(t, "streamed", r.thinking+r.text, "Where could it be?Looking. Found it in ünïcode.go.")
		equal(t, "input tokens", answer.GetUsage().GetInputTokens(), int64(len(last.Body)/4))
		equal(t, "a discarded attempt's output", r.retries[1].GetUsage().GetOutputTokens(), 20)
		if api == config.APIResponses {
			contains(t, string(last.Body), `"store":false`, `"strict":false`, `"encrypted_content"`)
		}
	}
}

func TestAnEchoGoesBackToItsOriginOnly(t *testing.T) {
	for _, api := range allAPIs {
		server := scripted.New(scripted.Steps(scripted.Together(thought, scripted.Say("Looking."), grep("a")), scripted.Say("Done.")))
		url := listen(t, server)
		first := start(t, setup{api: api}, url)
		first.step()
		resume := func(s setup, url string) string {
			r := start(t, s, url)
			r.server, r.request.History = server, nil
			for _, turn := range first.request.History {
				r.request.History = append(r.request.History, proto.CloneOf(turn))
			}
			equal(t, "answer", r.step().GetText(), "Done.")
			equal(t, "the reply's text", r.last().Messages[1].Text, "Looking.")
			return string(r.last().Body)
		}
		otherAPI := allAPIs[1-slices.Index(allAPIs, api)]

		contains(t, resume(setup{api: api}, url), thought.Thinking)
		lacks(t, resume(setup{api: otherAPI}, url), thought.Thinking)
		lacks(t, resume(setup{api: api, alias: config.Model{ID: "other"}}, url), thought.Thinking)
		lacks(t, resume(setup{api: api}, listen(t, server)), thought.Thinking)
	}
}

func TestCompactionAndSummaries(t *testing.T) {
	r := startScripted(t, setup{}, inTurn(grep("a"), grep("b"), grep("unwanted"), scripted.Say("Summary."), scripted.Say("Done.")))
	r.step()
	r.step()
	history := r.request.History

	r.request.Instructions, r.request.Tools, r.request.History = "", nil, append(slices.Clone(history[:3]), user("Sum up."))
	equal(t, "summary", r.step().GetText(), "Summary.")
	lacks(t, string(r.last().Body), `"tools"`)

	r.request.Tools, r.request.History = testTools, append([]*pb.Turn{history[0], user("So far.")}, history[3:]...)
	r.step()
	equal(t, "history", r.last().Heard(), "Find it.\nSo far.\n"+`result of {"q":"b"}`)
	equal(t, "tools", len(r.last().Tools), 1)
}

func TestAPayloadOutlivesLaterRequests(t *testing.T) {
	var b wire.Body
	payload := func(hint string, history ...*pb.Turn) *wire.Payload {
		made, _ := b.Payload(chat.Codec, wire.Settings{}, loop.Request{History: history}, hint)
		return made
	}
	history := []*pb.Turn{user("one"), {Kind: &pb.Turn_Reply{Reply: &pb.Reply{Text: "two"}}}, user("three")}
	first := payload("hint", history[0])
	unread := *first
	want, _ := io.ReadAll(&unread)
	history[0].Kind = &pb.Turn_User{User: "encoded again"}
	second, _ := io.ReadAll(payload("", history...))
	payload("", user("other"))

	equal(t, "size", first.Size(), len(want))
	contains(t, string(second), "one", "two", "three")
	if got, _ := io.ReadAll(first); !bytes.Equal(got, want) || !gjson.ValidBytes(got) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRequestsAdaptToRefusals(t *testing.T) {
	has := func(text string) func(*scripted.Request) bool {
		return func(r *scripted.Request) bool { return bytes.Contains(r.Body, []byte(text)) }
	}
	without := func(text string) func(*scripted.Request) bool {
		return func(r *scripted.Request) bool { return r.Step() > 0 && !has(text)(r) }
	}
	for message, c := range map[string]struct {
		api     string
		refuses func(*scripted.Request) bool
	}{
		"Unknown parameter: stream_options":                     {"", has("stream_options")},
		"Use 'max_completion_tokens' instead.":                  {"", has(`"max_tokens"`)},
		"To use function tools, use /v1/responses.":             {"", func(r *scripted.Request) bool { return r.API == scripted.Chat }},
		"Unexpected role 'user' after role 'tool'":              {"", has(`a\"}"},{"role":"user"`)},
		"The reasoning_content must be passed back to the API.": {"", without("reasoning_content")},
		"Function call is missing a thought_signature":          {"", without("thought_signature")},
		"You must be verified to generate reasoning summaries.": {config.APIResponses, has(`"summary"`)},
		"Encrypted content is not supported with this model.":   {config.APIResponses, has(`"include"`)},
	} {
		t.Run(message, func(t *testing.T) {
			r := startScripted(t, setup{api: c.api, alias: config.Model{MaxOutputTokens: 99}}, func(ctx context.Context, request *scripted.Request) scripted.Reply {
				if c.refuses(request) {
					return scripted.Refuse(400, "", message)
				}
				return scripted.Steps(grep("a"), scripted.Say("Done."))(ctx, request)
			})
			converse(r)
			equal(t, "retries", len(r.retries), 1)
			next := open(t, r.registry)
			converse(next)
			equal(t, "retries of the next run", len(next.retries), 0)
		})
	}
}

func converse(r *run) {
	r.step()
	r.request.History = append(r.request.History, user("Hurry."))
	equal(r.t, "answer", r.step().GetText(), "Done.")
}

func TestARefusedEchoIsLeftOut(t *testing.T) {
	r := startScripted(t, setup{api: config.APIResponses}, inTurn(
		scripted.Together(thought, grep("a")), scripted.Refuse(400, "invalid_encrypted_content", "Cannot verify."), scripted.Say("Done.")))
	converse(r)
	lacks(t, string(r.last().Body), thought.Thinking)
}

func TestAnAdaptationIsTriedOnce(t *testing.T) {
	r := startScripted(t, setup{}, inTurn(scripted.Refuse(400, "", "stream_options")))
	contains(t, r.fail().Message, "stream_options")
	equal(t, "requests", len(r.server.Requests()), 2)
}

func TestAChosenAPIIsKept(t *testing.T) {
	r := startScripted(t, setup{api: config.APIChat}, inTurn(scripted.Refuse(400, "", "Use /v1/responses.")))
	contains(t, r.fail().Message, `api = "responses" in [endpoints.test]`)
}

func TestUsage(t *testing.T) {
	priced := config.Model{InputPrice: new(2.0), CachedInputPrice: new(1.0), OutputPrice: new(10.0)}
	for name, c := range map[string]struct {
		alias config.Model
		usage string
		want  *pb.Usage
	}{
		"no price": {usage: `{"prompt_tokens":100,"completion_tokens":9}`, want: &pb.Usage{InputTokens: 100, OutputTokens: 9}},
		"cached": {priced, `{"prompt_tokens":1000000,"completion_tokens":100000,"prompt_tokens_details":{"cached_tokens":500000}}`,
			&pb.Usage{InputTokens: 1e6, OutputTokens: 1e5, CachedTokens: 5e5, CostUsd: new(2.5)}},
		"free": {config.Model{InputPrice: new(0.0), OutputPrice: new(0.0)}, `{"prompt_tokens":8,"prompt_cache_hit_tokens":3}`,
			&pb.Usage{InputTokens: 8, CachedTokens: 3, CostUsd: new(0.0)}},
		"thinking in the total": {usage: `{"prompt_tokens":100,"completion_tokens":9,"total_tokens":150}`, want: &pb.Usage{InputTokens: 100, OutputTokens: 50}},
	} {
		running := `{"usage":{"prompt_tokens":1,"completion_tokens":1}}`
		r := startScripted(t, setup{alias: c.alias}, inTurn(raw(delta(`"content":"Hi."`), running, finish("stop"), `{"usage":`+c.usage+`}`, `{"usage":null}`)))
		if got := r.step().GetUsage(); !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestMissingUsageIsEstimated(t *testing.T) {
	r := startScripted(t, setup{}, inTurn(raw(delta(`"content":"`+strings.Repeat("word", 30)+`"`), finish("stop"))))
	got := r.step().GetUsage()
	if want := (&pb.Usage{InputTokens: int64(len(r.last().Body) / 4), OutputTokens: 30, Estimated: true}); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestConcurrencyIsBoundedAndConnectionsAreKept(t *testing.T) {
	const bound, agents = 4, 24
	var mu sync.Mutex
	inFlight, peak, connections := 0, 0, map[string]bool{}
	full := make(chan struct{})
	filled := sync.OnceFunc(func() { close(full) })
	server := scripted.New(func(context.Context, *scripted.Request) scripted.Reply {
		mu.Lock()
		inFlight++
		peak = max(peak, inFlight)
		if peak == bound {
			filled()
		}
		mu.Unlock()
		<-full
		mu.Lock()
		defer mu.Unlock()
		inFlight--
		return scripted.Say("Hi.")
	})
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		connections[r.RemoteAddr] = true
		mu.Unlock()
		server.ServeHTTP(w, r)
	}))
	registry := newRegistry(t, Options{Default: "m", BaseURL: url, ContextWindow: 1000, Concurrency: bound})

	var wg sync.WaitGroup
	for range agents {
		r := open(t, registry)
		wg.Go(func() {
			if _, err := r.session.Complete(t.Context(), r.request); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, "calls at once", peak, bound)
	if len(connections) > 2*bound { // net/http may dial while a connection is on its way back to the pool
		t.Errorf("%d connections for %d calls at once", len(connections), bound)
	}
}
