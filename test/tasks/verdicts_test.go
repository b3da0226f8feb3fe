package tasks

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// acceptingRuns is a lead that accepts each sub-agent's work by its id, and then takes its own last steps.
func acceptingRuns(opening reply, last ...reply) func(context.Context, *request) reply {
	return func(_ context.Context, r *request) reply {
		accepted := len(r.Calls("accept_proposal"))
		switch {
		case r.Step() == 0:
			return opening
		case accepted == 0 && strings.Contains(r.Heard(), " ended "):
			return call("accept_proposal", args{"id": runID.FindString(r.Heard())})
		case accepted > 0 && r.Step()-2 < len(last):
			return last[r.Step()-2]
		}
		return say("Done.")
	}
}

func TestTwoHalvesOfAChangeAreCheckedAndWrittenTogether(t *testing.T) {
	r := rig.New(t, cast{
		"lead": acceptingRuns(spawn("build", "part"), edit("b.txt", "beta", "B")), "part": steps(edit("a.txt", "alpha", "A"), say("Done.")),
	}.play, withCheck(t, bothOrNeither))
	task := r.Run(r.Task("", "lead", "**"))
	equal(t, "proposals", states(task), "a.txt applied, b.txt applied")
	equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), "A\nB\n")
}

func TestALeadsScratchFileNeverBecomesAProposal(t *testing.T) {
	r := rig.New(t, steps(write("scratch.txt", "x"), edit("a.txt", "alpha", "A"), call("delete_file", args{"file_path": "scratch.txt"}), say("Done.")),
		withCheck(t, config.Check{Command: []string{"true"}, Required: true}))
	task := r.Run(r.Task("", "lead", "**"))
	equal(t, "proposals", states(task), "a.txt applied")
	equal(t, "checks run", len(task.GetChecks()), 1)
}

func TestALeadThatGivesUpOrOnlyRelaysFailureHasNotDelivered(t *testing.T) {
	r := rig.New(t, cast{
		"honest": steps(read("a.txt"), call("give_up", args{"reason": "There is no such module."})),
		"relays": acceptingLead(spawn("build", "idle")), "idle": steps(say("All fixed.")),
	}.play)
	honest := r.Run(r.Task("", "honest"))
	equal(t, "giving up", ending(honest.GetRuns()[0])+": "+honest.GetAnswer(), "PARTIAL GAVE_UP: There is no such module.")
	equal(t, "relaying", r.Run(r.Task("", "relays")).GetOutcome(), pb.Outcome_OUTCOME_EMPTY)
}

func TestTheTimeLimitEndsARequiredCheckAndNothingIsWritten(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), withCheck(t, config.Check{Command: []string{"tail", "-f", os.DevNull}, Required: true}))
	for _, agent := range []string{"build", ""} {
		task := r.Task(agent, "change", "**")
		task.Limits = &pb.Limits{Time: durationpb.New(time.Second)}
		equal(t, "the outcome", r.Run(task).GetOutcome(), pb.Outcome_OUTCOME_PARTIAL)
		equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
	}
}

func TestAMoveIsOneDiffAndIsDecidedAsOne(t *testing.T) {
	move := func(from, to string) reply { return call("move_file", args{"from": from, "to": to}) }
	r := rig.New(t, steps(move("a.txt", "docs/"), edit("docs/a.txt", "alpha", "A"), move("b.txt", "c.txt"), call("revert_file", args{"file_path": "c.txt"}), say("Done.")))
	task := r.Run(r.Task("build", "move", "docs/**"))
	equal(t, "proposals", states(task), "a.txt awaiting approval, docs/a.txt awaiting approval")
	patches, err := r.Client.Patches(r.Ctx, task.GetProposals()[1].GetId())
	r.Must(err)
	contains(t, "the diff", string(patches.GetPatches()[0].GetDiff()), "rename from a.txt\nrename to docs/a.txt", "-alpha\n+A")
	_, err = r.Client.Approve(r.Ctx, task.GetProposals()[0].GetId())
	r.Must(err)
	equal(t, "files", r.Get("a.txt")+r.Get("docs/a.txt")+r.Get("b.txt"), rig.Absent+"A\nbeta\n")
}
