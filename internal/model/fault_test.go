package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

type badReply struct {
	api   string
	reply scripted.Reply
	kind  error
	cause string
}

func badReplies() map[string]badReply {
	const responses = config.APIResponses
	half := delta(`"content":"Half"`)
	called := func(arguments string) scripted.Reply {
		return scripted.Reply{Calls: []scripted.ToolCall{{Name: "grep", Arguments: arguments}}}
	}
	return map[string]badReply{
		"cut stream":        {"", raw(half, "[DONE]"), loop.ErrUnusable, "ended before"},
		"garbled event":     {"", raw(half, `{"choices":[{"del`, finish("stop")), loop.ErrUnusable, "not valid JSON"},
		"empty body":        {"", scripted.Reply{Status: 200}, loop.ErrUnusable, "empty body"},
		"HTML":              {"", scripted.Reply{Raw: "<html>\n<title>Sign in</title>"}, loop.ErrUnusable, "page titled Sign in"},
		"empty reply":       {"", scripted.Say(" \n"), loop.ErrUnusable, "was empty"},
		"thinking only":     {"", scripted.Reply{Thinking: "Hm."}, loop.ErrUnusable, "no answer"},
		"unclosed thinking": {"", scripted.Say("<think>Hm."), loop.ErrUnusable, "no answer"},
		"call as text":      {"", scripted.Say(`{"name":"grep","arguments":{}}`), loop.ErrUnusable, "as text"},
		"lost call":         {"", scripted.Reply{Text: "Searching.", Finish: "tool_calls"}, loop.ErrUnusable, "held none"},
		"lost call, stop":   {"", raw(half, finish("tool_calls"), finish("stop")), loop.ErrUnusable, "held none"},
		"odd reason, cut":   {"", raw(calls(`{"id":"a","function":{"name":"grep"}}`), finish("null"), finish("length")), loop.ErrTruncated, "output limit"},
		"nameless call":     {"", raw(calls(`{"id":"a","function":{"arguments":"{}"}}`), finish("stop")), loop.ErrUnusable, "without naming"},
		"broken arguments":  {"", called(`{q: x}`), loop.ErrUnusable, "not a JSON object"},
		"list of arguments": {"", called(`["x"]`), loop.ErrUnusable, "not a JSON object"},
		"cut arguments":     {"", called(`{"q":"x`), loop.ErrTruncated, "stop short"},
		"length, then stop": {"", raw(half, finish("length"), finish("stop")), loop.ErrTruncated, "output limit"},
		"filtered":          {"", scripted.Reply{Calls: grep("x").Calls, Finish: "content_filter"}, loop.ErrUnusable, "content_filter"},
		"refusal":           {"", raw(delta(`"refusal":"I cannot."`), finish("stop")), loop.ErrUnusable, "I cannot."},
		"unknown reason":    {"", scripted.Reply{Text: "Hi.", Finish: "paused"}, loop.ErrUnusable, "paused"},
		"malformed call":    {"", scripted.Reply{Text: "Hi.", Finish: "MALFORMED_FUNCTION_CALL"}, loop.ErrUnusable, "malformed"},
		"tool_use_failed":   {"", scripted.Refuse(400, "tool_use_failed", "Bad call."), loop.ErrUnusable, "Bad call."},
		"error after stop":  {"", raw(half, finish("stop"), `{"error":{"code":502,"message":"Gone."}}`), nil, "Gone."},
		"error event":       {"", scripted.Reply{Raw: sse(half) + "event: error\ndata: Gone."}, nil, "Gone."},
		"error line":        {"", scripted.Reply{Raw: `error: {"message":"Gone."}`}, nil, "Gone."},
		"error under 200":   {"", scripted.Reply{Raw: "{\n \"error\": \"Gone.\"\n}"}, nil, "Gone."},

		"failed response":     {responses, scripted.Reply{Text: "Hi.", Finish: "error"}, nil, "failed to respond"},
		"incomplete response": {responses, scripted.Reply{Text: "Hi.", Finish: "length"}, loop.ErrTruncated, "output limit"},
		"filtered response":   {responses, scripted.Reply{Text: "Hi.", Finish: "content_filter"}, loop.ErrUnusable, "content_filter"},
		"completed, yet cut":  {responses, called(`{"q":`), loop.ErrTruncated, "stop short"},
		"no last event":       {responses, raw(item(itemX)), loop.ErrUnusable, "ended before"},
		"flat error":          {responses, raw(`{"type":"error","code":"server_error","message":"Gone."}`), nil, "Gone."},
		"commentary only":     {responses, raw(item(`"type":"message","phase":"commentary","content":[{"text":"Next."}]`), completed), loop.ErrUnusable, "commented"},
		"refusing item":       {responses, raw(item(`"type":"message","content":[{"type":"refusal","refusal":"No."}]`), completed), loop.ErrUnusable, "refused: No."},
		"unfinished item": {responses, raw(
			`{"type":"response.output_item.added"}`, item(itemX), `{"type":"response.output_item.added"}`, completed), loop.ErrUnusable, "gave up"},
	}
}

func TestBadRepliesAreAskedAgainAndThenNamed(t *testing.T) {
	for name, bad := range badReplies() {
		t.Run(name, func(t *testing.T) {
			r := startScripted(t, setup{api: bad.api}, inTurn(bad.reply, grep("x"), bad.reply))
			equal(t, "call after a retry", r.step().GetCalls()[0].GetArguments(), `{"q":"x"}`)
			contains(t, r.retries[0].GetCause(), bad.cause)

			failure := r.fail()
			equal(t, "kind", failure.Kind, bad.kind)
			contains(t, failure.Message, bad.cause, "4 attempts")
			equal(t, "requests", len(r.server.Requests()), 2+4)
			equal(t, "retries announced", len(r.retries), 1+3)
		})
	}
}

func TestRefusalsThatEndTheCall(t *testing.T) {
	body := func(status int, text string) scripted.Reply { return scripted.Reply{Status: status, Raw: text} }
	for name, c := range map[string]struct {
		reply  scripted.Reply
		says   string
		kind   error
		window int
	}{
		"wrong key":     {reply: scripted.Refuse(401, "", "Bad key "+testKey), says: "Bad key [key]. Check the key in TEST_KEY", kind: loop.ErrUnserved},
		"wrong key 400": {reply: body(400, `[{"error":{"message":"API key not valid."}}]`), says: "TEST_KEY", kind: loop.ErrUnserved},
		"quota":         {reply: scripted.Refuse(429, "insufficient_quota", "Pay up."), says: "quota or credit"},
		"daily quota":   {reply: body(429, `{"error":{"message":"No.","details":[{"quotaId":"RequestsPerDay"}]}}`), says: "quota or credit"},
		"balance":       {reply: body(402, ""), says: "quota or credit"},
		"unknown model": {reply: scripted.Refuse(404, "", "The model m does not exist"), says: "--model", kind: loop.ErrUnserved},
		"wrong path":    {reply: body(404, "404 page not found"), says: "base_url in [endpoints.test]", kind: loop.ErrUnserved},
		"no tools":      {reply: scripted.Refuse(500, "", "tools param requires --jinja flag"), says: "tool-call parser"},
		"escapes":       {reply: body(400, "\x1b[2Jbad\n\xffinput"), says: "[2Jbad input"},
		"redirect":      {reply: scripted.Reply{Status: 308, Header: http.Header{"Location": {"http://127.0.0.1:1/v2?key=k"}}}, says: "to http://127.0.0.1:1/v2. Redirects", kind: loop.ErrUnserved},
		"a day's wait":  {reply: scripted.Reply{Status: 429, Header: http.Header{"Retry-After": {"86400"}}}, says: "wait of 24h"},

		"overflow by code": {scripted.Refuse(400, "context_length_exceeded", "Too much."), "--context-window", loop.ErrOverflow, 0},
		"vLLM":             {body(400, `{"message":"This model's maximum context length is 8192 tokens. You asked for 9000."}`), "", loop.ErrOverflow, 8192},
		"llama.cpp":        {body(400, `{"error":{"type":"exceed_context_size_error","n_ctx":1024}}`), "", loop.ErrOverflow, 1024},
		"Anthropic":        {scripted.Refuse(400, "", "input and max_tokens exceed context limit: 190000 + 20000 > 200000"), "", loop.ErrOverflow, 200_000},
		"Gemini":           {scripted.Refuse(400, "", "The input token count (40000) exceeds the maximum number of tokens allowed (32768)."), "", loop.ErrOverflow, 32_768},
		"Groq":             {scripted.Refuse(413, "rate_limit_exceeded", "Request too large: Limit 6000, Requested 9000"), "", loop.ErrOverflow, 6000},
		"in the stream":    {raw(`{"error":"The prompt is greater than the context length (n_ctx: 4096)"}`), "", loop.ErrOverflow, 4096},
	} {
		t.Run(name, func(t *testing.T) {
			r := startScripted(t, setup{}, inTurn(c.reply))
			failure := r.fail()
			contains(t, failure.Message, c.says)
			lacks(t, failure.Message, testKey)
			equal(t, "kind", failure.Kind, c.kind)
			equal(t, "window", failure.Window, c.window)
			equal(t, "usage", failure.Usage, nil)
			equal(t, "requests", len(r.server.Requests()), 1)
		})
	}
}

func TestOutagesOutlastTheAttemptsOfABadReply(t *testing.T) {
	for _, refusal := range []scripted.Reply{
		scripted.Refuse(429, "", "Rate limit: the maximum context length per minute is exceeded."),
		scripted.Refuse(500, "", "Oops, "+testKey),
		{Status: 502, Raw: "<html>Bad gateway"},
		raw(`{"error":{"type":"overloaded_error"}}`),
	} {
		r := startScripted(t, setup{}, inTurn(refusal, refusal, refusal, refusal, refusal, refusal, scripted.Say("Back.")))
		equal(t, "answer", r.step().GetText(), "Back.")
		equal(t, "attempt", r.retries[5].GetAttempt(), 6)
		equal(t, "usage", r.retries[5].GetUsage(), nil)
		lacks(t, r.retries[5].GetCause(), testKey)
	}
}

func TestTheServersWaitIsAnnouncedFirst(t *testing.T) {
	for _, refusal := range []scripted.Reply{
		{Status: 429, Header: http.Header{"Retry-After": {"120"}}},
		{Status: 429, Header: http.Header{"Retry-After-Ms": {"120000"}}},
		{Status: 503, Header: http.Header{"Retry-After": {time.Now().Add(5 * time.Minute).UTC().Format(http.TimeFormat)}}},
		{Status: 429, Raw: `[{"error":{"message":"You exceeded your current quota.","details":[{},{"retryDelay":"120s"}]}}]`},
	} {
		r := startScripted(t, setup{}, inTurn(refusal))
		fenced := errors.New("fenced")
		r.request.Retried = func(retried *pb.Retried) error {
			if delay := retried.GetDelay().AsDuration(); delay < 2*time.Minute {
				t.Errorf("%+v: a delay of %s", refusal, delay)
			}
			return fenced
		}
		_, err := r.session.Complete(t.Context(), r.request)
		equal(t, "error", err, fenced)
	}
}

func TestDefaultPatience(t *testing.T) {
	for kind, want := range map[faultKind][2]time.Duration{
		outage:      {9 * time.Minute, 10 * time.Minute},
		unreachable: {time.Second / 2, 3 * time.Second},
	} {
		b, total := budget{Retry: Retry{}.withDefaults()}, time.Duration(0)
		for wait, ok := b.allow(&fault{kind: kind}, 0); ok; wait, ok = b.allow(&fault{kind: kind}, 0) {
			total += wait
		}
		if total < want[0] || total > want[1] {
			t.Errorf("kind %d waits %s in all, want %v", kind, total, want)
		}
	}
	b := budget{Retry: Retry{}.withDefaults()}
	if _, ok := b.allow(&fault{kind: broken}, time.Hour); !ok {
		t.Error("a long reply that was cut is not tried again")
	}
}

func TestOnlyAServerThatHasAnsweredIsWaitedFor(t *testing.T) {
	server := httptest.NewServer(scripted.New(inTurn(scripted.Say("Hi."))))
	defer server.Close()
	s := setup{retry: Retry{ConnectPatience: time.Nanosecond, FirstDelay: time.Microsecond}}
	known, unknown := start(t, s, server.URL+"/v1?key=hidden"), start(t, s, server.URL+"/v1?key=hidden")
	known.step()
	server.Close()

	failure := unknown.fail()
	contains(t, failure.Message, "refused", "server is running")
	lacks(t, failure.Message, "hidden")
	equal(t, "retries", len(unknown.retries), 0)

	enough := errors.New("enough")
	known.request.Retried = func(retried *pb.Retried) error {
		if retried.GetAttempt() == 6 {
			return enough
		}
		return nil
	}
	_, err := known.session.Complete(t.Context(), known.request)
	equal(t, "error", err, enough)
}

func TestAStaleConnectionIsNoRetry(t *testing.T) {
	var used sync.Map
	server := scripted.New(inTurn(grep("x")))
	r := start(t, setup{}, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	})))
	r.step()
	r.step()
	equal(t, "retries", len(r.retries), 0)
}

func TestAnUntrustedCertificateFailsAtOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r := start(t, setup{}, server.URL)
	contains(t, r.fail().Message, "trusts the server's certificate")
	equal(t, "retries", len(r.retries), 0)
}

// holdOpen sends a stream's start and then keep-alives, until the caller hangs up.
func holdOpen(stream string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, stream)
		for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
			io.WriteString(w, ": alive\n\ndata:\n\n")
			w.(http.Flusher).Flush()
		}
	}
}

func TestSilenceEndsAnAttempt(t *testing.T) {
	mute := scripted.New(func(ctx context.Context, _ *scripted.Request) scripted.Reply { <-ctx.Done(); return scripted.Reply{} })
	for _, handler := range []http.Handler{mute, holdOpen(sse(delta(`"content":"Half"`)))} {
		r := start(t, setup{idle: 20 * time.Millisecond}, listen(t, handler))
		contains(t, r.fail().Message, "sent nothing for 20ms", "--idle-timeout")
	}
}

func TestAFinishedStreamNeedNotClose(t *testing.T) {
	r := start(t, setup{}, listen(t, holdOpen(sse(delta(`"content":"Hi."`), finish("stop"), "[DONE]"))))
	equal(t, "answer", r.step().GetText(), "Hi.")
}

func TestAnAbortedStreamIsNoReply(t *testing.T) {
	r := start(t, setup{}, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		io.WriteString(w, sse(delta(`"content":"Half"`)))
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})))
	contains(t, r.fail().Message, "broke off")
}

func TestCancellingGivesTheCause(t *testing.T) {
	stopped := errors.New("stopped")
	for _, during := range []string{"stream", "wait"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		var handler http.Handler = holdOpen(sse(delta(`"content":"Half"`)))
		if during == "wait" {
			handler = scripted.New(inTurn(scripted.Reply{Status: 429, Header: http.Header{"Retry-After": {"300"}}}))
		}
		r := start(t, setup{}, listen(t, handler))
		r.request.Streamed = func(string, string) { cancel(stopped) }
		r.request.Retried = func(*pb.Retried) error { cancel(stopped); return nil }
		_, err := r.session.Complete(ctx, r.request)
		equal(t, "error during a "+during, err, stopped)
	}
}

func TestTruncationThatTheServerHides(t *testing.T) {
	r := startScripted(t, setup{alias: config.Model{MaxOutputTokens: 20}}, inTurn(scripted.Call("grep", nil)))
	equal(t, "kind", r.fail().Kind, loop.ErrTruncated)
}

func TestAReplyCutByAFullWindowIsAnOverflow(t *testing.T) {
	for reason, output := range map[string]int{"length": 1100, "stop": 1000} {
		usage := fmt.Sprintf(`{"usage":{"prompt_tokens":9000,"completion_tokens":%d}}`, output)
		r := startScripted(t, setup{}, inTurn(raw(delta(`"content":"Half"`), finish(reason), usage)))
		failure := r.fail()
		equal(t, "kind", failure.Kind, loop.ErrOverflow)
		equal(t, "input tokens", failure.Usage.GetInputTokens(), 9000)
	}
}

func TestASharedContextIsAnOverflowOnlyForACallAlone(t *testing.T) {
	r := startScripted(t, setup{}, inTurn(scripted.Refuse(500, "", "Context size has been exceeded.")))
	equal(t, "kind", r.fail().Kind, loop.ErrOverflow)
	equal(t, "requests: one in company, then four alone", len(r.server.Requests()), 5)
}
