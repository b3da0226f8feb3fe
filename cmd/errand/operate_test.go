package main

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/scripted"
)

// role starts a role on the local broker, and returns a way to ask its metrics address, once it serves.
func (s *shell) role(args ...string) func(path string) (int, string) {
	command := s.command(append(args, "--metrics-addr", "127.0.0.1:0")...)
	log, err := command.StderrPipe()
	s.must(err)
	s.must(command.Start())
	s.t.Cleanup(func() { _ = command.Process.Signal(syscall.SIGTERM); _ = command.Wait() })
	var address string
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), `"role"`); {
		address = cmp.Or(gjson.Get(lines.Text(), "metrics").Str, address)
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return func(path string) (int, string) {
		response, err := http.Get("http://" + address + path)
		s.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		s.must(err)
		return response.StatusCode, string(body)
	}
}

func TestEachRoleServesItsHealthAndItsOwnMetrics(t *testing.T) {
	s := newShell(t, scripted.Steps(read, done))
	coordinator, worker, toolhost := s.role("coordinator"), s.role("worker"), s.role("toolhost", "--dir", s.workspace)
	id, _ := s.errand(exitOK, "run", "--detach", "--agent", "explore", "Look.")
	s.errand(exitOK, "watch", strings.TrimSpace(id))
	_, said := s.errand(exitOK, "run", "--detach", "--pool", "gpu", "--agent", "explore", "Look.")
	s.contains(said, "No worker is in the pool gpu", "exist: default")

	// With neither an address nor a key, a worker makes no model call.
	s.env = slices.DeleteFunc(s.env, func(variable string) bool { return strings.HasPrefix(variable, "OPENAI_") })
	keyless := s.role("worker", "--pool", "keyless")
	var status string
	for !strings.Contains(status, "Nobody takes the 1 job in pool gpu") && !t.Failed() { // it is queued a moment after its task
		out, said := s.errand(exitOK, "status")
		status = out + said
	}
	s.contains(status, "pool keyless", "unready", "anyone may approve")
	for want, roles := range map[int][]func(string) (int, string){http.StatusOK: {coordinator, worker, toolhost}, http.StatusServiceUnavailable: {keyless}} {
		for _, ask := range roles {
			alive, _ := ask("/healthz")
			if ready, _ := ask("/readyz"); ready != want || alive != http.StatusOK {
				t.Errorf("/healthz is %d and /readyz %d, want %d", alive, ready, want)
			}
		}
	}
	_, counted := coordinator("/metrics")
	s.contains(counted, `errand_runs_total{agent="explore",outcome="delivered"} 1`, `errand_queue_jobs{queue="run-gpu",state="waiting"} 1`, `errand_queue_stalled_seconds{queue="run-gpu"}`)
	_, counted = worker("/metrics")
	s.contains(counted, `errand_slots{role="worker"} 64`, `errand_tokens_total{kind="input"}`, "errand_takeovers_total 0")
	_, counted = toolhost("/metrics")
	s.contains(counted, "process_cpu_seconds_total")
}
