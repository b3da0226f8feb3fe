package tui

import (
	"context"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestApprovingWritesTheBytesThatWereSpeltOut(t *testing.T) {
	t.Parallel()
	const sly = "safe\x1b[2K\r\u202eevil"
	r := rig.New(t, changing(edit("a.txt", "alpha", sly)))
	term := attend(t, r, r.Task("build", "Change a.txt"))
	term.see("Approve a.txt?", "-alpha", `+safe\x1b[2K\r\u{202e}evil`, canSay)
	wantFile(t, r, "a.txt", "alpha\n")
	term.press("y")
	if state := term.end().GetProposals()[0].GetState(); state != pb.ProposalState_PROPOSAL_STATE_APPLIED {
		t.Errorf("the proposal is %s", state)
	}
	wantFile(t, r, "a.txt", sly+"\n")
}

func TestTheLeadHearsWhyItWasRejected(t *testing.T) {
	t.Parallel()
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if strings.Contains(request.Heard(), "stay lower-case, 小文字") {
			return scripted.Say("Understood.")
		}
		return changing(edit("a.txt", "alpha", "ALPHA"))(ctx, request)
	})
	term := attend(t, r, r.Task("", "Change a.txt"))
	term.see("+ALPHA", canSay)
	term.press("rstay lower-case, 小文字")
	term.see("The lead hears it.", "小文字")
	term.press(enter)
	if answer := term.end().GetAnswer(); answer != "Understood." {
		t.Errorf("the lead answered %q", answer)
	}
	wantFile(t, r, "a.txt", "alpha\n")
}

func TestNothingIsWrittenUntilEachFileIsReadAndHasAVerdict(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("line\n", 40) + strings.Repeat("wide ", 30) + "END\n"
	r := rig.New(t, changing(write("c.txt", long), write("go.sum", "x\n"), edit("a.txt", "alpha", "ALPHA"), edit("b.txt", "beta", "BETA")))
	term := attend(t, r, r.Task("build", "Change four files"))
	term.see("2 new, 2 changed", "a.txt", "b.txt", "new     c.txt +41", "go.sum", "generated", "approve all 4 files")
	term.press(enter)
	term.see("1 of 4", "1   -alpha", "1 +ALPHA", canSay)
	term.press("y")
	term.see("2 of 4", canSay)
	term.press("l")
	term.see("3 of 4", "more below", canSay)
	term.press("y")
	term.see("Read to the end first")
	term.press("G")
	term.see("↪", "END")
	wantFile(t, r, "a.txt", "alpha\n")
	term.press("Y")
	if proposal := term.end().GetProposals()[1]; !taskstate.AwaitsApproval(proposal) {
		t.Errorf("got %s", report.DescribeProposal(proposal))
	}
	wantFile(t, r, "a.txt", "ALPHA\n")
	wantFile(t, r, "b.txt", "beta\n")
	wantFile(t, r, "c.txt", long)
	wantFile(t, r, "go.sum", "x\n")
}

func TestAConflictShowsBothSidesEvenAsTheTaskEnds(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{"m": "mine\n", "a": "ALPHA\n"} {
		r := rig.New(t, changing(edit("a.txt", "alpha", "ALPHA")))
		term := attend(t, r, r.Task("build", "Change a.txt"))
		term.see(canSay)
		r.Put("a.txt", "mine\n")
		term.press("y")
		term.see("conflict", "<<<<<<< yours", "mine", "ALPHA", "m take mine")
		term.press(keys)
		if keys == "a" {
			term.see("-mine", "+ALPHA", canSay)
			term.press("y")
		}
		term.end()
		wantFile(t, r, "a.txt", want)
	}
}

func TestAQuestionIsAnsweredOnTheDashboard(t *testing.T) {
	t.Parallel()
	r := rig.New(t, scripted.Steps(scripted.Call("ask_user", scripted.Args{"question": "Which database?", "options": []string{"Postgres", "SQLite"}}), scripted.Say("Chosen.")))
	term := attend(t, r, r.Task("", "Choose"))
	term.see("Which database?", "Postgres", "SQLite", "enter answer")
	term.press(down + enter)
	term.end()
	if got := r.Model.Requests()[1].Results()[0]; !strings.Contains(got, "SQLite") {
		t.Errorf("the model heard %q", got)
	}
}

func TestAlwaysAllowingAPath(t *testing.T) {
	t.Parallel()
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		from, to, _ := strings.Cut(request.Prompt(), " to ")
		return changing(edit("a.txt", from, to))(ctx, request)
	})
	term := attend(t, r, r.Task("build", "alpha to beta"))
	term.see(canSay)
	term.press("A")
	term.end()
	r.Run(r.Task("build", "beta to gamma"))
	wantFile(t, r, "a.txt", "gamma\n")
}

func TestAMergeIsExplainedAndReviewedAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t, changing(edit("c.txt", "one", "ONE")))
	r.Put("c.txt", "one\ntwo\nthree\n")
	term := attend(t, r, r.Task("build", "Change c.txt"))
	term.see("+ONE", canSay)
	r.Put("c.txt", "one\ntwo\nmine\n")
	term.press("y")
	term.see("+ONE", " mine", " ! ", canSay)
	wantFile(t, r, "c.txt", "one\ntwo\nmine\n")
	term.press("y")
	term.end()
	wantFile(t, r, "c.txt", "ONE\ntwo\nmine\n")
}

func TestADecisionMadeElsewhereTakesTheDiffDown(t *testing.T) {
	t.Parallel()
	r := rig.New(t, changing(edit("a.txt", "alpha", "ALPHA"), edit("b.txt", "beta", "BETA")))
	term := attend(t, r, r.Task("build", "Change two files"))

	term.see("Approve 2 files?")
	term.press(enter)
	term.see("Approve a.txt?", "+ALPHA")
	waiting, err := r.Client.Proposals(r.Ctx, rig.Name)
	r.Must(err)
	_, err = r.Client.Reject(r.Ctx, "no", waiting.GetProposals()[0].GetId())
	r.Must(err)
	term.see("Approve b.txt?", "+BETA", "Meanwhile", "rejected")
}

// The clock is the test's own, so that the keys come at exact times.
func TestTypingDoesNotApproveADiffThatAppears(t *testing.T) {
	t.Parallel()
	r := rig.New(t, changing(edit("a.txt", "alpha", "ALPHA")))
	done := r.Run(r.Task("build", "Change a.txt"))
	m, now := newWatcher(r.Ctx, r.Client, done.GetId()), time.Now()
	m.clock = func() time.Time { return now }
	m.absorb(m.turn, &pb.Update{Report: done}, false)
	m.openScreen(done.GetProposals())
	m.Update(m.loadFile()())
	press := func(after time.Duration, key rune) {
		now = now.Add(after)
		m.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
	}
	for _, key := range "yes, Andy may try" {
		press(armAfter/3, key)
	}
	press(armAfter, 'w')
	press(armAfter/3, 'y')
	if m.busy != "" || m.prompt != nil {
		t.Fatal("a stray key decided")
	}
	press(armAfter, 'y')
	if m.busy == "" {
		t.Error("a deliberate key did not")
	}
}

func TestAFailedCheckIsShownBesideTheDiff(t *testing.T) {
	t.Parallel()
	r := rig.New(t, changing(edit("a.txt", "alpha", "ALPHA")), func(r *rig.Rig) {
		// It fails with or without a sandbox to run it in.
		r.Config.Checks = map[string]config.Check{"test": {Command: []string{"false"}, Required: true}}
	})
	term := attend(t, r, r.Task("build", "Change a.txt", "*.txt"))
	term.see("check test FAILED", "+ALPHA", "check test FAILED", "F approve despite")
	wantFile(t, r, "a.txt", "alpha\n")
}
