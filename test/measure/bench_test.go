package measure

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// bench is the built binary with a workspace, a store and a model of its own.
type bench struct {
	*testing.B
	binary, workspace, state string
	env                      []string
	broker                   *exec.Cmd
	// first, if set, is the name and arguments of each run's first call. NUMBER in it stands for a new one each time.
	first string
}

func build(b *testing.B) string {
	binary := filepath.Join(b.TempDir(), "errand")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/errand").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return binary
}

// newBench has a model that reads one small file a step, after a pause, and answers at the last step.
// It is not internal/scripted, which keeps and checks every request and would cost more than errand.
func newBench(b *testing.B, binary string, steps int, pause time.Duration) *bench {
	e, number := &bench{B: b, binary: binary, workspace: b.TempDir(), state: b.TempDir()}, new(atomic.Int64)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.Sleep(pause)
		delta := `{"content":"Done."},"finish_reason":"stop"`
		if step := bytes.Count(body, []byte(`"tool_call_id"`)); step < steps-1 {
			call := fmt.Sprintf(`"name":"read_file","arguments":"{\"file_path\":\"0/%d\"}"`, step%100)
			if step == 0 && e.first != "" {
				call = strings.ReplaceAll(e.first, "NUMBER", fmt.Sprint(number.Add(1)))
			}
			delta = fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"c%d","function":{%s}}]},"finish_reason":"tool_calls"`, step, call)
		}
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s}],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":9}}\n\ndata: [DONE]\n\n", delta, len(body)/4)
	}))
	b.Cleanup(model.Close)
	e.env = []string{
		"PATH=" + os.Getenv("PATH"), "ERRAND_STATE_DIR=" + e.state, "OPENAI_BASE_URL=" + model.URL + "/v1",
		"ERRAND_MODEL=measure", "ERRAND_CONTEXT_WINDOW=100000000", "ERRAND_MAX_TOKENS=0",
	}
	e.fill(100)
	e.startBroker()
	b.Cleanup(func() { e.stopBroker() })
	return e
}

func (e *bench) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// fill gives the workspace that many one-line files, a hundred to a folder.
func (e *bench) fill(files int) {
	for n := range files {
		dir := filepath.Join(e.workspace, strconv.Itoa(n/100))
		e.must(os.MkdirAll(dir, 0o755))
		e.must(os.WriteFile(filepath.Join(dir, strconv.Itoa(n%100)), fmt.Appendf(nil, "file %d\n", n), 0o644))
	}
}

func (e *bench) command(args ...string) *exec.Cmd {
	command := exec.Command(e.binary, args...)
	command.Dir, command.Env = e.workspace, e.env
	return command
}

// errand runs a command, and returns its output and its CPU time.
func (e *bench) errand(args ...string) (string, time.Duration) {
	e.Helper()
	command := e.command(args...)
	out, err := command.Output()
	if err != nil {
		e.Fatalf("errand %q: %v: %s", args, err, out)
	}
	return string(out), cpuTime(command)
}

func cpuTime(ended *exec.Cmd) time.Duration {
	return ended.ProcessState.UserTime() + ended.ProcessState.SystemTime()
}

// startBroker runs the broker as a child, so that its CPU time can be read, and returns once it listens.
func (e *bench) startBroker() {
	e.broker = e.command("broker")
	e.must(e.broker.Start())
	for socket := filepath.Join(e.state, "run", "broker.sock"); ; time.Sleep(time.Millisecond) {
		if conn, err := net.Dial("unix", socket); err == nil {
			conn.Close()
			return
		}
	}
}

func (e *bench) stopBroker() time.Duration {
	if e.broker.ProcessState == nil {
		e.must(e.broker.Process.Signal(syscall.SIGTERM))
		e.must(e.broker.Wait())
	}
	return cpuTime(e.broker)
}

// serve starts a role and returns once it is ready.
func (e *bench) serve(args ...string) {
	role := e.command(args...)
	logs, err := role.StderrPipe()
	e.must(err)
	e.must(role.Start())
	e.Cleanup(func() { _ = role.Process.Kill(); _ = role.Wait() })
	_, err = bufio.NewReader(logs).ReadString('\n')
	e.must(err)
	go func() { _, _ = io.Copy(io.Discard, logs) }()
}

func (e *bench) batch(agent string, tasks, atOnce int) (string, time.Duration) {
	file := filepath.Join(e.TempDir(), "tasks.jsonl")
	e.must(os.WriteFile(file, []byte(strings.Repeat(`{"agent": "`+agent+`", "prompt": "Look."}`+"\n", tasks)), 0o644))
	return e.errand("batch", file, "--json", "--concurrency", strconv.Itoa(atOnce))
}

// brokerPeak returns the most memory that the running broker has had, in MB.
func (e *bench) brokerPeak() (peak float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", e.broker.Process.Pid))
	e.must(err)
	_, high, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(high, &peak)
	e.must(err)
	return peak / 1024
}
