package acp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// editor is the other end of a connection.
type editor struct {
	send  io.Writer
	lines *bufio.Scanner
	// place and session are parts of a request's parameters.
	place, session string
}

func connect(t *testing.T, r *rig.Rig, template *pb.Task) *editor {
	fromEditor, send := io.Pipe()
	receive, toEditor := io.Pipe()
	t.Cleanup(func() { send.Close(); receive.Close() })
	go Serve(r.Ctx, func(string, map[string]config.Server) (*client.Client, *pb.Task, error) {
		return r.Client, template, nil
	}, fromEditor, toEditor)
	e := &editor{send: send, lines: bufio.NewScanner(receive), place: fmt.Sprintf(`"cwd": %q, "mcpServers": []`, r.Workspace)}
	created, _ := e.ask("session/new", "{"+e.place+"}", "")
	e.session = `"sessionId": ` + created.Get("result.sessionId").Raw
	return e
}

// ask makes a request, answers each permission request with a choice or else as cancelled, and returns the reply and all that came before it.
func (e *editor) ask(method, params, choice string) (reply gjson.Result, told string) {
	outcome := fmt.Sprintf(`{"outcome": "selected", "optionId": %q}`, choice)
	if choice == "" {
		outcome = `{"outcome": "cancelled"}`
	}
	fmt.Fprintf(e.send, `{"jsonrpc": "2.0", "id": "own", "method": %q, "params": %s}`+"\n", method, params)
	var earlier strings.Builder
	for e.lines.Scan() && gjson.Get(e.lines.Text(), "id").Str != "own" {
		earlier.WriteString(e.lines.Text())
		if message := gjson.Parse(e.lines.Text()); message.Get("method").Str == "session/request_permission" {
			fmt.Fprintf(e.send, `{"jsonrpc": "2.0", "id": %s, "result": {"outcome": %s}}`+"\n", message.Get("id").Raw, outcome)
		}
	}
	return gjson.Parse(e.lines.Text()), earlier.String()
}

func (e *editor) prompt(blocks, choice string) (reply gjson.Result, told string) {
	return e.ask("session/prompt", "{"+e.session+`, "prompt": [`+blocks+"]}", choice)
}

const shout = `{"type": "text", "text": "Shout."}`

var edit = scripted.Call("edit_file", scripted.Args{"file_path": "a.txt", "old_string": "alpha", "new_string": "ALPHA"})

func TestASessionAsksBeforeItWritesAndCanBeLoaded(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *scripted.Request) scripted.Reply {
		if len(q.Calls("edit_file")) < strings.Count(q.Heard(), "Shout") {
			return edit
		}
		return scripted.Say("Shouted.")
	})
	first := connect(t, r, r.Task("", ""))
	if _, told := first.prompt(shout, "reject"); r.Get("a.txt") != "alpha\n" || !strings.Contains(told, `"oldText":"alpha\n"`) {
		t.Fatalf("a.txt holds %q after %s", r.Get("a.txt"), told)
	}

	e := connect(t, r, r.Task("", ""))
	e.session = first.session
	if _, told := e.ask("session/load", "{"+e.session+", "+e.place+"}", ""); !strings.Contains(told, "Shouted.") {
		t.Errorf("it replayed %s", told)
	}
	if _, told := e.prompt(shout, "approve"); r.Get("a.txt") != "ALPHA\n" || len(r.Model.Requests()[2].Calls("edit_file")) != 1 {
		t.Errorf("a.txt holds %q after %s", r.Get("a.txt"), told)
	}
}

func TestACancelledTurnSaysSoAndTheNextGoesOn(t *testing.T) {
	toCancel := make(chan *editor, 1)
	r := rig.New(t, func(ctx context.Context, _ *scripted.Request) scripted.Reply {
		select {
		case e := <-toCancel:
			fmt.Fprintf(e.send, `{"jsonrpc": "2.0", "method": "session/cancel", "params": {%s}}`+"\n", e.session)
			<-ctx.Done()
		default:
		}
		return scripted.Say("Heard.")
	})
	e := connect(t, r, r.Task("", ""))
	toCancel <- e
	for _, want := range []string{"cancelled", "end_turn"} {
		if reply, told := e.prompt(shout, ""); reply.Get("result.stopReason").Str != want {
			t.Errorf("got %s after %s, want %s", reply, told, want)
		}
	}
}

func TestTheReplySaysWhyATurnEnded(t *testing.T) {
	for name, c := range map[string]struct {
		script scripted.Script
		limits *pb.Limits
		want   string
	}{
		"steps":              {scripted.Steps(edit), &pb.Limits{Steps: 1}, `"stopReason":"max_turn_requests"`},
		"tokens":             {scripted.Steps(edit), &pb.Limits{Tokens: 1}, `"stopReason":"max_tokens"`},
		"failure":            {scripted.Steps(scripted.Refuse(http.StatusUnauthorized, "invalid_api_key", "Wrong key")), nil, `"error":{"code":-32603,"message":"`},
		"cancelled review":   {scripted.Steps(edit, scripted.Say("Shouted.")), nil, `"stopReason":"cancelled"`},
		"cancelled question": {scripted.Steps(scripted.Call("ask_user", scripted.Args{"question": "How loud?"}), scripted.Say("Shouted.")), nil, `"stopReason":"cancelled"`},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, c.script)
			template, choice := r.Task("", ""), ""
			if c.limits != nil { // a task's limit on steps does not bind a lead
				template, choice = r.Task("build", ""), "reject"
				template.Limits = c.limits
			}
			if reply, told := connect(t, r, template).prompt(shout, choice); !strings.Contains(reply.Raw, c.want) || r.Get("a.txt") != "alpha\n" {
				t.Errorf("got %s after %s", reply, told)
			}
		})
	}
}

func TestLinksAndEmbeddedFilesReachTheModelByTheirPaths(t *testing.T) {
	r := rig.New(t, scripted.Steps(scripted.Say("Heard.")))
	reply, _ := connect(t, r, r.Task("", "")).prompt(strings.NewReplacer("HERE", "file://"+r.Workspace, "\n", "").Replace(`{"type": "text", "text": "Compare"},
		{"type": "resource_link", "name": "x", "uri": "HERE/my%20caf%C3%A9.txt#L2:3"}, {"type": "resource_link", "name": "y", "uri": "https://example.com/a%20b"},
		{"type": "resource", "resource": {"uri": "HERE/.env#L1:2", "text": "LEVEL=loud\nPASSWORD=correct-horse-battery"}},
		{"type": "resource", "resource": {"uri": "HERE/b.zip", "blob": "UEs="}}`), "")
	if len(r.Model.Requests()) == 0 {
		t.Fatal(reply)
	}
	heard := r.Model.Requests()[0].Heard()
	for _, want := range []string{"Compare my café.txt#L2:3 ", " https://example.com/a%20b ", " .env#L1:2 ", "LEVEL=", " b.zip"} {
		if !strings.Contains(heard, want) {
			t.Errorf("want %q in %s", want, heard)
		}
	}
	if strings.Contains(heard, "correct-horse") {
		t.Errorf("a password is in %s", heard)
	}
}
