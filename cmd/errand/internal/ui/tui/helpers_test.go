package tui

import (
	"context"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

const (
	down   = "\x1b[B"
	enter  = "\r"
	ctrlC  = "\x03"
	back   = "q"
	canSay = "y approve" // shown once the keys that decide are live
)

// terminal runs the cards as a program, types bytes at it and keeps the latest frame.
type terminal struct {
	*model
	t        *testing.T
	task     string
	program  *tea.Program
	keyboard io.Writer
	done     chan struct{}

	mu     sync.Mutex
	frame  string
	redraw chan struct{}
}

// attend submits a task as a person at a terminal would, and shows it.
func attend(t *testing.T, r *rig.Rig, task *pb.Task) *terminal {
	t.Helper()
	task.Attended = true
	id := r.Submit(task)
	ctx, cancel := context.WithCancel(r.Ctx)
	in, keyboard := io.Pipe()
	term := &terminal{model: newWatcher(ctx, r.Client, id), t: t, task: id, keyboard: keyboard, done: make(chan struct{}), redraw: make(chan struct{}, 1)}
	term.program = tea.NewProgram(term, tea.WithInput(in), tea.WithOutput(io.Discard), tea.WithContext(ctx),
		tea.WithoutSignalHandler(), tea.WithWindowSize(draw.AssumedWidth, draw.AssumedHeight))
	go func() {
		defer close(term.done)
		defer in.Close()
		_, _ = term.program.Run() // what matters is in the model
	}()
	t.Cleanup(func() {
		cancel()
		<-term.done
	})
	return term
}

func (term *terminal) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	_, cmd := term.model.Update(msg)
	return term, cmd
}

func (term *terminal) View() tea.View {
	view := term.model.View()
	checkFrame(term.t, view.Content, term.width, term.height)
	term.mu.Lock()
	defer term.mu.Unlock()
	term.frame = ansi.Strip(view.Content)
	select {
	case term.redraw <- struct{}{}:
	default:
	}
	return view
}

var styles = regexp.MustCompile("\x1b\\[[0-9;]*m")

// checkFrame holds every frame to its screen, and to no escapes but styles.
func checkFrame(t *testing.T, frame string, width, height int) {
	t.Helper()
	lines := strings.Split(frame, "\n")
	if len(lines) != height || strings.ContainsAny(styles.ReplaceAllString(frame, ""), "\x1b\a\r\t\u202e") {
		t.Errorf("a bad frame for %dx%d:\n%q", width, height, lines)
	}
	for _, line := range lines {
		if draw.Width(line) > width {
			t.Errorf("wider than %d: %q", width, line)
		}
	}
}

// see waits for a frame that has all the parts, in order.
func (term *terminal) see(parts ...string) {
	term.t.Helper()
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	wanted := regexp.MustCompile("(?s)" + strings.Join(parts, ".*"))
	for ended := false; ; {
		term.mu.Lock()
		frame := term.frame
		term.mu.Unlock()
		switch {
		case wanted.MatchString(frame):
			return
		case ended:
			term.t.Fatalf("never saw %s; the last frame:\n%s", wanted, frame)
		}
		select {
		case <-term.redraw:
		case <-term.done:
			ended = true
		}
	}
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	if _, err := io.WriteString(term.keyboard, keys); err != nil {
		term.t.Fatalf("type %q: %v", keys, err)
	}
}

// end waits for the cards to close by themselves, and returns the last report.
func (term *terminal) end() *pb.Report {
	term.t.Helper()
	<-term.done
	if !term.turn.over || term.dashboard.err != nil {
		term.t.Fatalf("the task did not end (%v); the last frame:\n%s", term.dashboard.err, term.frame)
	}
	return term.latest()
}

func write(path, content string) scripted.Reply {
	return scripted.Call("write_file", scripted.Args{"file_path": path, "content": content})
}

func edit(path, from, to string) scripted.Reply {
	return scripted.Call("edit_file", scripted.Args{"file_path": path, "old_string": from, "new_string": to})
}

// changing makes its edits in one step, and then answers.
func changing(edits ...scripted.Reply) scripted.Script {
	return scripted.Steps(scripted.Together(edits...), scripted.Say("Done."))
}

func wantFile(t *testing.T, r *rig.Rig, name, want string) {
	t.Helper()
	if got := r.Get(name); got != want {
		t.Errorf("%s = %q, want %q", name, got, want)
	}
}
