package tasks

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// atEveryWrite runs a task once for each of its writes to the log, which is fatal both with and without being stored, and
// resumes it. No step on record may be asked for again. Prepare returns the task, and the check of how it ends.
func atEveryWrite(t *testing.T, script scripted.Script, prepare func(*testing.T, *rig.Rig) (*pb.Task, func(*pb.Report))) {
	for _, lands := range []bool{true, false} {
		for fatal, outlived := 1, false; !outlived && !t.Failed(); fatal++ {
			t.Run(fmt.Sprintf("write %d, stored %t", fatal, lands), func(t *testing.T) {
				r := shortLease(rig.Idle(t, script, t.TempDir()))
				task, check := prepare(t, r)
				writes := 0
				first := launch(r, lands, func(frame []byte) bool {
					writes++
					outlived = bytes.Contains(frame[:bytes.IndexByte(frame, '\n')], []byte(".index "))
					return writes == fatal || outlived
				})
				id, _ := first.Submit(r.Ctx, task) // it may die before the ack
				first.bury()
				recorded := map[string]int{}
				for _, run := range show(r, id).GetRuns() {
					recorded[run.GetDescription()] = int(run.GetSteps())
				}

				r.Key = "second"
				check(resume(r, id))
				for _, q := range r.Model.Requests() {
					prompt, _, _ := strings.Cut(q.Prompt(), "\n")
					if step := strings.Count(string(q.Body), `"role":"assistant"`); q.Key == "second" && step < recorded[prompt] {
						t.Errorf("%s was asked again for step %d, with %d on record", prompt, step+1, recorded[prompt])
					}
				}
			})
		}
	}
}

func TestATaskInterruptedAtAnyJournalWriteEndsTheSame(t *testing.T) {
	t.Parallel()
	// Each edit still matches after it is made, so one that was made twice would show.
	scripts := cast{
		"lead":  acceptingLead(spawn("build", "left"), spawn("build", "right"), edit("c.txt", "gamma", "gamma lead")),
		"left":  steps(read("a.txt"), edit("a.txt", "alpha", "alpha left"), write("new.txt", "new\n"), say("Done.")),
		"right": steps(edit("b.txt", "beta", "beta right"), say("Done.")),
	}
	atEveryWrite(t, scripts.play, func(t *testing.T, r *rig.Rig) (*pb.Task, func(*pb.Report)) {
		r.Put("c.txt", "gamma\n")
		return r.Task("", "lead", "**"), func(task *pb.Report) {
			equal(t, "files", r.Get("a.txt")+r.Get("b.txt")+r.Get("c.txt")+r.Get("new.txt"), "alpha left\nbeta right\ngamma lead\nnew\n")
			equal(t, "proposals", states(task), "a.txt applied, b.txt applied, c.txt applied, new.txt applied")
			equal(t, "runs", len(task.GetRuns()), 3)
			equal(t, "results heard", strings.Count(lastAsked(r, "lead").Heard(), "Sub-agent run_"), 2)
		}
	})
}

func TestABranchInterruptedAtAnyJournalWriteGetsOneCommit(t *testing.T) {
	t.Parallel()
	atEveryWrite(t, steps(edit("a.txt", "alpha", "alpha more"), say("Done.")), func(t *testing.T, r *rig.Rig) (*pb.Task, func(*pb.Report)) {
		r.Commit(r.Workspace)
		return onBranch(r, "build", "change"), func(task *pb.Report) {
			equal(t, "the ending", task.GetError()+states(task), "a.txt applied")
			equal(t, "commits", r.Git(r.Workspace, "rev-list", "main..fix"), task.GetCommit())
			equal(t, "the file", r.Git(r.Workspace, "show", "fix:a.txt"), "alpha more")
		}
	})
}

func TestARepositoryInterruptedAtAnyJournalWriteEndsTheSame(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	for name, c := range map[string]struct {
		use    string
		agent  scripted.Script
		ending string
	}{
		"the script is enough": {"v2", nil, "delivered, committed true: dep.txt applied"},
		"the agent goes on in the script's file": {
			"v1", steps(together(edit("use.txt", "v1", "v2"), edit("dep.txt", "v2", "v2.1")), say("Mended.")),
			"delivered, committed true: dep.txt applied, dep.txt superseded, use.txt applied",
		},
		"the check fails":    {"v1", nil, "failed, committed false: dep.txt rejected. The check failed, and it also failed before the change: use.txt:v1 [Failed: exit status 1.]"},
		"the agent gives up": {"v1", steps(call("give_up", args{"reason": "No."})), "partial, committed false: dep.txt rejected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryWrite(t, c.agent, func(t *testing.T, r *rig.Rig) (*pb.Task, func(*pb.Report)) {
				anyRepository(r)
				task := upgrade("Finish it.").GetTask()
				if c.agent == nil {
					task.Prompt = ""
				}
				task.Checkout.Branch, task.Checkout.Repository = "errand/bump", r.Remote("one", "dep.txt", "v1\n", "use.txt", c.use+"\n")
				return task, func(task *pb.Report) {
					outcome := strings.ToLower(strings.TrimPrefix(task.GetOutcome().String(), "OUTCOME_"))
					equal(t, "the ending", strings.TrimSuffix(fmt.Sprintf("%s, committed %t: %s. %s", outcome, task.GetCommit() != "", states(task), task.GetError()), ". "), c.ending)
				}
			})
		})
	}
}

func dyingAt(r *rig.Rig, subject string, lands bool) *process {
	return launch(r, lands, func(frame []byte) bool { return bytes.Contains(frame[:bytes.IndexByte(frame, '\n')], []byte(subject)) })
}

func TestACommittedRepositoryIsDeliveredWhateverComesBeforeItsTaskIsClosed(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := shortLease(rig.Idle(t, nil, t.TempDir()))
	anyRepository(r)
	task := upgrade("").GetTask()
	task.Checkout.Branch, task.Checkout.Repository = "errand/bump", r.Remote("one", "dep.txt", "v1\n")
	first := dyingAt(r, ".index ", false)
	id, err := first.Submit(r.Ctx, task)
	r.Must(err)
	first.bury()
	r.Must(os.RemoveAll(task.GetCheckout().GetRepository()))
	r.Must(r.Bus.Post(r.Ctx, bus.Inbox(id, ids.Lead(id)), &pb.Event{Kind: &pb.Event_Stop{Stop: &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED}}}))
	ended := resume(r, id)
	equal(t, "the ending", fmt.Sprint(ended.GetOutcome(), " ", ended.GetError(), states(ended)), "OUTCOME_DELIVERED dep.txt applied")
}

func TestARoundTakesUpWhatAnEarlierOneCutShortAndDidNotRecord(t *testing.T) {
	t.Parallel()
	r := shortLease(rig.Idle(t, steps(read("dep.txt"), edit("dep.txt", "v1", "v2"), say("Done.")), t.TempDir()))
	anyRepository(r)
	r.Config.Models = map[string]config.Model{scripted.Model: {ID: scripted.Model, InputPrice: new(100.0), OutputPrice: new(0.0)}}
	request := &pb.CampaignRequest{
		Name: "bump", Repositories: []string{r.Remote("one", "dep.txt", "v1\n")},
		Task: &pb.Task{Agent: "build", Prompt: "Upgrade.", Limits: &pb.Limits{CostUsd: 0.3}},
	}
	first := dyingAt(r, ".index ", true)
	r.Must(first.RunCampaign(r.Ctx, request))
	first.bury()
	r.Must(r.Bus.Follow(r.Ctx, bus.AllClosings, 0, func(event *pb.Event) error {
		equal(t, "why it ended", event.GetTaskClosed().GetRuns()[0].GetStopReason(), pb.StopReason_STOP_REASON_COST_LIMIT)
		return bus.ErrEnough
	}))
	r.WaitCampaign("bump") // until it shows as interrupted
	request.Task.Limits.CostUsd = 100
	r.Must(immortal(r).RunCampaign(r.Ctx, request))
	equal(t, "with more", repoStates(r.WaitCampaign("bump").GetRepos()), "changed")
}
