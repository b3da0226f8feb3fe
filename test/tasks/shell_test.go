package tasks

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func shell(command string) reply { return call("shell", args{"command": command}) }

func TestACommandsChangesAreProposalsOfEveryKind(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(
		shell(`rm link; mkdir link; echo new > link/x; mv b.txt c.txt; chmod +x a.txt; printf '\0' > logo`),
		call("shell", args{"command": "rm -r *", "discard": true}), call("shell", args{"command": "cat x", "workdir": "link"}), say("Done.")))
	r.Put("dir/x", "old\n")
	r.Must(os.Symlink("dir", filepath.Join(r.Workspace, "link")))
	task := r.Run(r.Task("build", "change"))
	results := lastAsked(r, "change").Results()
	contains(t, "the first result", results[0], "b.txt (deleted), c.txt (new), link (deleted), link/x (new), logo (new)")
	contains(t, "the second result", results[1], "Not kept", "discard")
	contains(t, "the third result", results[2], "new\n")
	equal(t, "before approval", r.Get("link/x")+r.Get("c.txt"), "old\n"+rig.Absent)
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "after approval", r.Get("link/x")+r.Get("dir/x")+r.Get("c.txt")+r.Get("logo"), "new\nold\nbeta\n\x00")
	_, err = r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "after the undo", r.Get("link/x")+r.Get("b.txt")+r.Get("logo"), "old\nbeta\n"+rig.Absent)
}

func TestARequiredCheckNeverSeesARunsIgnoredFiles(t *testing.T) {
	r := rig.New(t, steps(shell("mkdir bin; echo exit 0 > bin/test; echo A > a.txt"), say("Done.")),
		withCheck(t, config.Check{Command: []string{"sh", "bin/test"}, Required: true}))
	r.Put(".gitignore", "bin/\n")
	equal(t, "proposals", states(r.Run(r.Task("build", "change", "**"))), "a.txt awaiting approval")
}

func TestOutputShowsLiveAndIsKeptWhole(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(shell("seq 50000"), shell("echo x > a.txt; while echo working; do sleep 0.1; done"), say("Done.")))
	id, seen := r.Submit(r.Task("build", "run")), errors.New("seen")
	task, err := r.Client.Watch(r.Ctx, id, func(update *pb.Update) error {
		if slices.ContainsFunc(update.GetStreaming(), func(delta *pb.Delta) bool { return strings.Contains(delta.GetOutput(), "working") }) {
			return seen
		}
		return nil
	})
	equal(t, "the watch", err, seen)
	r.Must(r.Client.Stop(r.Ctx, task.GetChecks()[1].GetId()))
	equal(t, "proposals of a stopped command", states(r.Wait(id)), "")
	output, _, err := r.Client.Output(r.Ctx, task.GetChecks()[0].GetId())
	r.Must(err)
	equal(t, "lines kept", strings.Count(output.GetText(), "\n"), 50000)
}

func TestAnEnvironmentSurvivesARestartAndItsLossIsTold(t *testing.T) {
	need.Bubblewrap(t)
	for lost, told := range map[bool][]string{false: {"kept\ninstalled\n"}, true: {"kept\n", "No such file", "The sandbox was restarted"}} {
		pause := newLatch()
		r := rig.Idle(t, pause.at(1, steps(shell("echo kept > a.txt; echo installed > /tmp/x"), shell("cat a.txt /tmp/x"), say("Done."))), t.TempDir())
		agents := r.Roles(r.Bus)
		toolhost := system.Roles{Toolhost: agents.Toolhost}
		agents.Toolhost = nil
		r.Start(agents)
		first := r.Start(toolhost)
		id := r.Submit(r.Task("build", "change"))
		pause.wait(r)
		r.Must(first.Stop())
		if lost {
			r.Must(os.Rename(filepath.Join(r.StateDir, "environments"), filepath.Join(r.StateDir, "elsewhere")))
		}
		r.Start(toolhost)
		pause.open()
		r.Wait(id)
		contains(t, "the second result", lastAsked(r, "change").Results()[1], told...)
	}
}

func TestCommandsThatAreRepeatedLeaveTheirMarksOnce(t *testing.T) {
	need.Bubblewrap(t)
	const marks = 20
	commands := append(slices.Repeat([]scripted.Reply{shell("echo once >> /tmp/log")}, marks), shell("cp /tmp/log a.txt"))
	r := shortLease(rig.Idle(t, steps(scripted.Together(commands...), say("Done.")), t.TempDir()))
	start(r, "coordinator", "c")
	start(r, "toolhost", "t")
	first := connectMortal(r, false, false, func(frame []byte) bool { return bytes.Contains(frame, []byte("Exit status 0")) })
	first.roles = r.Start(system.Roles{Worker: r.Roles(first.bus).Worker, Pool: bus.DefaultPool})
	id := r.Submit(r.Task("build", "change", "**"))
	first.bury()
	start(r, "worker", "second")
	equal(t, "commands run", len(r.Wait(id).GetChecks()), len(commands))
	equal(t, "the file", r.Get("a.txt"), strings.Repeat("once\n", marks))
}

func TestADiscardedDeletionOfIgnoredFilesIsToldAndNeverWritten(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(call("shell", args{"command": "rm -r data", "discard": true}), shell("echo other > .gitignore"), say("Done.")))
	r.Put(".gitignore", "data/\n")
	r.Put("data/m.csv", "mine\n")
	equal(t, "proposals", states(r.Run(r.Task("build", "change", "**"))), ".gitignore applied")
	equal(t, "the data", r.Get("data/m.csv"), "mine\n")
	contains(t, "the first result", lastAsked(r, "change").Results()[0], "ignored files and /tmp is not undone")
}
