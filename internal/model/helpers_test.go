package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	testKey = "sk-test-secret"
	// unusedURL stands in for the default endpoint where a test calls none.
	unusedURL = "http://127.0.0.1:1/v1"
)

var (
	allAPIs   = []string{config.APIChat, config.APIResponses}
	testTools = []loop.Tool{{
		Name: "grep", Description: "Searches files.",
		Schema: `{"type":"object","properties":{"q":{"type":"string"}}}`,
	}}
	quickRetry = Retry{FirstDelay: time.Microsecond, MaxDelay: time.Millisecond}
)

func listen(t testing.TB, handler http.Handler) (baseURL string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/v1"
}

func newRegistry(t testing.TB, options Options) *Registry {
	t.Helper()
	registry, err := NewRegistry(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(registry.Close)
	return registry
}

// run is one agent's side of a conversation.
type run struct {
	t        testing.TB
	server   *scripted.Server
	registry *Registry
	session  *Session
	request  loop.Request

	retries        []*pb.Retried
	thinking, text string
}

// setup is what a test changes of a run's endpoint, alias and retries.
type setup struct {
	api   string
	alias config.Model
	retry Retry
	idle  time.Duration
}

func startScripted(t *testing.T, s setup, script scripted.Script) *run {
	t.Helper()
	server := scripted.New(script)
	t.Cleanup(func() {
		if faults := server.Faults(); len(faults) > 0 {
			t.Errorf("malformed requests: %q", faults)
		}
	})
	r := start(t, s, listen(t, server))
	r.server = server
	return r
}

func start(t testing.TB, s setup, baseURL string) *run {
	t.Helper()
	s.alias.Endpoint = "test"
	if s.retry == (Retry{}) {
		s.retry = quickRetry
	}
	return open(t, newRegistry(t, Options{
		Config: &config.File{
			Endpoints: map[string]config.Endpoint{"test": {BaseURL: baseURL, API: s.api, APIKeyEnv: "TEST_KEY"}},
			Models:    map[string]config.Model{"m": s.alias},
		},
		Default: "m", BaseURL: unusedURL, Getenv: func(string) string { return testKey },
		ContextWindow: 10_000, IdleTimeout: s.idle, Retry: s.retry,
	}))
}

func open(t testing.TB, registry *Registry) *run {
	t.Helper()
	session, err := registry.Open(t.Context(), &pb.ModelRequest{})
	if err != nil {
		t.Fatal(err)
	}
	r := &run{t: t, registry: registry, session: session}
	r.request = loop.Request{
		Instructions: "Be brief.", Tools: testTools, History: []*pb.Turn{user("Find it.")},
		Streamed: func(thinking, text string) { r.thinking, r.text = r.thinking+thinking, r.text+text },
		Retried:  func(retried *pb.Retried) error { r.retries = append(r.retries, retried); return nil },
	}
	return r
}

// step adds a reply, and a result for each of its calls, to the history.
func (r *run) step() *pb.Reply {
	r.t.Helper()
	reply, err := r.session.Complete(r.t.Context(), r.request)
	if err != nil {
		r.t.Fatal(err)
	}
	r.request.History = append(r.request.History, &pb.Turn{Kind: &pb.Turn_Reply{Reply: reply}})
	for _, call := range reply.GetCalls() {
		result := &pb.ToolResult{CallId: call.GetId(), Output: "result of " + call.GetArguments()}
		r.request.History = append(r.request.History, &pb.Turn{Kind: &pb.Turn_Result{Result: result}})
	}
	return reply
}

func (r *run) fail() *loop.ModelError {
	r.t.Helper()
	reply, err := r.session.Complete(r.t.Context(), r.request)
	failure, ok := errors.AsType[*loop.ModelError](err)
	if !ok {
		r.t.Fatalf("got reply %v and error %v, want a ModelError", reply, err)
	}
	return failure
}

func (r *run) last() *scripted.Request {
	requests := r.server.Requests()
	return requests[len(requests)-1]
}

func user(text string) *pb.Turn { return &pb.Turn{Kind: &pb.Turn_User{User: text}} }

func grep(q string) scripted.Reply { return scripted.Call("grep", scripted.Args{"q": q}) }

// inTurn sends each reply once, whatever is asked, and then repeats the last.
func inTurn(replies ...scripted.Reply) scripted.Script {
	var asked atomic.Int64
	return func(context.Context, *scripted.Request) scripted.Reply {
		return replies[min(int(asked.Add(1)), len(replies))-1]
	}
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func raw(events ...string) scripted.Reply { return scripted.Reply{Raw: sse(events...)} }

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

func calls(fragments string) string { return delta(`"tool_calls":[` + fragments + `]`) }

func finish(reason string) string {
	return fmt.Sprintf(`{"choices":[{"delta":{},"finish_reason":%q}]}`, reason)
}

func item(fields string) string {
	return `{"type":"response.output_item.done","item":{` + fields + `}}`
}

const completed = `{"type":"response.completed","response":{"status":"completed","output":[]}}`

func contains(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func lacks(t testing.TB, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%q should not be in:\n%s", unwanted, got)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
