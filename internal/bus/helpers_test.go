package bus_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	pb "github.com/errand/errand/proto/errand/v1"
)

// store is a real server, which a test can restart.
type store struct {
	t      *testing.T
	ctx    context.Context
	folder string

	mu     sync.Mutex
	server *server.Server
}

func newStore(t *testing.T) *store {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // turns a hang into a failure
	s := &store{t: t, ctx: ctx, folder: t.TempDir()}
	s.restart()
	t.Cleanup(func() { cancel(); s.server.Shutdown() })
	return s
}

func (s *store) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server != nil {
		s.server.Shutdown()
	}
	var err error
	s.server, err = broker.Start(s.folder)
	s.must(err)
}

func (s *store) InProcessConn() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.server.InProcessConn()
}

// connect opens a connection, as another process would.
func (s *store) connect() *bus.Bus {
	b, err := bus.Connect(s.ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(s)}})
	s.must(err)
	s.t.Cleanup(b.Close)
	return b
}

// raw reaches the streams without the bus.
func (s *store) raw() jetstream.JetStream {
	conn, err := nats.Connect("", nats.InProcessServer(s))
	s.must(err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	s.must(err)
	return js
}

func (s *store) messages(name string) uint64 {
	stream, err := s.raw().Stream(s.ctx, name)
	s.must(err)
	return stream.CachedInfo().State.Msgs
}

// background runs work until the test ends.
func (s *store) background(work func(context.Context) error) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(func() { cancel(); running.Wait() })
}

func (s *store) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *store) notices(b *bus.Bus, subject bus.Subject) (texts []string) {
	s.t.Helper()
	_, err := b.Read(s.ctx, subject, 0, func(event *pb.Event) error {
		texts = append(texts, event.GetNotice().GetText())
		return nil
	})
	s.must(err)
	return texts
}

func notice(text string) *pb.Event {
	return &pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Text: text}}}
}

func next[T any](s *store, from <-chan T) (value T) {
	s.t.Helper()
	select {
	case value = <-from:
	case <-s.ctx.Done():
		s.t.Fatal("nothing came")
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
