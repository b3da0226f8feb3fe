package term

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

const taskID = "task_aaaaaaaaaaaa"

var (
	pipe     = screen{}
	terminal = screen{columns: 80, profile: colorprofile.ANSI}
)

func printed(on screen, use func(*Printer)) (out, err string) {
	var stdout, stderr strings.Builder
	use(&Printer{Out: &stdout, Err: &stderr, outScreen: on, errScreen: on})
	return stdout.String(), stderr.String()
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from\n%s", part, got)
		}
	}
}

func finished(n int, agent string, outcome pb.Outcome) *pb.Run {
	return &pb.Run{
		Id: fmt.Sprintf("run_%012d", n), Task: taskID, Agent: agent, Status: pb.Status_STATUS_FINISHED, Outcome: outcome,
		Steps: 3, InputTokens: 2400, OutputTokens: 100, Description: "Survey 日本語 billing and everything that it touches",
	}
}

func mixedTask() *pb.Report {
	task := &pb.Report{
		Id: taskID, Status: pb.Status_STATUS_FINISHED, Outcome: pb.Outcome_OUTCOME_DELIVERED, Answer: "It is **done**.",
		InputTokens: 7200, OutputTokens: 300, CachedTokens: 1000, WastedTokens: 2500,
		Runs: []*pb.Run{
			finished(0, "lead", pb.Outcome_OUTCOME_DELIVERED), finished(1, "build", pb.Outcome_OUTCOME_EMPTY), finished(2, "build", pb.Outcome_OUTCOME_PARTIAL),
		},
		Proposals: []*pb.Proposal{{
			Id: "prop_bbbbbbbbbbbb", Hash: "b", Task: taskID, Path: "a.go", AddedLines: 2, RemovedLines: 1, Reason: "a required check failed",
			State:  pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL,
			Checks: []*pb.Check{{Id: "run_cccccccccccc", Name: "test", State: pb.CheckState_CHECK_STATE_FAILED, Output: "want 2, got 3"}},
		}},
	}
	task.Runs[2].StopReason, task.Runs[2].RedonePaths = pb.StopReason_STOP_REASON_STEP_LIMIT, []string{"a.go"}
	return task
}

func TestResultInAPipe(t *testing.T) {
	out, err := printed(pipe, func(p *Printer) { p.Result(mixedTask()) })
	if out != "It is **done**.\n" {
		t.Errorf("Out = %q", out)
	}
	want := `
RUN               AGENT  OUTCOME    STEPS  TOKENS  BRIEF
run_000000000000  lead   DELIVERED      3    2.5k  Survey 日本語 billing and everything that it touches
run_000000000001  build  EMPTY          3    2.5k  Survey 日本語 billing and everything that it touches
  └ it answered without doing the work
run_000000000002  build  PARTIAL        3    2.5k  Survey 日本語 billing and everything that it touches
  └ it reached its step limit

PROPOSAL           STATE              LINES  PATH
prop_bbbbbbbbbbbb  awaiting approval  +2 -1  a.go
  └ a required check failed
  └ check test FAILED

DELIVERED task_aaaaaaaaaaaa
Changes not run since the last edit
Beware  1 EMPTY, 1 PARTIAL among 3 runs
Tokens  7.2k in (13% cached), 300 out; cost unknown
Wasted  33% of the tokens went to runs that delivered nothing
Redone  the lead read again 1 file that a sub-agent had read: a.go

Review  errand diff task_aaaaaaaaaaaa
Force   errand approve --despite-checks task_aaaaaaaaaaaa
Discard errand reject task_aaaaaaaaaaaa
`
	if err != want {
		t.Errorf("Err =\n%s\nwant\n%s", err, want)
	}
}

func TestReportFitsATerminal(t *testing.T) {
	out, err := printed(terminal, func(p *Printer) { p.Report(mixedTask()) })
	wantAll(t, ansi.Strip(out), "It is done.", "run_000000000001", "Survey 日本語")
	for line := range strings.Lines(out) {
		if draw.Width(line) > terminal.columns {
			t.Errorf("too wide: %s", line)
		}
	}
	if err != "" {
		t.Errorf("Err = %q", err)
	}
}

func TestResultCountsWhatWentWellAndReportListsIt(t *testing.T) {
	task := mixedTask()
	for n := 3; n <= 50; n++ {
		task.Runs = append(task.Runs, finished(n, "explore", pb.Outcome_OUTCOME_DELIVERED))
	}
	task.Runs[40].Outcome = pb.Outcome_OUTCOME_EMPTY
	_, short := printed(pipe, func(p *Printer) { p.Result(task) })
	wantAll(t, short, "run_000000000040", "these 2: it answered without", "and 47 more DELIVERED", "2 EMPTY, 1 PARTIAL among 51 runs")
	whole, _ := printed(pipe, func(p *Printer) { p.Report(task) })
	if strings.Count(short, "run_") != 4 || strings.Count(whole, "run_") != 51 {
		t.Errorf("Result:\n%s\nReport:\n%s", short, whole)
	}
}

func TestNextCommandsAreOnesThatCanWork(t *testing.T) {
	task := mixedTask()
	task.Status, task.Outcome = pb.Status_STATUS_INTERRUPTED, pb.Outcome_OUTCOME_UNSPECIFIED
	task.Proposals[0].State = pb.ProposalState_PROPOSAL_STATE_CONFLICT
	out, _ := printed(pipe, func(p *Printer) { p.Report(task) })
	wantAll(t, out, "interrupted "+taskID, "errand resume "+taskID, "errand diff "+taskID)
	if strings.Contains(out, "errand approve") {
		t.Errorf("offers to approve a conflict:\n%s", out)
	}
}

func TestPatchesInAPipeAreExact(t *testing.T) {
	diff := "--- a/a.go\n+++ b/a.go\n@@ -1 +1 @@\n-a\r\n+\xff\x1b[2K\n"
	patch := &pb.Patch{Proposal: mixedTask().GetProposals()[0], Diff: []byte(diff)}
	list := &pb.PatchList{Patches: []*pb.Patch{patch, patch}}
	out, err := printed(pipe, func(p *Printer) { p.Patches(list) })
	if out != diff+diff || strings.Count(err, "check test FAILED\n│ want 2, got 3") != 1 {
		t.Errorf("Out = %q, Err = %q", out, err)
	}
	out, _ = printed(terminal, func(p *Printer) { p.Patches(list) })
	wantAll(t, ansi.Strip(out), "awaiting approval", "want 2, got 3", `-a\r`, `+\xff\x1b[2K`)
}

func TestProgress(t *testing.T) {
	_, err := printed(pipe, func(p *Printer) {
		_ = p.Progress(&pb.Update{Report: mixedTask(), Lines: []*pb.Line{
			{Kind: pb.LineKind_LINE_KIND_NOTICE, Text: "waiting for a coordinator"},
			{Run: "run_000000000001", Kind: pb.LineKind_LINE_KIND_THINKING, Text: "hmm"},
			{Run: "run_000000000001", Kind: pb.LineKind_LINE_KIND_CALL_FAILED, Text: "grep: bad\npattern"},
		}})
	})
	if want := "[" + taskID + "] waiting for a coordinator\n[run_000000000001 build] failed: grep: bad pattern\n"; err != want {
		t.Errorf("got %q, want %q", err, want)
	}
}

func TestRuns(t *testing.T) {
	out, _ := printed(terminal, func(p *Printer) {
		p.Runs(&pb.RunList{
			Runs: []*pb.Run{
				{Id: "run_000000000001", Task: taskID, Agent: "lead", Status: pb.Status_STATUS_INTERRUPTED},
				{Id: "run_000000000002", Task: taskID, Agent: "build", Status: pb.Status_STATUS_QUEUED, Waiting: "waiting for a worker"},
			},
			Checks: []*pb.Check{{Id: "run_cccccccccccc", Task: taskID, Name: "test", State: pb.CheckState_CHECK_STATE_RUNNING}},
		}, "")
	})
	wantAll(t, ansi.Strip(out), "interrupted", "errand resume "+taskID, "waiting for a worker", "run_cccccccccccc", "check test")
}

func TestNoColourKeepsEmphasis(t *testing.T) {
	out, _ := printed(screen{columns: 80, profile: colorprofile.ASCII}, func(p *Printer) { p.Report(mixedTask()) })
	if regexp.MustCompile(`[\[;]3[0-7][;m]`).MatchString(out) || !strings.Contains(out, "\x1b[1;7mEMPTY") {
		t.Errorf("got %q", out)
	}
}

func TestTextIsShownAndNeverObeyed(t *testing.T) {
	const bad = "a\x1b]0;title\a\u202e\rb"
	check := &pb.Check{Name: bad, Output: bad, Run: bad, State: pb.CheckState_CHECK_STATE_FAILED}
	run := &pb.Run{Id: bad, Task: bad, Agent: bad, Description: bad, Error: bad, Waiting: bad, RedonePaths: []string{bad}}
	proposals := []*pb.Proposal{{Id: bad, Task: bad, Path: bad, Reason: bad, Successor: bad, Checks: []*pb.Check{check}}}
	task := &pb.Report{Id: bad, Answer: bad, Error: bad, Runs: []*pb.Run{run}, Proposals: proposals}
	warnings := []string{bad}
	for name, use := range map[string]func(*Printer){
		"Result":    func(p *Printer) { p.Result(task) },
		"Progress":  func(p *Printer) { _ = p.Progress(&pb.Update{Report: task, Lines: []*pb.Line{{Run: bad, Text: bad}}}) },
		"Runs":      func(p *Printer) { p.Runs(&pb.RunList{Runs: task.GetRuns(), Checks: []*pb.Check{check}}, "") },
		"Proposals": func(p *Printer) { p.Proposals(&pb.ProposalList{Proposals: proposals}, "") },
		"Changed":   func(p *Printer) { p.Changed(&pb.ProposalList{Proposals: proposals}) },
		"Patches":   func(p *Printer) { p.Patches(&pb.PatchList{Patches: []*pb.Patch{{Proposal: proposals[0]}}}) },
		"Agents": func(p *Printer) {
			p.Agents(&pb.Catalog{
				Agents:  []*pb.Agent{{Name: bad, Description: bad, Path: bad, Tools: warnings, Model: bad, Warnings: warnings}},
				Skipped: []*pb.SkippedFile{{Path: bad, Reason: bad}}, Warnings: warnings,
			})
		},
		"Stats": func(p *Printer) {
			p.Stats(&pb.Stats{Rows: []*pb.StatsRow{{Agent: bad, Model: bad, Version: bad}}, Warnings: warnings})
		},
		"Diagnosis": func(p *Printer) { p.Diagnosis(&pb.Diagnosis{Findings: []*pb.Finding{{Part: bad, Detail: bad}}}) },
		"Pruned":    func(p *Printer) { p.Pruned(&pb.Pruned{Kept: warnings}) },
		"Error":     func(p *Printer) { p.Error(errors.New(bad)) },
		"Note":      func(p *Printer) { p.Note(bad) },
	} {
		for _, on := range []screen{pipe, terminal} {
			out, err := printed(on, use)
			shown := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(out+err, "")
			obeyed := strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf) })
			if obeyed || !strings.Contains(shown, `a\x1b]0;title\x07\u{202e}\rb`) {
				t.Errorf("%s on %v printed %q", name, on, shown)
			}
		}
	}
}

func TestNoteKeepsItsLayoutAndWrapsBetweenWords(t *testing.T) {
	_, err := printed(screen{columns: 20}, func(p *Printer) { p.Note("Its drafts are kept. To carry on:\n  errand resume") })
	if want := "Its drafts are kept.\nTo carry on:\n  errand resume\n"; err != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
