package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

// binary is a copy of this test program that, under the name errand, is the command.
var binary string

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "errand" {
		main()
	}
	dir, err := os.MkdirTemp("", "errand-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "errand")
		err = exec.Command("cp", os.Args[0], binary).Run()
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// shell is a user with a workspace, a state folder and a scripted model.
type shell struct {
	t                *testing.T
	ctx              context.Context
	workspace, state string
	env              []string
	model            *scripted.Server
}

func newShell(t *testing.T, script scripted.Script) *shell {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // turns a hang into a failure
	// The state folder's path is too long for a socket.
	s := &shell{t: t, ctx: ctx, workspace: t.TempDir(), state: filepath.Join(t.TempDir(), strings.Repeat("s", 110)), model: scripted.New(script)}
	server := httptest.NewServer(s.model)
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir(), "GORACE=atexit_sleep_ms=0", "ERRAND_STATE_DIR=" + s.state,
		"ERRAND_MODEL=scripted", "ERRAND_CONTEXT_WINDOW=100000", "OPENAI_BASE_URL=" + server.URL + "/v1", "OPENAI_API_KEY=sk-test-0123456789",
	}
	t.Cleanup(func() {
		cancel()
		s.stopBroker()
		server.CloseClientConnections()
		server.Close()
	})
	s.put("a.txt", "alpha\n")
	return s
}

// stopBroker ends the detached broker, and waits until it has let go of its lock.
func (s *shell) stopBroker() {
	written, _ := os.ReadFile(filepath.Join(s.state, "broker.pid"))
	pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
	if err != nil {
		return
	}
	s.must(syscall.Kill(pid, syscall.SIGTERM))
	lock, err := os.Open(filepath.Join(s.state, "broker.lock"))
	s.must(err)
	defer lock.Close()
	s.must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
}

func (s *shell) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shell) put(name, content string) {
	path := filepath.Join(s.workspace, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.must(os.WriteFile(path, []byte(content), 0o644))
}

func (s *shell) get(name string) string {
	content, err := os.ReadFile(filepath.Join(s.workspace, name))
	s.must(err)
	return string(content)
}

func (s *shell) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, binary, args...)
	command.Dir, command.Env = s.workspace, s.env
	return command
}

// errand runs the command, checks its exit code, and returns its standard output and error.
func (s *shell) errand(want exitCode, args ...string) (string, string) {
	s.t.Helper()
	var out, said bytes.Buffer
	command := s.command(args...)
	command.Stdout, command.Stderr = &out, &said
	_ = command.Run() // the exit code tells
	if got := command.ProcessState.ExitCode(); got != int(want) {
		s.t.Errorf("errand %q: exit %d, want %d\n%s%s", args, got, want, &out, &said)
	}
	return out.String(), said.String()
}

func decode[Message proto.Message](s *shell, line string, into Message) Message {
	s.t.Helper()
	s.must(protojson.Unmarshal([]byte(line), into))
	return into
}

func (s *shell) contains(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

var (
	read = scripted.Call("read_file", scripted.Args{"file_path": "a.txt"})
	edit = scripted.Call("edit_file", scripted.Args{"file_path": "a.txt", "old_string": "alpha", "new_string": "alpha beta"})
	done = scripted.Say("Done.")
)

func TestAProposalOutlivesItsCommandAndItsBroker(t *testing.T) {
	s := newShell(t, scripted.Steps(read, edit, done))
	out, _ := s.errand(exitAwaiting, "run", "--json", "--agent", "build", "Change it.")
	s.contains(out, `"compactions":0`, `"redone_paths":[]`)
	task := decode(s, out, new(pb.Report))
	s.stopBroker()
	id := task.GetProposals()[0].GetId()
	listed, _ := s.errand(exitOK, "proposals")
	completed, _ := s.errand(exitOK, "__complete", "approve", "")
	s.contains(listed, id)
	s.contains(completed, id)
	for want, words := range map[string][]string{task.GetId(): {"undo"}, "explore": {"run", "--agent"}, "task_closed": {"events", "--kind"}} {
		completed, _ = s.errand(exitOK, slices.Concat([]string{"__complete"}, words, []string{""})...)
		s.contains(completed, want)
	}
	_, said := s.errand(exitOK, "proposals", "--workspace", t.TempDir())
	s.contains(said, "No proposal is waiting in the workspace")

	diff, _ := s.errand(exitOK, "diff", id[:9])
	check := exec.Command("git", "apply", "--check")
	check.Dir, check.Stdin = s.workspace, strings.NewReader(diff)
	s.must(check.Run())
	s.errand(exitOK, "approve", id)
	s.contains(s.get("a.txt"), "alpha beta\n")
	s.errand(exitFailed, "approve", id)
	s.errand(exitOK, "undo", task.GetId())
	s.contains(s.get("a.txt"), "alpha\n")
}

func TestWrongUsageStartsNothingAndSaysWhatToDo(t *testing.T) {
	s := newShell(t, scripted.Steps(done))
	s.put("bad.jsonl", "{\"prompt\": \"fine\"}\r\n\r\n{\"promt\": \"typo\"}\r\n")
	s.put("agent.jsonl", "{\"prompt\": \"fine\"}\n{\"prompt\": \"x\", \"agent\": \"nobody\"}\n")
	s.put("latin.jsonl", "{\"prompt\": \"caf\xe9\"}")
	s.put("escape.jsonl", `{"prompt": "find \d+"}`)
	s.put("bad.toml", "\nalow = []\n")
	for want, args := range map[string][]string{
		"in quotes":           {"run", "two", "words"},
		"prompt is empty":     {"run", " "},
		"llama.cpp":           {"run", "--model=", "x"},
		"explore":             {"run", "--agent", "explorer", "x"},
		"cannot be negative":  {"run", "--max-steps", "-1", "x"},
		"must be a glob":      {"run", "--allow", "[", "x"},
		"not a folder":        {"run", "--workspace", "a.txt", "x"},
		"errand serve":        {"run", "--detach", "x"},
		"task_nothing":        {"run", "--continue", "task_nothing", "x"},
		"bad.jsonl, line 3":   {"batch", "bad.jsonl"},
		"agent.jsonl, line 2": {"batch", "agent.jsonl"},
		"bad.toml":            {"run", "--config", "bad.toml", "x"},
		"task_closed":         {"events", "--kind", "closed"},
		"unknown command":     {"rnu"},
		"as UTF-8":            {"batch", "latin.jsonl"},
		"escape code":         {"batch", "escape.jsonl"},
		"errand diff ID":      {"diff"},
		"mean --model?":       {"run", "--modl", "m", "x"},
		"digits alone":        {"run", "--max-tokens", "20,000", "x"},
		"12h or 30d":          {"prune", "--older-than", "1w"},
	} {
		_, said := s.errand(exitUsage, args...)
		s.contains(said, want)
	}
	if asked := len(s.model.Requests()); asked > 0 {
		t.Errorf("the model was asked %d times", asked)
	}
}

func TestABatchReportsInTheFilesOrderWithTheLowestExitCode(t *testing.T) {
	second := make(chan struct{})
	arrived := sync.OnceFunc(func() { close(second) })
	s := newShell(t, func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Prompt() == "third" { // it starts only once the second has ended
			arrived()
		} else if r.Prompt() == "first" {
			<-second
			return scripted.Steps(edit, done)(ctx, r)
		}
		return scripted.Steps(read, done)(ctx, r)
	})
	s.put("jobs.jsonl", "\ufeff{\"prompt\": \"first\", \"agent\": \"build\"}\r\n\r\n{\"Prompt\": \"second\", \"agent\": \"Build\"}\r\n{\"prompt\": \"third\"}")
	out, _ := s.errand(exitUndelivered, "batch", "jobs.jsonl", "--concurrency", "2", "--json")
	var got []string
	for line := range strings.Lines(out) {
		task := decode(s, line, new(pb.Report))
		got = append(got, task.GetPrompt()+" "+task.GetOutcome().String())
	}
	s.contains(strings.Join(got, ", "), "first OUTCOME_DELIVERED, second OUTCOME_EMPTY, third OUTCOME_DELIVERED")
}

// interrupt starts a build whose second model call never returns, and presses Ctrl-C there.
func interrupt(t *testing.T) (s *shell, task string) {
	reached, once := make(chan struct{}), new(sync.Once)
	s = newShell(t, func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Step() == 1 {
			once.Do(func() { close(reached); <-ctx.Done() })
		}
		return scripted.Steps(edit, done)(ctx, r)
	})
	var said bytes.Buffer
	command := s.command("run", "--agent", "build", "--allow", "*.txt", "Change it.")
	command.Stderr = &said
	s.must(command.Start())
	<-reached
	s.must(command.Process.Signal(os.Interrupt))
	_ = command.Wait()
	if command.ProcessState.ExitCode() != int(exitUndelivered) {
		t.Fatalf("%v: %s", command.ProcessState, &said)
	}
	return s, regexp.MustCompile(`errand resume (task_\w+)`).FindStringSubmatch(said.String())[1]
}

func TestCtrlCInterruptsAndResumeCarriesOnWithTheSameSettings(t *testing.T) {
	s, task := interrupt(t)
	listed, _ := s.errand(exitOK, "ps")
	s.contains(listed, task, "interrupted")
	s.env = append(s.env, "ERRAND_MODEL=another")
	s.errand(exitOK, "resume", task)
	requests := s.model.Requests()
	s.contains(fmt.Sprint(s.get("a.txt"), len(requests), " ", requests[2].Model), "alpha beta\n3 scripted")
}

func TestStoppingAnInterruptedTaskKeepsItsDraft(t *testing.T) {
	s, task := interrupt(t)
	out, _ := s.errand(exitOK, "stop", task, "--json")
	s.contains(out, "OUTCOME_CANCELLED", "PROPOSAL_STATE_AWAITING_APPROVAL")
	listed, _ := s.errand(exitOK, "ps", "--json")
	s.contains(listed, `"runs":[]`)
}

func TestSimultaneousCommandsShareOneBrokerThatHasNoKey(t *testing.T) {
	s := newShell(t, scripted.Steps(read, done))
	var commands sync.WaitGroup
	for range 8 {
		commands.Go(func() { s.errand(exitOK, "run", "--agent", "explore", "Look.") })
	}
	commands.Wait()
	stats, _ := s.errand(exitOK, "stats", "--json")
	s.contains(stats, `"delivered":8`)
	events, _ := s.errand(exitOK, "events")
	pid, err := os.ReadFile(filepath.Join(s.state, "broker.pid"))
	s.must(err)
	environment, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/environ") // only Linux tells
	if strings.Contains(events+string(environment), "sk-test") {
		t.Error("the key reached the log or the broker")
	}
}

func TestServeTakesDetachedTasksAndLeavesCleanly(t *testing.T) {
	s := newShell(t, scripted.Steps(read, done))
	serve := s.command("serve", "--listen", "127.0.0.1:0")
	logs, err := serve.StderrPipe()
	s.must(err)
	s.must(serve.Start())
	first, err := bufio.NewReader(logs).ReadString('\n')
	s.must(err)
	s.contains(first, `"message":"ready"`)

	var seen []string
	for range 2 {
		out, _ := s.errand(exitOK, "run", "--detach", "--agent", "explore", "Look.")
		task := strings.TrimSpace(out)
		answer, _ := s.errand(exitOK, "watch", task)
		s.contains(answer, "Done.")
		closed, _ := s.errand(exitOK, "events", "--durable", "audit", "--kind", "task_closed")
		seen = append(seen, strconv.Itoa(strings.Count(closed, "\n")))
		s.contains(closed, task)
	}
	s.contains(strings.Join(seen, " "), "1 1")
	s.must(serve.Process.Signal(syscall.SIGTERM))
	_, _ = io.Copy(io.Discard, logs)
	s.must(serve.Wait())
}

func TestAWorkspacesAllowListCountsOnlyAsTrusted(t *testing.T) {
	s := newShell(t, scripted.Steps(edit, done))
	s.put(".errand/config.toml", "allow = ['*.txt']\n")
	_, said := s.errand(exitAwaiting, "run", "--agent", "build", "Change it.")
	s.contains(said, "errand trust")
	shown, _ := s.errand(exitOK, "trust")
	s.contains(shown, "*.txt")
	s.errand(exitOK, "run", "--agent", "build", "Change it.")
	s.put(".errand/config.toml", "allow = ['**']\n")
	s.errand(exitAwaiting, "run", "--agent", "build", "Change it.")
	s.contains(s.get("a.txt"), "alpha beta\n")
}

func TestDoctorPassesAWorkingModelAndNamesWhereAnotherStops(t *testing.T) {
	s := newShell(t, func(_ context.Context, r *scripted.Request) scripted.Reply {
		second := regexp.MustCompile(`note-\w+\.txt`).FindString(r.Heard())
		switch {
		case r.Step() == 0:
			return read
		case r.Model == "lazy" || r.Step() > 2:
			return done
		case r.Step() == 1:
			return scripted.Call("read_file", scripted.Args{"file_path": second})
		}
		return scripted.Call("edit_file", scripted.Args{"file_path": second, "old_string": "draft", "new_string": "final"})
	})
	out, _ := s.errand(exitOK, "doctor")
	s.contains(out, "read two files in turn")
	out, _ = s.errand(exitFailed, "doctor", "--model", "lazy", "--json")
	s.contains(out, "did not go on to the second")
	left, _ := s.errand(exitOK, "ps", "--all", "--json")
	s.contains(left, `"runs":[]`)
}

func TestTheDemoNeedsNoKeyAndLeavesNothingBehind(t *testing.T) {
	s := newShell(t, scripted.Steps(done))
	temporary := t.TempDir()
	s.env = append(s.env, "TMPDIR="+temporary)
	out, said := s.errand(exitOK, "demo")
	s.contains(said, "only the model is scripted", "applied")
	s.contains(out, "+++ b/billing/invoice.py", "round(net", "+++ b/notify/mail.py")
	left, err := os.ReadDir(temporary)
	if _, stored := os.Stat(s.state); err != nil || len(left) > 0 || stored == nil || len(s.model.Requests()) > 0 {
		t.Errorf("it left %v, a state folder (%v), and %d requests to the user's own model", left, stored, len(s.model.Requests()))
	}
}
