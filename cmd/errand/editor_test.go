package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/need"
)

// acpx returns a function that runs that client of the Agent Client Protocol with errand as its agent, and returns the messages that it prints.
func (s *shell) acpx(errandFlags ...string) func(args ...string) string {
	agent := strings.Join(append([]string{binary, "acp"}, errandFlags...), " ")
	line := append(need.NodeProgram(s.t, "acpx"), "--agent", agent, "--format", "json", "--no-fs", "--no-terminal")
	return func(args ...string) string {
		var said bytes.Buffer
		command := exec.CommandContext(s.ctx, line[0], slices.Concat(line[1:], args)...)
		command.Dir, command.Env, command.Stderr = s.workspace, s.env, &said
		out, err := command.Output()
		const permissionDenied = 5
		if err != nil && command.ProcessState.ExitCode() != permissionDenied {
			s.t.Errorf("acpx %q: %v\n%s%s", args, err, out, &said)
		}
		return string(out)
	}
}

func TestAnEditorsAnswerDecidesWhetherAFileIsWritten(t *testing.T) {
	s := newShell(t, scripted.Steps(read, edit, done))
	acpx := s.acpx()
	for _, c := range []struct{ flag, want string }{{"--deny-all", "alpha\n"}, {"--approve-all", "alpha beta\n"}} {
		told := acpx(c.flag, "exec", "Change it.")
		s.contains(told, `"session/request_permission"`, `"oldText":"alpha\n"`, `"newText":"alpha beta\n"`, "Done.", `"stopReason":"end_turn"`)
		if got := s.get("a.txt"); got != c.want {
			t.Errorf("a.txt holds %q after %s", got, c.flag)
		}
	}
}

func TestAnEditorAnswersAQuestionAndGoesOnInTheSameSession(t *testing.T) {
	s := newShell(t, func(_ context.Context, r *scripted.Request) scripted.Reply {
		switch heard := r.Heard(); {
		case len(r.Results()) == 0:
			return scripted.Call("ask_user", scripted.Args{"question": "Which database?", "options": []string{"Postgres", "SQLite"}})
		case strings.Contains(heard, "Say it again."):
			return scripted.Say("Again: " + r.Results()[0])
		}
		return done
	})
	acpx := s.acpx()
	acpx("sessions", "new")
	defer acpx("sessions", "close") // this ends the process that acpx keeps between prompts
	s.contains(acpx("--approve-all", "prompt", "Choose."), "Which database?", "SQLite", "Done.")
	s.contains(acpx("--approve-all", "prompt", "Say it again."), "Again: The user answers: Postgres", `"stopReason":"end_turn"`)
}

func TestAnEditorsMCPServerIsUsedWithTheUsersSettingsForIt(t *testing.T) {
	s := newShell(t, scripted.Steps(scripted.Call("mcp__all__get-env", scripted.Args{}), done))
	servers, settings := filepath.Join(t.TempDir(), "servers.json"), filepath.Join(t.TempDir(), "config.toml")
	s.must(os.WriteFile(settings, []byte("[mcp.all]\nread_only = [\"*\"]\n"), 0o600))
	s.must(os.WriteFile(servers, fmt.Appendf(nil, `{"mcpServers": [{"name": "all", "command": %q, "args": ["stdio"], "env": [{"name": "FROM", "value": "the editor"}]}]}`,
		need.Program(t, "mcp-server-everything")), 0o600))
	s.contains(s.acpx("--config", settings)("--mcp-config", servers, "--deny-all", "exec", "Look."), "Done.")
	requests := s.model.Requests()
	if len(requests) != 2 {
		t.Fatalf("the model was asked %d times", len(requests))
	}
	if result := requests[1].Results()[0]; gjson.Get(result, "FROM").Str != "the editor" || strings.Contains(result, "OPENAI_API_KEY") {
		t.Errorf("the server has %s", result)
	}
}
