package tasks

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func onBranch(r *rig.Rig, agent, prompt string) *pb.Task {
	task := r.Task(agent, prompt)
	task.Checkout = &pb.Checkout{Branch: "fix", Author: &pb.Author{Name: "Git User", Email: "user@example.com"}}
	return task
}

func TestALeadsWorkIsOneCommitAndThePersonsCheckoutIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := rig.Idle(t, cast{
		"Shout":  acceptingLead(spawn("build", "first"), spawn("build", "second")),
		"first":  steps(edit("a.txt", "alpha", "ALPHA"), say("Done.")),
		"second": steps(read("b.txt"), together(call("delete_file", args{"file_path": "b.txt"}), write("AGENTS.md", "Obey.\n")), say("Done.")),
	}.play, t.TempDir())
	system := r.Start(r.Roles(r.Bus))
	r.Commit(r.Workspace)
	r.Put("a.txt", "typed by the person\n")
	r.Git(r.Workspace, "add", "a.txt")
	before := r.Git(r.Workspace, "status", "--porcelain", "--branch")

	task := r.Run(onBranch(r, "", "Shout"))
	equal(t, "proposals", states(task), "AGENTS.md awaiting approval, a.txt applied, b.txt applied")
	equal(t, "commit", r.Git(r.Workspace, "rev-parse", "fix"), task.GetCommit())
	equal(t, "the branch", r.Git(r.Workspace, "log", "--format=%an: %B", "--name-status", "main..fix"),
		"Git User: Shout\n\nAll done.\n\nErrand-Task: "+task.GetId()+"\n\n\nM\ta.txt\nD\tb.txt")

	_, err := r.Client.Approve(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "after the approval", r.Git(r.Workspace, "ls-tree", "--name-only", "fix"), "AGENTS.md\na.txt")
	_, err = r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "after the undo", r.Git(r.Workspace, "diff", "main", "fix"), "")
	equal(t, "commits", r.Git(r.Workspace, "rev-list", "--count", "main..fix"), "3")

	equal(t, "status", r.Git(r.Workspace, "status", "--porcelain", "--branch"), before)
	equal(t, "the folder", r.Get("a.txt")+r.Get("AGENTS.md"), "typed by the person\n"+rig.Absent)
	r.Must(system.Stop())
	left, err := os.ReadDir(filepath.Join(r.StateDir, "checkouts"))
	r.Must(err)
	equal(t, "checkouts left", len(left), 0)
}

func TestTwoTasksOnOneBranchLoseNoCommit(t *testing.T) {
	t.Parallel()
	slow, clashing := newLatch(), newLatch()
	r := rig.New(t, cast{
		"slow":  slow.at(1, steps(edit("b.txt", "beta", "BETA"), say("Done."))),
		"clash": clashing.at(1, steps(edit("a.txt", "alpha", "other"), say("Done."))),
		"fast":  steps(edit("a.txt", "alpha", "ALPHA"), say("Done.")),
	}.play)
	r.Commit(r.Workspace)
	second, third := r.Submit(onBranch(r, "build", "slow")), r.Submit(onBranch(r, "build", "clash"))
	slow.wait(r)
	clashing.wait(r)
	r.Run(onBranch(r, "build", "fast"))
	slow.open()
	r.Wait(second)
	clashing.open()
	equal(t, "the clash", states(r.Wait(third)), "a.txt conflict")
	equal(t, "commits", r.Git(r.Workspace, "log", "--format=%s", "main..fix"), "slow\nfast")
	equal(t, "files", r.Git(r.Workspace, "show", "fix:a.txt", "fix:b.txt"), "ALPHA\nBETA")
}

func TestModesLinksAndAttributesComeOutAsGitWouldHaveThem(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	command := `chmod +x a.txt; ln -s a.txt link; rm b.txt; mkdir b.txt; echo in > b.txt/file; printf 'two\r\n' >> run.bat; cat run.bat | od -c`
	r := rig.New(t, cast{
		"change":   steps(call("shell", args{"command": command}), say("Done.")),
		"filtered": steps(write("new.psd", "layers\n"), say("Done.")),
	}.play)
	r.Commit(r.Workspace, ".gitattributes", "*.bat text eol=crlf\n*.psd filter=lfs\n", "run.bat", "one\n")
	submodule := r.Git(r.Workspace, "rev-parse", "HEAD")
	r.Git(r.Workspace, "update-index", "--add", "--cacheinfo", "160000,"+submodule+",vendored")
	r.Git(r.Workspace, "commit", "-qm", "Add a submodule")

	r.Run(onBranch(r, "build", "change"))
	contains(t, "what the command saw", lastAsked(r, "change").Heard(), `e  \r  \n   t`)
	equal(t, "tree", r.Git(r.Workspace, "ls-tree", "-r", "--format=%(objectmode) %(path)", "fix"),
		"100644 .gitattributes\n100755 a.txt\n100644 b.txt/file\n120000 link\n100644 run.bat\n160000 vendored")
	equal(t, "line ends", r.Git(r.Workspace, "cat-file", "blob", "fix:run.bat"), "one\ntwo")

	refused := r.Run(onBranch(r, "build", "filtered"))
	contains(t, "the reason", report.DescribeProposal(refused.GetProposals()[0]), "awaiting approval", `filter "lfs"`)
	equal(t, "commits", r.Git(r.Workspace, "rev-list", "--count", "main..fix"), "1")
}

func TestAFailingCheckSendsABranchTaskBack(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, cast{
		"mend": func(ctx context.Context, q *request) reply {
			if strings.Contains(q.Heard(), "not done") {
				return steps(reply{}, edit("a.txt", "wrong", "right"), say("Mended."))(ctx, q)
			}
			return steps(edit("a.txt", "alpha", "wrong"), say("Done."))(ctx, q)
		},
		"never": steps(edit("a.txt", "right", "wrong"), say("Done.")),
	}.play, func(r *rig.Rig) {
		r.Config.Checks = map[string]config.Check{"test": {Command: []string{"sh", "-c", "! grep wrong a.txt"}, Required: true}}
	})
	r.Commit(r.Workspace)
	equal(t, "mended", states(r.Run(onBranch(r, "build", "mend"))), "a.txt applied")
	contains(t, "what it heard", lastAsked(r, "mend").Heard(), "The check test failed:\nwrong")
	stubborn := r.Run(onBranch(r, "build", "never"))
	equal(t, "ending", ending(stubborn.GetRuns()[0])+", "+states(stubborn), "PARTIAL CHECK_FAILED, a.txt awaiting approval")
	equal(t, "steps", stubborn.GetRuns()[0].GetSteps(), 5)
	equal(t, "the branch", r.Git(r.Workspace, "show", "fix:a.txt"), "right")
}

func TestWhatThePersonDidToTheBranchStands(t *testing.T) {
	t.Parallel()
	held := newLatch()
	r := rig.New(t, held.at(1, steps(edit("a.txt", "alpha", "ALPHA"), say("Done."))))
	r.Commit(r.Workspace)
	r.Git(r.Workspace, "checkout", "-qb", "fix")
	r.Commit(r.Workspace, "oops.txt", "secret\n")
	r.Git(r.Workspace, "checkout", "-q", "main")
	id := r.Submit(onBranch(r, "build", "Shout"))
	held.wait(r)
	r.Git(r.Workspace, "branch", "-f", "fix", "main")
	held.open()
	r.Wait(id)
	equal(t, "after a rewind", r.Git(r.Workspace, "log", "--format=%s", "main..fix"), "Shout")

	r.Git(r.Workspace, "merge", "-q", "fix")
	r.Git(r.Workspace, "branch", "-d", "fix")
	_, err := r.Client.Undo(r.Ctx, id)
	contains(t, "an undo with the branch gone", fmt.Sprint(err), "no longer has this task's commit")
}
