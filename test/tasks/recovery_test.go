package tasks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
	"github.com/errand/errand/worker"
)

// start runs one role on a connection of its own, with its name as its API key.
func start(r *rig.Rig, role, name string) *system.System {
	r.Key = name
	all := r.Roles(r.Connect(bus.Options{}))
	return r.Start(map[string]system.Roles{
		"coordinator": {Coordinator: all.Coordinator}, "worker": {Worker: all.Worker, Pool: all.Pool}, "toolhost": {Toolhost: all.Toolhost},
	}[role])
}

func keys(requests []*request) string {
	var all []string
	for _, q := range requests {
		all = append(all, q.Key)
	}
	return strings.Join(all, " ")
}

func TestADrainingWorkerFinishesItsModelCallAndHandsOver(t *testing.T) {
	held := newLatch()
	r := rig.Idle(t, held.at(1, steps(edit("a.txt", "alpha", "one"), edit("a.txt", "one", "one two"), say("Done."))), t.TempDir())
	start(r, "coordinator", "c")
	start(r, "toolhost", "t")
	r.Key = "first"
	host := *r.Roles(r.Connect(bus.Options{})).Worker
	drain, beginDrain := context.WithCancel(r.Ctx)
	host.Drain, host.Ready = drain, func() {}
	left := make(chan error)
	go func() { left <- worker.Run(r.Ctx, host, bus.DefaultPool) }()

	id := r.Submit(r.Task("build", "change", "**"))
	held.wait(r)
	beginDrain()
	held.open()
	r.Must(<-left)
	start(r, "worker", "second")
	equal(t, "takeovers", r.Wait(id).GetRuns()[0].GetTakeovers(), 0)
	equal(t, "the file", r.Get("a.txt"), "one two\n")
	equal(t, "who asked", keys(asked(r, "change")), "first first second")
}

func TestACoordinatorThatWaitsHandsOverAtOnce(t *testing.T) {
	held := newLatch()
	r := rig.Idle(t, cast{"lead": acceptingLead(spawn("build", "part")), "part": held.at(1, steps(edit("a.txt", "alpha", "A"), say("Done.")))}.play, t.TempDir())
	first := start(r, "coordinator", "first")
	start(r, "toolhost", "t")
	start(r, "worker", "w")
	id := r.Submit(r.Task("", "lead", "**"))
	held.wait(r)
	r.Until(id, func(task *pb.Report) bool { return task.GetAnswer() != "" })
	r.Must(first.Drain())
	start(r, "coordinator", "second") // it publishes the sub-agent's job again
	held.open()
	r.Wait(id)
	equal(t, "the file", r.Get("a.txt"), "A\n")
	equal(t, "who asked for the lead", keys(asked(r, "lead")), "first first second second")
	equal(t, "who asked for the sub-agent", keys(asked(r, "part")), "w w")
}

func TestAFencedWorkerAndAFencedLeadChangeNothing(t *testing.T) {
	held := newLatch()
	r := rig.New(t, held.at(1, steps(edit("a.txt", "alpha", "one"), edit("a.txt", "one", "zombie"), say("Done."))))
	id := r.Submit(r.Task("build", "change"))
	held.wait(r)
	subject := bus.RunJournal(id, ids.Run(id, 0, 0))
	last, err := r.Bus.Last(r.Ctx, subject)
	r.Must(err)
	rival, late := r.Bus.Appender(subject, last.GetSequence()), r.Bus.Appender(subject, last.GetSequence())
	finished := &pb.RunFinished{Reason: pb.StopReason_STOP_REASON_STOPPED}
	r.Must(rival.Append(r.Ctx, &pb.Event{Kind: &pb.Event_RunFinished{RunFinished: finished}}))
	if err := late.Append(r.Ctx, &pb.Event{Kind: &pb.Event_RunFinished{RunFinished: finished}}); !errors.Is(err, bus.ErrFenced) {
		t.Errorf("a second writer got %v", err)
	}
	held.open()
	task := r.Wait(id)
	equal(t, "steps", task.GetRuns()[0].GetSteps(), 1)

	response, err := bus.Toolhost{Bus: r.Bus, Workspace: rig.Name}.Gate(r.Ctx, &pb.GateRequest{
		Task: id, Writer: late.Writer(), Operation: &pb.GateRequest_Accept{Accept: &pb.Decision{Proposals: []string{task.GetProposals()[0].GetId()}}},
	})
	r.Must(err)
	equal(t, "the accept was fenced", response.GetFenced() && !show(r, id).GetProposals()[0].GetAccepted(), true)
}

func TestEveryWaitSaysWhatItIsFor(t *testing.T) {
	r := rig.Idle(t, steps(read("a.txt"), say("Read.")), t.TempDir())
	id := r.Submit(r.Task("explore", "look"))
	for _, missing := range [][2]string{
		{"coordinator", "waiting for a coordinator"}, {"toolhost", "no toolhost serves workspace test"}, {"worker", "waiting for a worker in pool default"},
	} {
		r.Until(id, func(task *pb.Report) bool {
			return task.GetWaiting() == missing[1] || slices.ContainsFunc(task.GetRuns(), func(run *pb.Run) bool { return run.GetWaiting() == missing[1] })
		})
		start(r, missing[0], missing[0])
	}
	equal(t, "answer", r.Wait(id).GetAnswer(), "Read.")
}

func TestATaskCanBeStoppedThoughNoWorkerEverTookItsRun(t *testing.T) {
	r := rig.Idle(t, steps(say("Unused.")), t.TempDir())
	start(r, "coordinator", "c")
	start(r, "toolhost", "t")
	id := r.Submit(r.Task("explore", "look"))
	r.Until(id, func(task *pb.Report) bool { return len(task.GetRuns()) > 0 })
	r.Must(r.Client.Stop(r.Ctx, id))
	equal(t, "ending", ending(r.Wait(id).GetRuns()[0]), "CANCELLED STOPPED")
}

func TestASecondToolhostWithAnotherFolderIsRefused(t *testing.T) {
	r := rig.New(t, steps(say("Unused.")))
	rival := r.Roles(r.Connect(bus.Options{})).Toolhost
	rival.Dir = t.TempDir()
	if _, err := system.Start(r.Ctx, system.Roles{Toolhost: rival}); !errors.Is(err, bus.ErrNameTaken) {
		t.Errorf("got %v", err)
	}
}
