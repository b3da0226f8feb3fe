package main

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// terminal is the command on a real pseudo-terminal of 80 by 24, with an emulator on its other side.
type terminal struct {
	*shell
	process *exec.Cmd
	pty     *os.File
	// drawn is signalled after any output, and closed at its end.
	drawn chan struct{}

	mu     sync.Mutex
	screen *vt.Emulator
	raw    strings.Builder
}

func (s *shell) terminal(args ...string) *terminal {
	s.t.Helper()
	t := &terminal{shell: s, process: s.command(args...), screen: vt.NewEmulator(80, 24), drawn: make(chan struct{}, 1)}
	t.process.Env = append(t.process.Env, "TERM=xterm-256color", "LANG=C.UTF-8")
	var err error
	t.pty, err = pty.StartWithSize(t.process, &pty.Winsize{Cols: 80, Rows: 24})
	s.must(err)
	s.t.Cleanup(t.kill)
	go func() { _, _ = io.Copy(t.pty, t.screen) }() // its answers to queries
	go func() {
		defer close(t.drawn)
		_, _ = io.Copy(t, t.pty) // it ends with the process
	}()
	return t
}

func (t *terminal) Write(output []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.raw.Write(output)
	select {
	case t.drawn <- struct{}{}:
	default:
	}
	return t.screen.Write(output)
}

func (t *terminal) kill() {
	_ = t.process.Process.Kill() // it may have ended
	_ = t.process.Wait()
	_ = t.pty.Close()
}

// text returns the scrollback and the screen.
func (t *terminal) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all strings.Builder
	for _, line := range t.screen.Scrollback().Lines() {
		all.WriteString(line.String() + "\n")
	}
	return all.String() + t.screen.String()
}

// see waits until the terminal has all the parts, in order.
func (t *terminal) see(parts ...string) {
	t.t.Helper()
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	wanted := regexp.MustCompile("(?s)" + strings.Join(parts, ".*"))
	for open := true; !wanted.MatchString(t.text()); _, open = <-t.drawn {
		if !open {
			t.t.Fatalf("never saw %s in:\n%s", wanted, t.text())
		}
	}
}

func (t *terminal) press(keys string) {
	t.t.Helper()
	_, err := t.pty.WriteString(keys)
	t.must(err)
}

func (t *terminal) resize(columns, rows int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.screen.Resize(columns, rows)
	t.must(pty.Setsize(t.pty, &pty.Winsize{Cols: uint16(columns), Rows: uint16(rows)}))
}
