package coordinator

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	pb "github.com/errand/errand/proto/errand/v1"
)

func TestOnlyARetentionThatWasSetErasesTasks(t *testing.T) {
	server, err := broker.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Shutdown()
	b, err := bus.Connect(t.Context(), bus.Options{NATS: []nats.Option{nats.InProcessServer(server)}})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	closed := &pb.Event{Kind: &pb.Event_TaskClosed{TaskClosed: &pb.Report{Id: "task_old"}}}
	if _, err := b.Create(t.Context(), bus.Closing("task_old"), closed); err != nil {
		t.Fatal(err)
	}
	if retention, err := b.Retention(t.Context()); retention != 0 || err != nil {
		t.Fatalf("a new store has the retention %s (%v)", retention, err)
	}
	for _, step := range []struct {
		stored time.Duration
		pruned int
	}{{0, 0}, {time.Hour, 0}, {time.Nanosecond, 1}} {
		if err := b.SetRetention(t.Context(), step.stored); err != nil {
			t.Fatal(err)
		}
		if pruned, err := pruneExpired(t.Context(), b); err != nil || len(pruned.GetTasks()) != step.pruned {
			t.Errorf("%+v: pruned %v (%v)", step, pruned, err)
		}
	}
}
