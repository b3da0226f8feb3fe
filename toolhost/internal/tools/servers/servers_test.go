package servers_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/tools/servers"
)

// awkward lists tools as real servers do.
var awkward = `[
	{"name": "env", "inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}, "annotations": {"readOnlyHint": true}},
	{"name": "exit", "inputSchema": {"oneOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": {"type": "string"}}}], "required": ["c"]}},
	{"name": "a.b", "inputSchema": {}}, {"name": "a_b", "inputSchema": {}}, {"name": "` + strings.Repeat("long", 30) + `", "inputSchema": {}},
	{"name": "bad", "inputSchema": {"type": "object", "properties": 3}}]`

// TestMain is also a server on standard input, which never answers a method that it does not know,
// and the client that the conformance suite starts.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "conform" {
		fmt.Print(conform(os.Args[2]))
		return
	}
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request := gjson.Parse(lines.Text())
		if request.Get("params.name").Str == "exit" {
			os.Exit(1)
		}
		result := map[string]string{
			"initialize": `{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}`,
			"tools/list": `{"nextCursor": "for ever", "tools": ` + strings.NewReplacer("\n", "", "\t", "").Replace(awkward) + `}`,
			"tools/call": fmt.Sprintf(`{"content": [{"type": "text", "text": %q}]}`, fmt.Sprint(os.Getpid(), os.Environ())),
		}[request.Get("method").Str]
		if result != "" {
			fmt.Printf(`{"jsonrpc": "2.0", "id": %s, "result": %s}`+"\n", request.Get("id").Raw, result)
		}
	}
}

type pool struct {
	*servers.Pool
	*testing.T
	entries []servers.Entry
}

func open(t *testing.T, named map[string]config.Server) pool {
	p := pool{T: t, Pool: &servers.Pool{
		Dir: t.TempDir(), Keys: func() []string { return []string{"MODEL_KEY"} },
		Environ: []string{"PATH=" + os.Getenv("PATH"), "MODEL_KEY=sk-hunter2", "COPY=sk-hunter2", "NATS_PASSWORD=hunter2", "TOKEN=token-of-the-tracker"},
	}}
	t.Cleanup(p.Close)
	for name, server := range named {
		p.entries = append(p.entries, servers.Entry{Name: name, Server: server})
	}
	return p
}

func self() []string {
	path, _ := os.Executable()
	return []string{path, "serve"}
}

func (p pool) call(name, arguments string) string {
	found, err := p.Tool(p.Context(), p.entries, name)
	var result *pb.ToolResult
	if err == nil {
		result, err = found.Handle(p.Context(), nil, arguments)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return result.GetOutput()
}

func (p pool) expect(got string, parts ...string) {
	p.Helper()
	for _, part := range parts {
		if wanted, absent := strings.CutPrefix(part, "!"); strings.Contains(got, wanted) == absent {
			p.Errorf("want %q, got: %.1500s", part, got)
		}
	}
}

func TestAnAwkwardServerGivesToolsThatEveryProviderTakes(t *testing.T) {
	p := open(t, map[string]config.Server{"my server": {Command: self(), ReadOnly: []string{"a?b"}}})
	offer := p.Offer(t.Context(), p.entries)
	names, reading := map[string]bool{}, 0
	for _, made := range offer.Tools {
		names[made.Spec.GetName()] = true
		if !regexp.MustCompile(`^mcp__[\w-]{1,59}$`).MatchString(made.Spec.GetName()) {
			t.Errorf("the name %q", made.Spec.GetName())
		}
		if made.Spec.GetEffect() == pb.Effect_EFFECT_READS {
			reading++
		}
		p.expect(made.Spec.GetSchema(), `"type":"object"`, `"properties":{`, "!oneOf", "!$schema", `!"c"`)
	}
	if len(offer.Tools) != 5 || len(names) != 5 || reading != 3 {
		t.Fatalf("%d of these read: %v", reading, names)
	}
	p.expect(offer.Tools[1].Spec.GetSchema(), `"items"`, `"b"`)
	p.expect(fmt.Sprint(offer.Warnings), `tool "bad"`)
}

func TestAServerRunsOnceWithoutKeysAndIsStartedAgain(t *testing.T) {
	p := open(t, map[string]config.Server{"s": {Command: self(), Env: map[string]string{"OWN": "${env:TOKEN} ${UNSET:-fallback}"}}})
	first := p.call("mcp__s__env", "{}")
	p.expect(first, "!hunter2", "OWN=token-of-the-tracker fallback", "PATH=")
	p.expect(p.call("mcp__s__env", "{}"), first)
	p.expect(p.call("mcp__s__exit", "{}"), "error: server s gave no result")
	p.expect(p.call("mcp__s__env", "{}"), "OWN=", "!"+first)
}

func TestABadServerCostsOnlyItselfAndSaysWhy(t *testing.T) {
	p := open(t, map[string]config.Server{
		"sound": {Command: self()}, "absent": {Command: []string{"no-such-program"}},
		"silent": {Command: []string{"tail", "-f", os.DevNull}, Timeout: config.Duration{Duration: 200 * time.Millisecond}},
		"chatty": {Command: []string{"sh", "-c", "echo bad token $0 >&2", "${TOKEN}"}},
		"greedy": {Command: self(), Env: map[string]string{"K": "${COPY}"}}, "asking": {Command: self(), Env: map[string]string{"K": "${input:key}"}},
	})
	offer := p.Offer(t.Context(), p.entries)
	p.expect(fmt.Sprint(len(offer.Tools), offer.Warnings), "5 [", "no-such-program", "within 200ms", "bad token [hidden]", "${COPY} is errand's own", "asks a person")
}

func TestAServersChildrenEndWithThePool(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "held")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	p := open(t, map[string]config.Server{"s": {Command: append([]string{"sh", "-c", `tail -f /dev/null >"$0" & exec "$@"`, pipe}, self()...)}})
	p.Offer(t.Context(), p.entries)
	held, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	p.Close()
	if _, err := io.ReadAll(held); err != nil { // it returns once the child has gone
		t.Error(err)
	}
}

func TestARemoteServerGetsItsHeadersAndANewSession(t *testing.T) {
	var calls atomic.Int32
	type count struct{ N int32 }
	server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "count"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, count, error) {
		return nil, count{calls.Add(1)}, nil
	})
	var handler atomic.Pointer[mcp.StreamableHTTPHandler]
	restart := func() {
		handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	}
	restart()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token-of-the-tracker" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.Load().ServeHTTP(w, r)
	}))
	defer site.Close()
	p := open(t, map[string]config.Server{"s": {URL: site.URL, Headers: map[string]string{"Authorization": "Bearer ${TOKEN}"}}, "bare": {URL: site.URL}})
	first := p.call("mcp__s__count", "{}")
	restart()
	if got := first + p.call("mcp__s__count", "{}"); got != `{"N":1}{"N":2}` {
		t.Errorf("got %s", got)
	}
	p.expect(p.call("mcp__bare__count", "{}"), "give it a token")
}

func TestOneRequestThatFailsLeavesTheSharedSessionOpen(t *testing.T) {
	type session struct{ ID string }
	server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "session"}, func(_ context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, session, error) {
		return nil, session{request.Session.ID()}, nil
	})
	var failNext atomic.Bool
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failNext.Swap(false) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	defer site.Close()
	p := open(t, map[string]config.Server{"s": {URL: site.URL}})
	first := p.call("mcp__s__session", "{}")
	failNext.Store(true)
	p.expect(p.call("mcp__s__session", "{}"), "gave no result")
	p.expect(p.call("mcp__s__session", "{}"), first, `"ID"`)
}

func TestTheReferenceServer(t *testing.T) {
	p := open(t, map[string]config.Server{"all": {Command: []string{need.Program(t, "mcp-server-everything"), "stdio"}}})
	if offer := p.Offer(t.Context(), p.entries); len(offer.Tools) < 10 || len(offer.Warnings) > 0 {
		t.Fatalf("%d tools, and %q", len(offer.Tools), offer.Warnings)
	}
	p.expect(p.call("mcp__all__get-sum", `{"a": 2, "b": 40}`), "42")
	p.expect(p.call("mcp__all__get-sum", `{"a": "two"}`), "Error")
	p.expect(p.call("mcp__all__get-env", "{}"), "PATH", "!hunter2")
	p.expect(p.call("mcp__all__get-tiny-image", "{}"), "[An image")
	p.expect(p.call("mcp__all__get-resource-links", "{}"), "[A link")
	if got := p.call("mcp__all__get-structured-content", `{"location": "Chicago"}`); strings.Count(got, "temperature") != 1 {
		t.Errorf("got %s", got)
	}
}
