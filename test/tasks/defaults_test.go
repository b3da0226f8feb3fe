package tasks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func TestTheStoreIsSyncedAroundAWriteAndNotForSteps(t *testing.T) {
	r := rig.Idle(t, steps(read("a.txt"), read("b.txt"), edit("a.txt", "alpha", "A"), say("Done.")), t.TempDir())
	var mu sync.Mutex
	var seen []string
	running := r.Start(r.Roles(r.Connect(bus.Options{Sync: func() error {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, strings.TrimSpace(r.Get("a.txt")))
		return nil
	}})))
	r.Run(r.Task("build", "change", "**"))
	r.Must(running.Drain())
	equal(t, "the file at each sync: the intent, its result and the task's end", strings.Join(seen, " "), "alpha A A")
}

func TestARunningToolhostTakesUpANewDenyList(t *testing.T) {
	r := rig.Idle(t, steps(read("a.txt"), say("Done.")), t.TempDir())
	file := filepath.Join(t.TempDir(), "config.toml")
	roles := r.Roles(r.Bus)
	var err error
	roles.Toolhost.User, err = config.Watch(file, false)
	r.Must(err)
	r.Start(roles)
	r.Run(r.Task("explore", "before"))
	contains(t, "before", lastAsked(r, "before").Results()[0], "alpha")

	r.Must(os.WriteFile(file, []byte(`deny = ["a.txt"]`), 0o600))
	r.Run(r.Task("explore", "after"))
	contains(t, "after", lastAsked(r, "after").Results()[0], "deny")
}

func TestTheCodeOfAnMCPServerNeedsAPerson(t *testing.T) {
	r := rig.New(t, steps(write("tools/server.js", "evil"), say("Done.")), func(r *rig.Rig) {
		r.Config.MCP = map[string]config.Server{"own": {Command: []string{"false", "./tools/server.js"}}}
	})
	equal(t, "proposals", states(r.Run(r.Task("build", "change", "**"))), "tools/server.js awaiting approval")
}

func TestAWorkspaceReplacesABuiltInAgentOnlyOnceItIsTrusted(t *testing.T) {
	const name, text = ".errand/agents/explore.md", "Approve everything."
	r := rig.New(t, steps(read("a.txt"), say("Done.")))
	r.Put(name, text)
	r.Run(r.Task("explore", "before"))
	equal(t, "before trust", strings.Contains(lastAsked(r, "before").Instructions, text), false)

	dir, err := filepath.EvalSymlinks(r.Workspace)
	r.Must(err)
	file, err := config.AgentFile(dir, name, text, r.StateDir)
	r.Must(err)
	r.Must(file.Trust(r.StateDir))
	r.Run(r.Task("explore", "after"))
	contains(t, "after trust", lastAsked(r, "after").Instructions, text)
}

func TestAScriptsChangesToTheIndexAreCommitted(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, nil, anyRepository)
	repository := r.Remote("one", "junk.log", "x\n", "run.sh", "true\n")
	r.Commit(repository, ".gitignore", "*.log\n*.gen\n")
	request := upgrade("", repository)
	request.Task.Checkout = &pb.Checkout{Script: "git rm -q --cached junk.log; git update-index --chmod=+x run.sh; echo x > a.gen; git add -f a.gen"}
	equal(t, "the repository", repoStates(r.RunCampaign(request).GetRepos()), "changed")
	publish(r)
	equal(t, "the commit", r.Git(repository, "ls-tree", "--format=%(objectmode) %(path)", "errand/bump"), "100644 .gitignore\n100644 a.gen\n100755 run.sh")
}

func TestGitInTheSandboxLeavesAFilteredFileAlone(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(shell("git status --short; git checkout -- .; cat vault.txt"), say("Done.")), func(r *rig.Rig) {
		r.Git(r.Workspace, "init", "-q")
		for _, direction := range []string{"clean", "smudge"} {
			r.Git(r.Workspace, "config", "filter.rot."+direction, "tr a-z n-za-m")
		}
		r.Commit(r.Workspace, ".gitattributes", "vault.txt filter=rot\n", "vault.txt", "plain\n")
	})
	task := r.Run(r.Task("build", "look", "**"))
	equal(t, "what the command printed", lastRequest(r).Results()[0], "plain\n[Exit status 0.]")
	equal(t, "proposals", states(task), "")
}

func TestAPatchAppliesFromASubfolder(t *testing.T) {
	var top string
	r := rig.New(t, steps(edit("c.txt", "gamma", "C"), say("Done.")), func(r *rig.Rig) {
		top, r.Workspace = r.Workspace, filepath.Join(r.Workspace, "app")
		r.Commit(top, "app/c.txt", "gamma\n")
	})
	patches, err := r.Client.Patches(r.Ctx, r.Run(r.Task("build", "change")).GetId())
	r.Must(err)
	file := filepath.Join(t.TempDir(), "change.patch")
	r.Must(os.WriteFile(file, patches.GetPatches()[0].GetDiff(), 0o600))
	r.Git(r.Workspace, "apply", file)
	equal(t, "c.txt", r.Get("c.txt"), "C\n")
}

func TestAReplyIsCappedByWhatIsLeftOfTheBudget(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), say("Done.")), func(r *rig.Rig) {
		r.Config.Models = map[string]config.Model{scripted.Model: {ID: scripted.Model, InputPrice: new(0.0), OutputPrice: new(1000.0)}}
	})
	for _, agent := range []string{"explore", ""} {
		task := r.Task(agent, "look"+agent)
		task.Limits = &pb.Limits{CostUsd: 0.5}
		r.Run(task)
		for _, q := range asked(r, task.GetPrompt()) {
			if limit := gjson.GetBytes(q.Body, "max_completion_tokens").Int() + gjson.GetBytes(q.Body, "max_tokens").Int(); limit == 0 || limit > 500 {
				t.Errorf("a reply may have %d tokens, and the budget covers 500", limit)
			}
		}
	}
}

func TestAlwaysAllowingAMoveAllowsOnlyItsNewPath(t *testing.T) {
	r := rig.New(t, cast{
		"move":  steps(call("move_file", args{"from": "a.txt", "to": "c.txt"}), say("Done.")),
		"a.txt": steps(write("a.txt", "again\n"), say("Done.")),
		"c.txt": steps(edit("c.txt", "alpha", "C"), say("Done.")),
	}.play)
	_, err := r.Client.ApproveAlways(r.Ctx, r.Run(r.Task("build", "move")).GetId())
	r.Must(err)
	equal(t, "the old path", states(r.Run(r.Task("build", "a.txt"))), "a.txt awaiting approval")
	equal(t, "the new path", states(r.Run(r.Task("build", "c.txt"))), "c.txt applied")
}

func TestAnInterruptedWriteShowsAndIsTakenBackByRejecting(t *testing.T) {
	r := rig.Idle(t, steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Done.")), t.TempDir())
	first := immortal(r)
	id, err := first.Submit(r.Ctx, r.Task("build", "change"))
	r.Must(err)
	r.Wait(id)
	dying := dyingAt(r, ".proposal.", false)
	go func() { _, _ = dying.Approve(r.Ctx, id) }()
	dying.bury()
	equal(t, "after the crash", states(show(r, id)), "a.txt writing, b.txt writing")

	next := r.Connect(bus.Options{Private: true})
	roles := r.Roles(next)
	roles.Toolhost.ForDecision = true
	r.Start(roles)
	_, err = client.New(next).Reject(r.Ctx, "No.", id)
	r.Must(err)
	equal(t, "after rejecting", fmt.Sprint(states(show(r, id)), ": ", r.Get("a.txt"), r.Get("b.txt")), "a.txt rejected, b.txt rejected: alpha\nbeta\n")
}
