package tasks

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func verdict(task *pb.Report) string {
	return strings.NewReplacer("OUTCOME_", "", " SHORTFALL_UNSPECIFIED", "", "SHORTFALL_", "").Replace(fmt.Sprint(task.GetOutcome(), " ", task.GetShortfall()))
}

func followUp(r *rig.Rig, earlier *pb.Report, prompt string, allow ...string) *pb.Report {
	task := r.Task("", prompt, allow...)
	task.Continues = earlier.GetId()
	return r.Run(task)
}

// replying plays its replies in order, across the turns of a conversation.
func replying(replies ...reply) scripted.Script {
	var next atomic.Int32
	return func(context.Context, *request) reply { return replies[min(int(next.Add(1)), len(replies))-1] }
}

func TestALeadsWordsDoNotRaiseItsOutcome(t *testing.T) {
	mendsItself := func(_ context.Context, q *request) reply {
		switch {
		case q.Step() == 0:
			return spawn("build", "idle")
		case strings.Contains(q.Heard(), " ended ") && len(q.Calls("edit_file")) == 0:
			return edit("b.txt", "beta", "B")
		}
		return say("Fixed.")
	}
	r := rig.New(t, cast{
		"reads first": acceptingLead(read("a.txt"), spawn("build", "idle")),
		"no key":      acceptingLead(read("a.txt"), spawn("build", "refused")),
		"all fail":    steps(read("absent.txt"), read("gone.txt"), say("Fixed.")),
		"half":        acceptingLead(spawn("build", "part"), spawn("build", "idle")),
		"mends":       mendsItself,
		"only talks":  steps(say("Hello.")),
		"idle":        steps(read("a.txt"), say("All fixed.")),
		"refused":     steps(scripted.Refuse(http.StatusUnauthorized, "", "Wrong key.")),
		"part":        steps(edit("a.txt", "alpha", "A"), say("Done.")),
	}.play)
	for prompt, want := range map[string]string{
		"reads first": "EMPTY NO_CHANGE", "no key": "EMPTY NO_CHANGE", "all fail": "EMPTY NO_EVIDENCE",
		"half": "PARTIAL PART_UNDONE", "mends": "DELIVERED", "only talks": "DELIVERED",
	} {
		equal(t, prompt, verdict(r.Run(r.Task("", prompt))), want)
	}
}

func TestARetryOwesWhatTheEarlierTaskDid(t *testing.T) {
	r := rig.New(t, cast{"lead": acceptingLead(read("a.txt"), spawn("build", "idle")), "idle": steps(say("All fixed."))}.play)
	first := r.Run(r.Task("", "lead"))
	equal(t, "the retry", verdict(followUp(r, first, "Try again.")), "EMPTY NO_CHANGE")
	equal(t, "a question", verdict(followUp(r, first, "Why was that?")), "DELIVERED")
}

func TestAQuestionAfterADeliveredBuildNeedsOnlyAnAnswer(t *testing.T) {
	r := rig.New(t, replying(edit("a.txt", "alpha", "A"), say("Done."), read("a.txt"), say("It says A.")))
	answered := followUp(r, r.Run(r.Task("build", "change", "**")), "What does it say now?")
	equal(t, "the question", verdict(answered)+": "+answered.GetAnswer(), "DELIVERED: It says A.")
}

func TestOnlyTheSameResultIsALoop(t *testing.T) {
	var r *rig.Rig
	r = rig.New(t, func(_ context.Context, q *request) reply {
		if q.Prompt() == "poll" {
			r.Put("a.txt", fmt.Sprintln("progress", q.Step()))
		}
		if q.Step() < 10 {
			return read("a.txt")
		}
		return say("It is done.")
	})
	equal(t, "polling", ending(r.Run(r.Task("explore", "poll")).GetRuns()[0]), "DELIVERED ANSWERED")
	equal(t, "repeating", r.Run(r.Task("explore", "repeat")).GetRuns()[0].GetSteps(), 6)
}

func TestAReportSaysWhatRanAfterTheLastEdit(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, cast{
		"tested":   steps(edit("a.txt", "alpha", "A"), shell("exit 3"), say("Done.")),
		"untested": steps(shell("true"), edit("a.txt", "alpha", "A"), say("Tests pass.")),
	}.play)
	ran := r.Run(r.Task("build", "tested")).GetRanAfterLastEdit()
	equal(t, "after the edit", fmt.Sprint(ran.GetCommand(), ": ", ran.GetExitCode()), "exit 3: 3")
	equal(t, "before the edit", r.Run(r.Task("build", "untested")).GetRanAfterLastEdit(), nil)
}

func TestAPassIsNotReusedOnceOtherFilesHaveChanged(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), withCheck(t, config.Check{Command: []string{"grep", "beta", "b.txt"}, Required: true}))
	task := r.Run(r.Task("build", "change"))
	equal(t, "the task", verdict(task), "DELIVERED")

	r.Put("b.txt", "broken\n")
	for range 2 {
		_, err := r.Client.Approve(r.Ctx, task.GetId())
		refused(t, err, "required check test failed", "--despite-checks")
	}
	equal(t, "after the refusals", r.Get("a.txt"), "alpha\n")
	_, err := r.Client.ApproveDespiteChecks(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "once it is forced", r.Get("a.txt"), "A\n")
}

func TestAFailedRequiredCheckMakesATaskPartial(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), withCheck(t, config.Check{Command: []string{"false"}, Required: true}))
	for _, agent := range []string{"build", ""} {
		equal(t, "the outcome", verdict(r.Run(r.Task(agent, "change", "**"))), "PARTIAL CHECK")
	}
	equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
}
