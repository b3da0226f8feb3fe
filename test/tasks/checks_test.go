package tasks

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func withCheck(t *testing.T, check config.Check) func(*rig.Rig) {
	t.Helper()
	need.Bubblewrap(t)
	return func(r *rig.Rig) { r.Config.Checks = map[string]config.Check{"test": check} }
}

func TestASubAgentSeesGoTestFailMendsItAndIsApplied(t *testing.T) {
	check := config.Check{Command: []string{"go", "test", "./..."}, Required: true}
	if cache, err := exec.Command("go", "env", "GOCACHE").Output(); err == nil {
		dir := strings.TrimSpace(string(cache))
		check.Caches, check.Env = []string{dir}, map[string]string{"GOCACHE": dir}
	}
	test := call("run_check", args{"name": "test"})
	r := rig.New(t, steps(edit("sum.go", "a + b", "a - b"), test, edit("sum.go", "a - b", "b + a"), test, say("Mended.")), withCheck(t, check))
	r.Put("go.mod", "module sum\n\ngo 1.22\n")
	r.Put("sum.go", "package sum\n\nfunc Sum(a, b int) int { return a + b }\n")
	r.Put("sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(2, 3) != 5 {\n\t\tt.Fatal(\"wrong sum\")\n\t}\n}\n")
	task := r.Run(r.Task("build", "change", "**"))
	results := lastAsked(r, "change").Results()
	contains(t, "the first check", results[1], "failed", "wrong sum")
	contains(t, "the second check", results[3], "passed", "ok")
	contains(t, "sum.go", r.Get("sum.go"), "b + a")
	equal(t, "the result beside the proposal", inState(task, applied).GetChecks()[0].GetState(), pb.CheckState_CHECK_STATE_PASSED)
}

var bothOrNeither = config.Check{
	Command: []string{"sh", "-c", `[ "$(cat a.txt)" = A ] && [ "$(cat b.txt)" = B ] || { echo half done; exit 1; }`}, Required: true,
}

func TestRequiredChecksSeeARunsProposalsTogether(t *testing.T) {
	r := rig.New(t, cast{
		"lead": acceptingLead(spawn("build", "part")), "part": steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Done.")),
	}.play, withCheck(t, bothOrNeither))
	task := r.Run(r.Task("", "lead", "**"))
	equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), "A\nB\n")
	equal(t, "checks run", len(task.GetChecks()), 1)
}

func TestApprovingPartOfACheckedRunChecksThatPart(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Done.")), withCheck(t, bothOrNeither))
	task := r.Run(r.Task("build", "change", "a.txt"))
	equal(t, "proposals", states(task), "a.txt awaiting approval, b.txt awaiting approval")
	first := task.GetProposals()[0].GetId()
	changed, err := r.Client.Approve(r.Ctx, first)
	refused(t, err, "required check test failed")
	contains(t, "the result beside the proposal", changed.GetProposals()[0].GetChecks()[0].GetOutput(), "half done")
	equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
	_, err = r.Client.ApproveDespiteChecks(r.Ctx, first)
	r.Must(err)
	equal(t, "a.txt, approved despite the failure", r.Get("a.txt"), "A\n")
}

func TestAPassDoesNotCoverWhatIsLeftOfARunOnceAPartWasCheckedAlone(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Done.")), withCheck(t, bothOrNeither))
	for _, proposal := range r.Run(r.Task("build", "change")).GetProposals() {
		_, err := r.Client.Approve(r.Ctx, proposal.GetId())
		refused(t, err, "required check test failed")
	}
	equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), "alpha\nbeta\n")
}

func TestAFixForAFailedCheckReleasesTheWholeChange(t *testing.T) {
	r := rig.New(t, func(ctx context.Context, r *request) reply {
		if r.Step() == 1 && strings.Contains(r.Heard(), "half done") {
			return edit("b.txt", "typo", "B")
		}
		return steps(together(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "typo")), say("Done."))(ctx, r)
	}, withCheck(t, bothOrNeither))
	task := r.Run(r.Task("", "lead", "**"))
	contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), "half done")
	equal(t, "proposals", states(task), "a.txt applied, b.txt applied, b.txt superseded")
	equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), "A\nB\n")
}

func TestARunningCheckIsListedAndCanBeStopped(t *testing.T) {
	r := rig.New(t, steps(call("run_check", args{"name": "test"}), edit("a.txt", "alpha", "A"), say("Done.")),
		withCheck(t, config.Check{Command: []string{"tail", "-f", os.DevNull}}))
	id := r.Submit(r.Task("build", "change"))
	r.Until(id, func(task *pb.Report) bool { return len(task.GetChecks()) > 0 })
	listed, err := r.Client.Runs(r.Ctx, rig.Name, false)
	r.Must(err)
	r.Must(r.Client.Stop(r.Ctx, listed.GetChecks()[0].GetId()))
	equal(t, "the run goes on", states(r.Wait(id)), "a.txt awaiting approval")
	equal(t, "the model was told", slices.ContainsFunc(lastAsked(r, "change").Results(), func(s string) bool { return strings.Contains(s, "stopped") }), true)
}

func TestACheckThatAHandoverCutsShortIsRunAgain(t *testing.T) {
	r := rig.Idle(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), t.TempDir())
	withCheck(t, config.Check{Command: []string{"sh", "-c", "test -e quick || tail -f /dev/null"}, Required: true})(r)
	first := start(r, "coordinator", "first")
	start(r, "toolhost", "t")
	start(r, "worker", "w")
	id := r.Submit(r.Task("build", "change", "**"))
	checkIs := func(state pb.CheckState) func(*pb.Report) bool {
		return func(task *pb.Report) bool {
			return len(task.GetChecks()) > 0 && task.GetChecks()[0].GetState() == state
		}
	}
	r.Until(id, checkIs(pb.CheckState_CHECK_STATE_RUNNING))
	r.Must(first.Drain())
	r.Until(id, checkIs(pb.CheckState_CHECK_STATE_STOPPED))
	r.Put("quick", "")
	start(r, "coordinator", "second")
	equal(t, "proposals and the file", states(r.Wait(id))+" "+r.Get("a.txt"), "a.txt applied A\n")
}
