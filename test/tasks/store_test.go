package tasks

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestASubscriberSeesEveryEventOnceAndInOrder(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), read("b.txt"), say("Read.")))
	const tasks = 60
	submitted := make(chan error, tasks)
	for range tasks {
		go func() {
			_, err := r.Client.Submit(r.Ctx, r.Task("explore", "look"))
			submitted <- err
		}()
	}
	// It keeps leaving and coming back, while events pour in faster than its backlog holds.
	var last uint64
	leave := errors.New("leave")
	for closed := 0; closed < tasks; {
		err := r.Client.Events(r.Ctx, client.EventQuery{After: last, Follow: true}, func(event *pb.Event) error {
			if last++; event.GetSequence() != last {
				return fmt.Errorf("got event %d, want %d", event.GetSequence(), last)
			}
			if event.GetTaskClosed() != nil {
				if closed++; closed%20 == 0 {
					return leave
				}
			}
			return nil
		})
		if !errors.Is(err, leave) {
			t.Fatal(err)
		}
	}
	for range tasks {
		r.Must(<-submitted)
	}
}

func TestPruneKeepsWhatIsRecentOrWaiting(t *testing.T) {
	r := rig.New(t, cast{"look": steps(read("a.txt"), say("Read.")), "change": steps(edit("a.txt", "alpha", "A"), say("Done."))}.play)
	done, waiting := r.Run(r.Task("explore", "look")).GetId(), r.Run(r.Task("build", "change")).GetId()
	pruned, err := r.Client.Prune(r.Ctx, 1<<60)
	r.Must(err)
	equal(t, "recent tasks pruned", len(pruned.GetTasks()), 0)
	pruned, err = r.Client.Prune(r.Ctx, 0)
	r.Must(err)
	equal(t, "pruned and kept", fmt.Sprint(pruned.GetTasks(), pruned.GetKept()), fmt.Sprintf("[%s] [%s]", done, waiting))
	if _, err := r.Client.Report(r.Ctx, done); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("the pruned task gave %v", err)
	}
	_, err = r.Client.Approve(r.Ctx, waiting)
	r.Must(err)
	equal(t, "the file", r.Get("a.txt"), "A\n")
}

func TestACoordinatorPrunesByItself(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), say("Read.")))
	id := r.Run(r.Task("explore", "look")).GetId()
	roles, pruned := r.Roles(r.Connect(bus.Options{})), make(chan struct{})
	roles.Coordinator.Log = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "pruned" {
			close(pruned)
		}
	}))
	r.Must(r.Bus.SetRetention(r.Ctx, time.Nanosecond))
	r.Start(system.Roles{Coordinator: roles.Coordinator})
	select {
	case <-pruned:
	case <-r.Ctx.Done():
	}
	if _, err := r.Client.Report(r.Ctx, id); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("the old task gave %v", err)
	}
}

func TestAFullStoreRefusesNewTasksAndErasesNothing(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), say("Read.")))
	id := r.Run(r.Task("explore", "look")).GetId()
	log, err := jetStream(r).Stream(r.Ctx, "ERRAND_LOG")
	r.Must(err)
	limited := client.New(r.Connect(bus.Options{MaxBytes: int64(log.CachedInfo().State.Bytes) + 100}))
	if _, err := limited.Submit(r.Ctx, r.Task("explore", "look")); !errors.Is(err, client.ErrStoreFull) {
		t.Fatalf("got %v", err)
	}
	equal(t, "the stored answer", show(r, id).GetAnswer(), "Read.")
	_, err = limited.Prune(r.Ctx, 0)
	r.Must(err)
	_, err = limited.Submit(r.Ctx, r.Task("explore", "look"))
	r.Must(err)
}

func jetStream(r *rig.Rig) jetstream.JetStream {
	conn, err := nats.Connect("", nats.InProcessServer(r.Broker()), nats.NoReconnect())
	r.Must(err)
	js, err := jetstream.New(conn)
	r.Must(err)
	return js
}

func TestANewerStoreIsRefusedByName(t *testing.T) {
	r := rig.Idle(t, steps(say("Unused.")), t.TempDir())
	log, err := jetStream(r).Stream(r.Ctx, "ERRAND_LOG")
	r.Must(err)
	config := log.CachedInfo().Config
	config.Metadata["errand.format"] = "999"
	_, err = jetStream(r).UpdateStream(r.Ctx, config)
	r.Must(err)
	_, err = client.Connect(r.Ctx, "", nats.InProcessServer(r.Broker()))
	contains(t, "the error", fmt.Sprint(err), "999", "upgrade errand")
}

var writeStore = flag.String("write-store", "", "write a fixture of today's stored format to this new folder")

// storedScripts made every fixture, and carry on its interrupted task.
var storedScripts = cast{
	"lead":        acceptingLead(spawn("build", "part")),
	"part":        steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Edited both.")),
	"interrupted": steps(write("c.txt", "one\n"), edit("c.txt", "one", "one two"), say("Done.")),
}

func TestWriteStoreFixture(t *testing.T) {
	if *writeStore == "" {
		t.Skip("skipped: it runs only with -write-store, when the stored format changes")
	}
	held := newLatch()
	r := rig.Idle(t, cast{"lead": storedScripts["lead"], "part": storedScripts["part"], "interrupted": held.at(1, storedScripts["interrupted"])}.play, *writeStore)
	first := immortal(r)
	id, err := first.Submit(r.Ctx, r.Task("", "lead", "a.txt"))
	r.Must(err)
	equal(t, "proposals", states(r.Wait(id)), "a.txt applied, b.txt awaiting approval")
	_, err = first.Submit(r.Ctx, r.Task("build", "interrupted", "**"))
	r.Must(err)
	held.wait(r)
}

// A fixture is never rewritten or removed: users have stores like it.
func TestEveryEarlierStoreOpensWhole(t *testing.T) {
	fixtures, err := os.ReadDir("testdata")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(fixture.Name(), func(t *testing.T) {
			store := t.TempDir()
			if err := os.CopyFS(store, os.DirFS("testdata/"+fixture.Name())); err != nil {
				t.Fatal(err)
			}
			r := rig.Idle(t, storedScripts.play, store)
			r.Put("a.txt", "A\n")
			r.Must(r.Client.Events(r.Ctx, client.EventQuery{}, func(event *pb.Event) error {
				if event.GetKind() == nil {
					t.Errorf("event %d cannot be read", event.GetSequence())
				}
				return nil
			}))
			list, err := r.Client.Tasks(r.Ctx, rig.Name, 10)
			r.Must(err)
			interrupted, finished := list.GetTasks()[0], list.GetTasks()[1]
			equal(t, "the sub-agent's answer", finished.GetRuns()[1].GetAnswer(), "Edited both.")

			resume(r, interrupted.GetId())
			equal(t, "the resumed task's file", r.Get("c.txt"), "one two\n")
			equal(t, "its model calls", len(r.Model.Requests()), 2)
			client := immortal(r)
			_, err = client.Undo(r.Ctx, finished.GetId())
			r.Must(err)
			_, err = client.Approve(r.Ctx, finished.GetId())
			r.Must(err)
			equal(t, "files", strings.Join([]string{r.Get("a.txt"), r.Get("b.txt")}, ""), "alpha\nB\n")
		})
	}
}
