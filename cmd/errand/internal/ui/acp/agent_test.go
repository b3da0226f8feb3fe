package acp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// editor returns a function that makes a request, answers each permission request with a choice, and returns all that it was sent.
func editor(t *testing.T, r *rig.Rig) func(method, params, choice string) (result gjson.Result, told string) {
	fromEditor, send := io.Pipe()
	receive, toEditor := io.Pipe()
	t.Cleanup(func() { send.Close(); receive.Close() })
	go Serve(r.Ctx, func(string, map[string]config.Server) (*client.Client, *pb.Task, error) {
		return r.Client, r.Task("", ""), nil
	}, fromEditor, toEditor)
	lines := bufio.NewScanner(receive)
	return func(method, params, choice string) (gjson.Result, string) {
		var told strings.Builder
		fmt.Fprintf(send, `{"jsonrpc": "2.0", "id": "own", "method": %q, "params": %s}`+"\n", method, params)
		for lines.Scan() && gjson.Get(lines.Text(), "id").Str != "own" {
			told.WriteString(lines.Text())
			if message := gjson.Parse(lines.Text()); message.Get("method").Str == "session/request_permission" {
				fmt.Fprintf(send, `{"jsonrpc": "2.0", "id": %s, "result": {"outcome": {"outcome": "selected", "optionId": %q}}}`+"\n", message.Get("id").Raw, choice)
			}
		}
		if !gjson.Get(lines.Text(), "result").Exists() {
			t.Fatalf("%s: %s", method, lines.Text())
		}
		return gjson.Get(lines.Text(), "result"), told.String()
	}
}

func TestASessionAsksBeforeItWritesAndCanBeLoaded(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *scripted.Request) scripted.Reply {
		if len(q.Calls("edit_file")) < strings.Count(q.Heard(), "Shout") {
			return scripted.Call("edit_file", scripted.Args{"file_path": "a.txt", "old_string": "alpha", "new_string": "ALPHA"})
		}
		return scripted.Say("Shouted.")
	})
	ask, place := editor(t, r), fmt.Sprintf(`"cwd": %q, "mcpServers": []`, r.Workspace)
	created, _ := ask("session/new", "{"+place+"}", "")
	session := `"sessionId": ` + created.Get("sessionId").Raw
	prompt := "{" + session + `, "prompt": [{"type": "text", "text": "Shout."}]}`
	if _, told := ask("session/prompt", prompt, "reject"); r.Get("a.txt") != "alpha\n" || !strings.Contains(told, `"oldText":"alpha\n"`) {
		t.Fatalf("a.txt holds %q after %s", r.Get("a.txt"), told)
	}

	ask = editor(t, r)
	if _, told := ask("session/load", "{"+session+", "+place+"}", ""); !strings.Contains(told, "Shouted.") {
		t.Errorf("it replayed %s", told)
	}
	if _, told := ask("session/prompt", prompt, "approve"); r.Get("a.txt") != "ALPHA\n" || len(r.Model.Requests()[2].Calls("edit_file")) != 1 {
		t.Errorf("a.txt holds %q after %s", r.Get("a.txt"), told)
	}
}
