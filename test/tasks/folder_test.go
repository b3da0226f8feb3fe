package tasks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestATaskStopsWhenACopyTakesItsWorkspacesPlace(t *testing.T) {
	for step, when := range map[int]string{1: "before a call", 2: "before its answer"} {
		held := newLatch()
		r := rig.New(t, held.at(step, steps(read("a.txt"), edit("a.txt", "alpha", "A"), say("Done."))))
		id := r.Submit(r.Task("build", "change", "**"))
		held.wait(r)
		backup := filepath.Join(t.TempDir(), "backup")
		r.Must(os.Rename(r.Workspace, backup))
		r.Must(os.CopyFS(r.Workspace, os.DirFS(backup)))
		held.open()
		task := r.Wait(id)
		equal(t, when, task.GetOutcome(), pb.Outcome_OUTCOME_FAILED)
		contains(t, when, task.String(), "has been moved")
		old, err := os.ReadFile(filepath.Join(backup, "a.txt"))
		r.Must(err)
		equal(t, "both copies", string(old)+r.Get("a.txt"), "alpha\nalpha\n")

		r.Run(r.Task("build", "again", "**"))
		equal(t, "a new task's file", r.Get("a.txt"), "A\n")
	}
}

func TestAMovedWorkspacesProposalsCanBeRejected(t *testing.T) {
	r := rig.Idle(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), t.TempDir())
	first := r.Start(r.Roles(r.Bus))
	id := r.Run(r.Task("build", "change")).GetId()
	r.Must(first.Stop())
	r.Must(os.RemoveAll(r.Workspace))
	roles := r.Roles(r.Connect(bus.Options{}))
	roles.Toolhost.ForDecision = true
	r.Start(roles)
	_, err := r.Client.Approve(r.Ctx, id)
	refused(t, err, "has been moved")
	_, err = r.Client.Reject(r.Ctx, "", id)
	r.Must(err)
	equal(t, "proposals", states(show(r, id)), "a.txt rejected")
}
