package tasks

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestAJobThatKillsEveryHolderFailsAtItsFifthClaim(t *testing.T) {
	// A lead's first holder gets as far as opening the task, which is progress.
	for role, c := range map[string]struct {
		agent   string
		victims int
	}{"worker": {"explore", 4}, "coordinator": {"", 5}} {
		t.Run(role, func(t *testing.T) {
			asking := make(chan struct{}, 10)
			r := shortLease(rig.Idle(t, func(ctx context.Context, _ *request) reply {
				asking <- struct{}{}
				<-ctx.Done()
				return say("Never heard.")
			}, t.TempDir()))
			start(r, "toolhost", "t")
			if role == "worker" {
				start(r, "coordinator", "c")
			}
			id := r.Submit(r.Task(c.agent, "look"))
			for range c.victims {
				victim := start(r, role, "victim")
				select {
				case <-asking:
				case <-r.Ctx.Done():
					t.Fatal("the job failed too soon")
				}
				r.Must(victim.Stop())
			}
			start(r, role, "survivor")
			contains(t, "error", r.Wait(id).GetError(), "claimed 5 times")
			equal(t, "model calls", len(r.Model.Requests()), c.victims)
		})
	}
}

// killHolders has six processes of a role take a journal in turn, and stops each, with no handover, once it has stored an event that qualifies.
func killHolders(r *rig.Rig, role string, journal bus.Subject, qualifies func(*pb.Event) bool) {
	for range 6 {
		end, err := r.Bus.End(r.Ctx)
		r.Must(err)
		victim := start(r, role, "victim")
		r.Must(r.Bus.Follow(r.Ctx, journal, end, func(event *pb.Event) error {
			if qualifies(event) {
				return bus.ErrEnough
			}
			return nil
		}))
		r.Must(victim.Stop())
	}
	start(r, role, "survivor")
}

func isWait(event *pb.Event) bool { return event.GetNotice().GetWaiting() }

func isClaim(event *pb.Event) bool { return event.GetClaimed() != nil }

func TestATaskThatOnlyWaitsOutlivesItsHolders(t *testing.T) {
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
		killHolders(r, "coordinator", bus.LeadJournal(id), isClaim)
		start(r, "worker", "w")
		delivers(t, r, id)
	})
	t.Run("for a slow step", func(t *testing.T) {
		held := newLatch()
		r := idle(t, held.at(1, change))
		start(r, "toolhost", "t")
		start(r, "worker", "w")
		id := begin(r, r.Task("build", "change", "**"), func(task *pb.Report) bool { return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetSteps() > 0 })
		killHolders(r, "coordinator", bus.LeadJournal(id), isClaim)
		held.open()
		delivers(t, r, id)
	})
	t.Run("for the gate", func(t *testing.T) {
		r := idle(t, change)
		lock := lockGate(r)
		start(r, "worker", "w")
		id := begin(r, r.Task("build", "change", "**"), func(task *pb.Report) bool { return strings.Contains(task.GetWaiting(), "waiting for its turn") })
		killHolders(r, "coordinator", bus.LeadJournal(id), isClaim)
		r.Must(lock.Close())
		delivers(t, r, id)
	})
	t.Run("for its reservation", func(t *testing.T) {
		r := idle(t, cast{"lead": acceptingLead(spawn("build", "change")), "change": change}.play)
		start(r, "toolhost", "t")
		task := r.Task("", "lead", "**")
		r.Config.Models = map[string]config.Model{scripted.Model: {ID: scripted.Model, InputPrice: new(1.0), OutputPrice: new(1.0)}}
		task.Limits = &pb.Limits{CostUsd: 10}
		id := begin(r, task, func(task *pb.Report) bool { return len(task.GetRuns()) > 1 && task.GetRuns()[1].GetWaiting() != "" })
		killHolders(r, "worker", bus.RunJournal(id, show(r, id).GetRuns()[1].GetId()), isWait)
		start(r, "coordinator", "c")
		delivers(t, r, id)
	})
	t.Run("for a toolhost", func(t *testing.T) {
		r := idle(t, change)
		id := r.Submit(r.Task("build", "change", "**"))
		killHolders(r, "coordinator", bus.LeadJournal(id), isWait)
		start(r, "toolhost", "t")
		start(r, "worker", "w")
		delivers(t, r, id)
	})
}
