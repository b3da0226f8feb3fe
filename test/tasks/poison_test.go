package tasks

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/rig"
	pb "github.com/errand/errand/proto/errand/v1"
)

func TestAJobThatKillsEveryHolderFailsAtItsFifthClaim(t *testing.T) {
	for role, agent := range map[string]string{"worker": "explore", "coordinator": ""} {
		t.Run(role, func(t *testing.T) {
			claimed := make(chan struct{})
			r := rig.Idle(t, func(ctx context.Context, _ *request) reply {
				claimed <- struct{}{}
				<-ctx.Done()
				return say("Never heard.")
			}, t.TempDir())
			shortLease(r)
			if start(r, "toolhost", "t"); role == "worker" {
				start(r, "coordinator", "c")
			}
			id := r.Submit(r.Task(agent, "look"))
			for range 4 {
				victim := start(r, role, "victim")
				<-claimed
				r.Must(victim.Stop())
			}
			start(r, role, "survivor")
			contains(t, "error", r.Wait(id).GetError(), "claimed 5 times")
			equal(t, "who asked", keys(r.Model.Requests()), "victim victim victim victim")
		})
	}
}

// killCoordinators has six take a task in turn, and stops each, with no handover, once it has stored an event that qualifies.
func killCoordinators(r *rig.Rig, task string, qualifies func(*pb.Event) bool) {
	for range 6 {
		end, err := r.Bus.End(r.Ctx)
		r.Must(err)
		victim := start(r, "coordinator", "victim")
		r.Must(r.Bus.Follow(r.Ctx, bus.LeadJournal(task), end, func(event *pb.Event) error {
			if qualifies(event) {
				return bus.ErrEnough
			}
			return nil
		}))
		r.Must(victim.Stop())
	}
	start(r, "coordinator", "survivor")
}

func isClaim(event *pb.Event) bool { return event.GetClaimed() != nil }

func TestATaskThatOnlyWaitsOutlivesItsCoordinators(t *testing.T) {
	change := steps(edit("a.txt", "alpha", "A"), say("Done."))
	idle := func(t *testing.T, script scripted.Script) *rig.Rig {
		t.Parallel()
		return shortLease(rig.Idle(t, script, t.TempDir()))
	}
	// begin returns a task that has got as far as holds says, and has no coordinator.
	begin := func(r *rig.Rig, task *pb.Task, holds func(*pb.Report) bool) string {
		first, id := start(r, "coordinator", "first"), r.Submit(task)
		r.Until(id, holds)
		r.Must(first.Stop())
		return id
	}
	delivers := func(t *testing.T, r *rig.Rig, id string) {
		equal(t, "error and file", r.Wait(id).GetError()+r.Get("a.txt"), "A\n")
	}
	lockGate := func(r *rig.Rig) *flock.Flock {
		start(r, "toolhost", "t")
		folder, err := filepath.EvalSymlinks(r.Workspace)
		r.Must(err)
		lock := flock.New(filepath.Join(r.StateDir, "locks", ids.Digest(folder)))
		r.Must(lock.Lock())
		return lock
	}

	t.Run("for a worker", func(t *testing.T) {
		r := idle(t, change)
		start(r, "toolhost", "t")
		id := begin(r, r.Task("build", "change", "**"), func(task *pb.Report) bool { return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetWaiting() != "" })
		killCoordinators(r, id, isClaim)
		start(r, "worker", "w")
		delivers(t, r, id)
	})
	t.Run("for a slow step", func(t *testing.T) {
		held := newLatch()
		r := idle(t, held.at(1, change))
		start(r, "toolhost", "t")
		start(r, "worker", "w")
		id := begin(r, r.Task("build", "change", "**"), func(task *pb.Report) bool { return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetSteps() > 0 })
		killCoordinators(r, id, isClaim)
		held.open()
		delivers(t, r, id)
	})
	t.Run("for the gate", func(t *testing.T) {
		r := idle(t, change)
		lock := lockGate(r)
		start(r, "worker", "w")
		id := begin(r, r.Task("build", "change", "**"), func(task *pb.Report) bool { return strings.Contains(task.GetWaiting(), "waiting for its turn") })
		killCoordinators(r, id, isClaim)
		r.Must(lock.Close())
		delivers(t, r, id)
	})
	t.Run("for a toolhost", func(t *testing.T) {
		r := idle(t, change)
		id := r.Submit(r.Task("build", "change", "**"))
		killCoordinators(r, id, func(event *pb.Event) bool { return event.GetNotice().GetWaiting() })
		start(r, "toolhost", "t")
		start(r, "worker", "w")
		delivers(t, r, id)
	})
}
