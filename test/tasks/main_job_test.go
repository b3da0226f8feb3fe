package tasks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestReadReadAnswerRunsBothReads(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), read("b.txt"), say("Both read.")))
	task := r.Run(r.Task("explore", "look"))
	contains(t, "the last request", strings.Join(lastAsked(r, "look").Results(), "|"), "alpha", "beta")
	equal(t, "answer", task.GetAnswer(), "Both read.")
	equal(t, "steps", task.GetRuns()[0].GetSteps(), 3)
	equal(t, "ending", ending(task.GetRuns()[0]), "DELIVERED ANSWERED")
}

func TestReadEditAnswerRecordsAProposal(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), edit("a.txt", "alpha", "ALPHA"), say("Edited.")))
	task := r.Run(r.Task("build", "change"))
	equal(t, "proposals", states(task), "a.txt awaiting approval")
	equal(t, "the file before approval", r.Get("a.txt"), "alpha\n")
	_, err := r.Client.Approve(r.Ctx, task.GetId()[:9])
	r.Must(err)
	equal(t, "the file after approval", r.Get("a.txt"), "ALPHA\n")
	if _, err := r.Client.Approve(r.Ctx, task.GetProposals()[0].GetId()); !errors.Is(err, client.ErrRefused) {
		t.Errorf("a second approval gave %v", err)
	}
}

func TestThreeSubAgentsOverlapAndAreApplied(t *testing.T) {
	var asking sync.WaitGroup
	asking.Add(3)
	everyone := make(chan struct{})
	go func() { asking.Wait(); close(everyone) }()
	scripts := cast{"lead": acceptingLead(spawn("build", "auth"), spawn("build", "billing"), spawn("build", "notify"))}
	lengths := map[string]int32{"auth": 3, "billing": 5, "notify": 8}
	for name, length := range lengths {
		var replies []reply
		for i := range length - 2 {
			replies = append(replies, call("read_file", args{"file_path": name + ".go", "limit": i + 1}))
		}
		script := steps(append(replies, edit(name+".go", "old", name), say("Renamed."))...)
		scripts[name] = func(ctx context.Context, q *request) reply {
			if q.Step() == 0 { // nobody goes on until all three are in a model call
				asking.Done()
				select {
				case <-everyone:
				case <-ctx.Done():
				}
			}
			return script(ctx, q)
		}
	}
	r := rig.New(t, scripts.play)
	for name := range lengths {
		r.Put(name+".go", "package old\n")
	}
	task := r.Run(r.Task("", "lead", "*.go"))
	equal(t, "proposals", states(task), "auth.go applied, billing.go applied, notify.go applied")
	for _, run := range task.GetRuns()[1:] {
		name := run.GetDescription()
		equal(t, name+"'s steps", run.GetSteps(), lengths[name])
		equal(t, name+".go", r.Get(name+".go"), "package "+name+"\n")
		contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), "+package "+name)
	}
}

func TestARunThatOnlyClaimsItsWorkIsEmptyToTheLeadAndTheUser(t *testing.T) {
	r := rig.New(t, cast{"lead": acceptingLead(spawn("build", "idle")), "idle": steps(read("a.txt"), say("I changed the file."))}.play)
	task := r.Run(r.Task("", "lead"))
	idle := task.GetRuns()[1]
	equal(t, "ending", ending(idle), "EMPTY ANSWERED")
	equal(t, "reminders", strings.Count(lastAsked(r, "idle").Heard(), "not changed any file"), 1)
	contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), "EMPTY", "I changed the file.")
	equal(t, "wasted tokens", task.GetWastedTokens(), idle.GetInputTokens()+idle.GetOutputTokens())
}

func TestTheLeadCannotAcceptADiffThatItHasNotSeenWhole(t *testing.T) {
	long := strings.Repeat("line\n", 2500) + strings.Repeat("x", 5000) + "the end\n"
	r := rig.New(t, cast{
		"big": steps(write("big.txt", long), say("Wrote.")),
		"lead": func(_ context.Context, q *request) reply {
			id := proposalID.FindString(q.Heard())
			switch {
			case q.Step() == 0:
				return spawn("build", "big")
			case id == "" || q.Step() > 4:
				return say("Done.")
			case q.Step() == 2: // reading the end first skips a line
				return together(call("read_proposal", args{"id": id, "offset": 2002}), call("accept_proposal", args{"id": id}))
			case q.Step() == 3:
				return call("read_proposal", args{"id": id, "offset": 2001})
			}
			return call("accept_proposal", args{"id": id})
		},
	}.play)
	r.Run(r.Task("", "lead", "**"))
	results := lastAsked(r, "lead").Results()
	contains(t, "the first accept", results[1], "not seen all", "offset 2001")
	contains(t, "the second accept", results[3], "not seen all")
	contains(t, "the last page", results[4], "the end")
	equal(t, "the file", r.Get("big.txt") == long, true)
}

func TestTheLeadsOwnRejectionDoesNotEndItsWait(t *testing.T) {
	slow := newLatch()
	r := rig.New(t, cast{
		"quick": steps(edit("a.txt", "alpha", "A"), say("Done.")),
		"slow":  slow.at(1, steps(read("b.txt"), say("the-finding"))),
		"lead": func(_ context.Context, q *request) reply {
			switch id := proposalID.FindString(q.Heard()); {
			case q.Step() == 0:
				return together(spawn("build", "quick"), spawn("explore", "slow"))
			case id != "" && q.Step() == 1:
				return together(call("reject_proposal", args{"id": id, "reason": "No."}), call("wait_agents", nil))
			}
			return say("Done.")
		},
	}.play)
	id := r.Submit(r.Task("", "lead"))
	r.Until(id, func(task *pb.Report) bool { return states(task) == "a.txt rejected" })
	slow.open()
	r.Wait(id)
	for _, q := range asked(r, "lead") {
		if q.Step() == 2 {
			contains(t, "what the lead heard after its wait", q.Heard(), "the-finding")
		}
	}
}

func TestASecondWaveBuildsOnProposalsThatAwaitApproval(t *testing.T) {
	r := rig.New(t, cast{
		"first":  steps(edit("a.txt", "alpha", "one"), say("Done.")),
		"second": steps(edit("a.txt", "one", "one two"), say("Done.")),
		"lead": func(ctx context.Context, q *request) reply {
			if len(q.Calls("accept_proposal")) == 1 && len(q.Calls("spawn_agent")) == 1 {
				return spawn("build", "second")
			}
			return acceptingLead(spawn("build", "first"))(ctx, q)
		},
	}.play)
	task := r.Run(r.Task("", "lead"))
	equal(t, "proposals", states(task), "a.txt awaiting approval, a.txt superseded")
	successor := inState(task, awaiting).GetId()
	_, err := r.Client.Approve(r.Ctx, task.GetProposals()[0].GetId())
	contains(t, "approving the superseded one", fmt.Sprint(err), successor)
	patches, err := r.Client.Patches(r.Ctx, task.GetId())
	r.Must(err)
	contains(t, "the diff", string(patches.GetPatches()[0].GetDiff()), "-alpha\n+one two\n")
	_, err = r.Client.Approve(r.Ctx, successor)
	r.Must(err)
	equal(t, "the file", r.Get("a.txt"), "one two\n")
}

func TestTheAllowListAppliesToTheFileReallyWritten(t *testing.T) {
	r := rig.New(t, steps(together(edit("docs/link.txt", "alpha", "A"), edit("docs/rules.md", "kind", "cruel")), say("Done.")))
	r.Put("docs/rules.md", "Be kind.\n")
	r.Must(os.Symlink("../a.txt", filepath.Join(r.Workspace, "docs/link.txt")))
	r.Must(os.Symlink("docs/rules.md", filepath.Join(r.Workspace, "AGENTS.md")))
	task := r.Run(r.Task("build", "change", "docs/**"))
	equal(t, "proposals", states(task), "a.txt awaiting approval, docs/rules.md awaiting approval")
	equal(t, "files", r.Get("a.txt")+r.Get("docs/rules.md"), "alpha\nBe kind.\n")
}

func TestAlwaysAllowCoversLaterTasks(t *testing.T) {
	r := rig.New(t, cast{"1": steps(edit("a.txt", "alpha", "one"), say("Done.")), "2": steps(edit("a.txt", "one", "two"), edit("b.txt", "beta", "B"), say("Done."))}.play)
	_, err := r.Client.ApproveAlways(r.Ctx, r.Run(r.Task("build", "1")).GetId())
	r.Must(err)
	equal(t, "proposals", states(r.Run(r.Task("build", "2"))), "a.txt applied, b.txt awaiting approval")
}

func TestAnAttendedTaskWaitsSoThatTheLeadHearsARejection(t *testing.T) {
	r := rig.New(t, steps(together(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B")), say("Done."), say("Left it.")))
	task := r.Task("", "lead")
	task.Attended = true
	id := r.Submit(task)
	waiting := r.Until(id, (*pb.Report).GetAwaitsPerson)
	before := len(asked(r, "lead"))
	_, err := r.Client.Approve(r.Ctx, waiting.GetProposals()[0].GetId())
	r.Must(err)
	_, err = r.Client.Reject(r.Ctx, "Keep it in Greek.", waiting.GetProposals()[1].GetId())
	r.Must(err)
	equal(t, "proposals", states(r.Wait(id)), "a.txt applied, b.txt rejected")
	equal(t, "further model calls", len(asked(r, "lead"))-before, 1)
	contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), "Keep it in Greek.")
}

func TestLeavingAnAttendedTaskKeepsItsOutcomeAndItsApprovals(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")))
	task := r.Task("build", "change")
	task.Attended = true
	id := r.Submit(task)
	r.Until(id, (*pb.Report).GetAwaitsPerson)
	r.Must(r.Client.Leave(r.Ctx, id))
	ended := r.Wait(id)
	equal(t, "outcome", ended.GetOutcome(), pb.Outcome_OUTCOME_DELIVERED)
	equal(t, "proposals", states(ended), "a.txt awaiting approval")
}

func TestAStopCascadesAndKeepsDrafts(t *testing.T) {
	stuck := newLatch()
	r := rig.New(t, cast{"lead": acceptingLead(spawn("build", "part")), "part": stuck.at(1, steps(edit("a.txt", "alpha", "A"), say("Too late.")))}.play)
	id := r.Submit(r.Task("", "lead", "**"))
	stuck.wait(r)
	r.Must(r.Client.Stop(r.Ctx, id))
	task := r.Wait(id)
	for _, run := range task.GetRuns() {
		equal(t, run.GetAgent(), ending(run), "CANCELLED STOPPED")
	}
	equal(t, "proposals", states(task), "a.txt awaiting approval")
}

func TestSteeringIsHeardOnceBeforeTheNextStep(t *testing.T) {
	held, sent := newLatch(), newLatch()
	r := rig.New(t, cast{
		"part": held.at(1, steps(read("a.txt"), read("b.txt"), say("Read."))),
		"lead": sent.at(2, func(ctx context.Context, q *request) reply {
			if q.Step() == 1 {
				<-held.reached
				return call("message_agent", args{"id": runID.FindString(q.Heard()), "text": "From the lead."})
			}
			return steps(spawn("explore", "part"), say("Done."))(ctx, q)
		}),
	}.play)
	id := r.Submit(r.Task("", "lead"))
	sent.wait(r)
	r.Must(r.Client.Send(r.Ctx, show(r, id).GetRuns()[1].GetId(), "From a person."))
	sent.open()
	held.open()
	r.Wait(id)
	heard := lastAsked(r, "part").Heard()
	equal(t, "messages", [2]int{strings.Count(heard, "From the lead."), strings.Count(heard, "From a person.")}, [2]int{1, 1})
}

func TestAFollowUpHasTheEarlierHistoryAndRedoneWorkIsReported(t *testing.T) {
	r := rig.New(t, cast{
		"part": steps(read("a.txt"), read("b.txt"), say("the-finding")),
		"lead": func(ctx context.Context, q *request) reply {
			if strings.Contains(q.Heard(), "the-finding") && len(q.Calls("read_file")) == 0 {
				return read("a.txt")
			}
			return steps(spawn("explore", "part"), say("Done."))(ctx, q)
		},
	}.play)
	first := r.Run(r.Task("", "lead"))
	equal(t, "redone", strings.Join(first.GetRuns()[1].GetRedonePaths(), ","), "a.txt")
	followUp := r.Task("", "And then?")
	followUp.Continues = first.GetId()
	second := r.Run(followUp)
	contains(t, "the follow-up's history", lastAsked(r, "lead").Heard(), "the-finding", "And then?")
	equal(t, "the follow-up's own steps", second.GetRuns()[0].GetSteps(), 1)
}

func TestAScopeHoldsASubAgentToItsFiles(t *testing.T) {
	r := rig.New(t, cast{
		"lead": acceptingLead(call("spawn_agent", args{"agent": "build", "prompt": "part", "scope": []string{"a.*", "docs"}})),
		"part": steps(together(edit("b.txt", "beta", "B"), edit("a.txt", "alpha", "A"), write("docs/x/y.md", "y\n")), say("Done.")),
	}.play)
	equal(t, "proposals", states(r.Run(r.Task("", "lead", "**"))), "a.txt applied, docs/x/y.md applied")
	contains(t, "the refusal", lastAsked(r, "part").Results()[0], "outside your scope")
}

func TestPayloadsLargerThanAMessageGetThrough(t *testing.T) {
	big := strings.Repeat("0123456789abcde\n", 200_000)
	r := rig.New(t, steps(write("big.txt", big), say(big)))
	task := r.Task("build", big, "**")
	task.ContextWindow = 100_000_000
	ended := r.Run(task)
	equal(t, "the file and the answer are whole", [2]bool{r.Get("big.txt") == big, strings.TrimSpace(ended.GetAnswer()) == strings.TrimSpace(big)}, [2]bool{true, true})
}

func TestAnUnknownAgentFailsTheTaskWithTheChoices(t *testing.T) {
	r := rig.New(t, steps(say("Unused.")))
	task := r.Run(r.Task("explorer", "look"))
	equal(t, "outcome", task.GetOutcome(), pb.Outcome_OUTCOME_FAILED)
	contains(t, "error", task.GetError(), "explore", "build")
	equal(t, "model calls", len(r.Model.Requests()), 0)
}

func TestStatsWarnsOfRunsThatEndAfterOneCall(t *testing.T) {
	turn := make(chan struct{}, 1)
	r := rig.New(t, cast{
		"one": steps(read("a.txt"), say("Done.")),
		"two": func(ctx context.Context, q *request) reply {
			if q.Step() == 0 {
				select {
				case <-turn:
				case <-ctx.Done():
				}
			}
			return steps(read("a.txt"), edit("a.txt", "alpha", "A"), say("Done."))(ctx, q)
		},
		"lead": steps(spawn("build", "two"), say("Done.")), // one call, but no early end
	}.play)
	for range 3 {
		r.Run(r.Task("explore", "one"))
		id := r.Submit(r.Task("", "lead"))
		r.Until(id, func(task *pb.Report) bool { return task.GetAnswer() != "" })
		turn <- struct{}{}
		r.Wait(id)
	}
	stats, err := r.Client.Stats(r.Ctx, "")
	r.Must(err)
	equal(t, "warnings", len(stats.GetWarnings()), 1)
	contains(t, "the warning", strings.Join(stats.GetWarnings(), ""), "3 of the last 3 runs of explore")
	build := stats.GetRows()[slices.IndexFunc(stats.GetRows(), func(row *pb.StatsRow) bool { return row.GetAgent() == "build" })]
	equal(t, "build's row", [2]int32{build.GetDelivered(), build.GetMedianSteps()}, [2]int32{3, 3})
}
