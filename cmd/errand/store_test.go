package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (s *shell) firstBlock() string {
	const stream = "ERRAND_LOG"
	return filepath.Join(s.state, "jetstream", "$G", "streams", stream, "msgs", "1.blk")
}

// connect reaches the shell's broker, as a command would.
func (s *shell) connect() *bus.Bus {
	options, err := broker.Attach(s.state, binary, "broker", "--state-dir", s.state)
	s.must(err)
	b, err := bus.Connect(s.ctx, bus.Options{NATS: options, Embedded: true})
	s.must(err)
	s.t.Cleanup(b.Close)
	return b
}

// serveUntil runs 'errand serve' until it has logged a word.
func (s *shell) serveUntil(word string, flags ...string) {
	serve := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	logs, err := serve.StderrPipe()
	s.must(err)
	s.must(serve.Start())
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if strings.Contains(lines.Text(), word) {
			s.must(serve.Process.Signal(syscall.SIGTERM))
		}
	}
	s.must(serve.Wait())
}

func TestDamageIsReportedAndARepairAppliesNothingAgain(t *testing.T) {
	s, interrupted := interrupt(t)
	out, _ := s.errand(exitAwaiting, "run", "--json", "--agent", "build", "Propose it.")
	waiting := decode(s, out, new(pb.Report))
	s.stopBroker()
	damaged, err := os.ReadFile(s.firstBlock())
	s.must(err)
	damaged[bytes.Index(damaged, []byte("Change it."))] ^= 1
	s.must(os.WriteFile(s.firstBlock(), damaged, 0o600))

	for _, command := range [][]string{{"ps"}, {"resume", interrupted}, {"approve", waiting.GetId()}} {
		_, said := s.errand(exitFailed, command...)
		s.contains(said, "the store is damaged", "1.blk", "errand repair")
	}
	_, said := s.errand(exitOK, "repair")
	s.contains(said, interrupted)
	folder := regexp.MustCompile(`are in (\S+)`).FindStringSubmatch(said)[1]
	kept, err := os.ReadFile(strings.Replace(s.firstBlock(), s.state, folder, 1))
	if err != nil || !bytes.Equal(kept, damaged) {
		t.Errorf("the damaged file was not kept as it was: %v", err)
	}
	_, said = s.errand(exitOK, "repair")
	s.contains(said, "sound")

	asked := len(s.model.Requests())
	out, _ = s.errand(exitFailed, "resume", interrupted, "--json")
	s.contains(out, "the store was damaged")
	if got := s.get("a.txt"); got != "alpha\n" || len(s.model.Requests()) != asked {
		t.Errorf("the task was carried on: the file has %q", got)
	}
	s.errand(exitOK, "approve", waiting.GetId())
	s.contains(s.get("a.txt"), "alpha beta\n")
}

func TestTheStoreRemembersItsRetentionForEveryProcess(t *testing.T) {
	s := newShell(t, scripted.Steps(read, done))
	s.serveUntil(`"ready"`, "--retention", "0")
	s.stopBroker()
	s.serveUntil(`"ready"`)
	out, _ := s.errand(exitOK, "run", "--json", "--agent", "explore", "Look.")
	b := s.connect()
	if retention, err := b.Retention(s.ctx); retention != 0 || err != nil {
		t.Fatalf("the retention is %s (%v), want for ever", retention, err)
	}

	s.must(b.SetRetention(s.ctx, time.Nanosecond))
	s.serveUntil(`"pruned"`)
	s.errand(exitFailed, "show", decode(s, out, new(pb.Report)).GetId())
}

func TestAWorkspaceWhosePathIsNotUTF8IsNamed(t *testing.T) {
	s := newShell(t, scripted.Steps(done))
	folder := filepath.Join(s.workspace, "caf\xe9")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Skipf("skipped: this file system takes no such name: %v", err)
	}
	_, said := s.errand(exitUsage, "run", "--workspace", folder, "Look.")
	s.contains(said, `caf\xe9`, "rename the folder")
}

func TestOneCommandCarriesOnAKilledBatch(t *testing.T) {
	reached, once := make(chan struct{}), new(sync.Once)
	s := newShell(t, func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Prompt() == "cut" && r.Step() == 1 {
			once.Do(func() { close(reached); <-ctx.Done() })
		}
		return scripted.Steps(read, done)(ctx, r)
	})
	var file strings.Builder
	for _, prompt := range []string{"pruned", "ended", "cut", "unstarted"} {
		fmt.Fprintf(&file, `{"prompt": %q, "agent": "explore"}`+"\n", prompt)
	}
	s.put("jobs.jsonl", file.String())
	_, said := s.errand(exitUsage, "batch", "--resume", "jobs.jsonl")
	s.contains(said, "no batch of jobs.jsonl was cut short")
	batch := s.command("batch", "jobs.jsonl", "--concurrency", "1")
	s.must(batch.Start())
	<-reached
	_, said = s.errand(exitFailed, "batch", "--resume", "jobs.jsonl")
	s.contains(said, "still running")
	s.must(batch.Process.Kill())
	_ = batch.Wait() // it was killed
	closed, _ := s.errand(exitOK, "events", "--kind", "task_closed")
	first, _, _ := strings.Cut(closed, "\n")
	s.must(s.connect().Erase(s.ctx, decode(s, first, new(pb.Event)).GetTask()))

	s.put("saved again.jsonl", "\ufeff"+strings.ReplaceAll(file.String(), "\n", "\r\n\r\n"))
	out, _ := s.errand(exitUndelivered, "batch", "--resume", "saved again.jsonl", "--json")
	asked := map[string]int{}
	for _, request := range s.model.Requests() {
		asked[request.Prompt()]++
	}
	var got []string
	for line := range strings.Lines(out) {
		task := decode(s, line, new(pb.Report))
		got = append(got, fmt.Sprintf("%s %q %d", task.GetPrompt(), task.GetAnswer(), asked[task.GetPrompt()]))
	}
	s.contains(strings.Join(got, ", "), `pruned "" 2, ended "Done." 2, cut "Done." 3, unstarted "Done." 2`)
	s.errand(exitUsage, "batch", "--resume", "jobs.jsonl")
}
