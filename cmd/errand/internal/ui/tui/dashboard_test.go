package tui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// delegating has a lead start explorers, which read a file and then wait for release.
func delegating(explorers int, release <-chan struct{}) scripted.Script {
	var spawns []scripted.Reply
	for i := range explorers {
		spawns = append(spawns, scripted.Call("spawn_agent", scripted.Args{"agent": "explore", "description": fmt.Sprintf("Survey 部分 %d.", i), "prompt": "Look\x1b[2J around"}))
	}
	read := scripted.Together(scripted.Reply{Thinking: "Start with a."}, scripted.Call("read_file", scripted.Args{"file_path": "a.txt"}))
	return func(ctx context.Context, request *scripted.Request) scripted.Reply {
		switch {
		case !strings.HasPrefix(request.Prompt(), "Look"):
			return scripted.Steps(scripted.Together(spawns...), scripted.Say("All done."))(ctx, request)
		case request.Step() == 0:
			return read
		case request.Step() > 1:
			return scripted.Say("I heard: " + request.Heard())
		}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return scripted.Call("read_file", scripted.Args{"file_path": "b.txt"})
	}
}

func TestSteeringAndStoppingTheSelectedRun(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := rig.New(t, delegating(2, release))
	term := attend(t, r, r.Task("", "Survey it"))
	term.see("lead Survey it", "explore Survey 部分 0.", "~ Start with a.", "→ read_file a.txt", "1 step", "explore Survey 部分 1.", "→ read_file a.txt")
	term.press(down + "sskip b" + enter)
	term.see("Sent to explore (Survey 部分 0.)")
	term.press(down + enter)
	term.see("explore Survey 部分 1.", `» Look\x1b[2J around`, "esc back")
	term.press(back + "x")
	term.see("Stop explore (Survey 部分 1.)?")
	term.press("y")
	term.see("CANCELLED", "it was stopped")
	close(release)
	runs := term.end().GetRuns()
	if !strings.Contains(runs[1].GetAnswer(), "skip b") || runs[2].GetOutcome() != pb.Outcome_OUTCOME_CANCELLED {
		t.Errorf("got %v", runs)
	}
}

func TestFiftyRunsFoldAndStayWithinReach(t *testing.T) {
	t.Parallel()
	r := rig.New(t, delegating(50, nil))
	term := attend(t, r, r.Task("", "Survey it"))
	term.see("50 running", "lead", "Survey 部分 0.", "33 more: 33 running")
	term.press("k")
	term.see("┏", "Survey 部分 49.", "┗", "more")
	term.program.Send(tea.WindowSizeMsg{Width: 120, Height: 70})
	term.see("Survey 部分 0.", "Survey 部分 49.")
	term.press("jxy")
	if outcome := term.end().GetOutcome(); outcome != pb.Outcome_OUTCOME_CANCELLED {
		t.Errorf("the task is %s", outcome)
	}
}

// busy returns the cards of a task whose first sub-agent is a long one and has a check running.
func busy(t *testing.T, subAgents int) *model {
	m := newWatcher(t.Context(), nil, "task_a")
	task := &pb.Report{Id: "task_a", Checks: []*pb.Check{{Id: "run_check", Run: "run_1", Name: "test", State: pb.CheckState_CHECK_STATE_RUNNING}}}
	for i := range subAgents + 1 {
		run := &pb.Run{Id: fmt.Sprint("run_", i), Agent: "build", Description: fmt.Sprintf("部分 %d.", i), Status: pb.Status_STATUS_RUNNING}
		if i == 1 {
			run.StartedAt, run.Waiting = timestamppb.New(m.now.Add(-time.Hour)), "waiting for a toolhost"
		}
		task.Runs = append(task.Runs, run)
	}
	m.absorb(m.turn, &pb.Update{Report: task, Streaming: []*pb.Delta{{Run: "run_0", Thinking: strings.Repeat("考える ", 99) + "so far"}}}, false)
	return m
}

func TestALongRunFoldsBesideItsCheck(t *testing.T) {
	m := busy(t, 2)
	frame := ansi.Strip(m.View().Content)
	for _, want := range []string{"so far", "waiting for a toolhost", "1h00m", "check test"} {
		if !strings.Contains(frame, want) || strings.Count(frame, "╭") != 1 {
			t.Errorf("want %q, and one card besides the selected one:\n%s", want, frame)
		}
	}
	m.pressOnDashboard("up")
	m.pressOnDashboard("x")
	if m.prompt.question != "Stop check test?" {
		t.Errorf("asked %q", m.prompt.question)
	}
}

func TestEverySizeShowsTheSelection(t *testing.T) {
	for _, subAgents := range []int{0, 1, 3, 12} {
		m := busy(t, subAgents)
		for height := 1; height < 32; height++ {
			m.Update(tea.WindowSizeMsg{Width: []int{1, 30, 80, 133}[height%4], Height: height})
			for range subAgents + 2 {
				m.turn.board.move(1)
				frame := m.View().Content
				checkFrame(t, frame, m.width, m.height)
				run, check := m.turn.board.selection()
				if m.width >= 80 && height >= 7 && check == nil && !strings.Contains(frame, run.GetDescription()) {
					t.Fatalf("%s is not on show:\n%s", run.GetId(), frame)
				}
			}
		}
	}
}

// runOnFiles calls Watch with keys already typed, and returns what it wrote too.
func runOnFiles(t *testing.T, r *rig.Rig, task, keys string) (*pb.Report, string, error) {
	t.Helper()
	in, keyboard, err := os.Pipe()
	r.Must(err)
	defer in.Close()
	defer keyboard.Close()
	_, err = keyboard.WriteString(keys)
	r.Must(err)
	out, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	r.Must(err)
	defer out.Close()
	last, runErr := Watch(r.Ctx, r.Client, task, in, out)
	written, err := os.ReadFile(out.Name())
	r.Must(err)
	return last, string(written), runErr
}

func TestWatch(t *testing.T) {
	t.Parallel()
	r := rig.New(t, delegating(1, nil))
	id := r.Submit(r.Task("", "Survey it"))
	_, written, err := runOnFiles(t, r, id, ctrlC)
	if !errors.Is(err, ErrLeft) || strings.Count(written, ansi.SetModeAltScreenSaveCursor) != strings.Count(written, ansi.ResetModeAltScreenSaveCursor) {
		t.Errorf("Ctrl-C gave %v and wrote %q", err, written)
	}
	r.Must(r.Client.Stop(r.Ctx, id))
	if last, _, err := runOnFiles(t, r, id, ""); err != nil || last.GetOutcome() != pb.Outcome_OUTCOME_CANCELLED {
		t.Errorf("a stopped task gave %v, %v", last, err)
	}
	if _, _, err := runOnFiles(t, r, "task_nosuch", ""); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("an unknown task gave %v", err)
	}
}
