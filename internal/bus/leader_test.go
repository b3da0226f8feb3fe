package bus_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
)

func TestALeaderThatIsCutOffIsNotBelieved(t *testing.T) {
	c := newCluster(t)
	c.connectTo(c.servers[0], zerolog.Nop())
	leader, other := c.leader()
	waiting, waits := context.WithCancel(c.ctx)
	defer waits()
	reader := c.connectTo(leader, zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { waits() })))
	writer := c.connectTo(other, zerolog.Nop())

	c.cut.Store(&partition{leader, waiting.Done()}) // the network mends once the reader says that it waits
	subject := bus.JournalOf("task", "run")
	_, err := writer.Create(c.ctx, subject, notice("stored by the new leader"))
	c.must(err)

	last, err := reader.Last(c.ctx, subject)
	c.must(err)
	equal(t, "the latest event", last.GetNotice().GetText(), "stored by the new leader")
}

func TestWhichLeaderIsUndisputed(t *testing.T) {
	const never, lately, long = 0, time.Second, 5 * time.Second
	for name, c := range map[string]struct {
		age, near, far time.Duration
		want           bool
	}{
		"it hears from all":                          {time.Second, lately, lately, true},
		"it hears from nobody":                       {time.Hour, long, long, false},
		"a far server is silent":                     {time.Second, lately, never, true},
		"the nearest may be the old leader":          {time.Second, never, lately, false},
		"the nearest would have stepped down by now": {time.Minute, never, lately, true},
	} {
		now := time.Now()
		cluster := &jetstream.ClusterInfo{
			LeaderSince: new(now.Add(-c.age)), Replicas: []*jetstream.PeerInfo{{Name: "near", Active: c.near}, {Name: "far", Active: c.far}},
		}
		equal(t, name, bus.Undisputed(cluster, now, "near"), c.want)
	}
	growing := &jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{{Name: "near", Pending: true}, {Name: "far", Pending: true}}}
	equal(t, "its replicas have yet to join", bus.Undisputed(growing, time.Now(), "near"), true)
	equal(t, "it has no replicas", bus.Undisputed(new(jetstream.ClusterInfo), time.Now(), "near"), true)
}
