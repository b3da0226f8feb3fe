package tasks

import (
	"errors"
	"fmt"
	"io"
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
			last++
			if event.GetSequence() != last {
				return fmt.Errorf("got event %d, want %d", event.GetSequence(), last)
			}
			if event.GetTaskClosed() != nil {
				closed++
				if closed%20 == 0 {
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
