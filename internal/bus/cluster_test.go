package bus_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
)

// cluster is three real servers, whose routes pass through the test.
type cluster struct {
	*store
	servers []*server.Server
	cut     atomic.Pointer[partition]
}

// partition holds back all that passes to or from one server, until it is mended.
type partition struct {
	server *server.Server
	mended <-chan struct{}
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // turns a hang into a failure
	t.Cleanup(cancel)
	c := &cluster{store: &store{t: t, ctx: ctx}}
	var doors []net.Listener
	var routes []*url.URL
	for range 3 {
		door, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		t.Cleanup(func() { door.Close() })
		doors, routes = append(doors, door), append(routes, &url.URL{Scheme: "nats", Host: door.Addr().String()})
	}
	for number, door := range doors {
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("nats-", number), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Routes: routes,
			Cluster: server.ClusterOpts{
				Name: "errand", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: door.Addr().String(),
				Compression: server.CompressionOpts{Mode: server.CompressionOff},
			},
		})
		c.must(err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		c.servers = append(c.servers, s)
		go c.relay(door, s)
	}
	return c
}

func (c *cluster) relay(door net.Listener, to *server.Server) {
	for {
		in, err := door.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", to.ClusterAddr().String())
		if err != nil {
			in.Close()
			continue
		}
		route := &route{to: to}
		go c.pass(route, out, in)
		go c.pass(route, in, out)
	}
}

// route is one connection between two servers.
type route struct {
	to *server.Server
	// greeting has the id of the server that dialled.
	greeting atomic.Pointer[string]
}

func (r *route) touches(s *server.Server) bool {
	greeting := r.greeting.Load()
	return r.to == s || greeting != nil && strings.Contains(*greeting, s.ID())
}

func (c *cluster) pass(r *route, to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		size, err := from.Read(buffer)
		if first, _, _ := bytes.Cut(buffer[:size], []byte("\r\n")); bytes.HasPrefix(first, []byte("CONNECT")) {
			r.greeting.Store(new(string(first)))
		}
		if cut := c.cut.Load(); cut != nil && r.touches(cut.server) {
			<-cut.mended
		}
		if _, failed := to.Write(buffer[:size]); err != nil || failed != nil {
			return
		}
	}
}

func (c *cluster) connectTo(s *server.Server, log zerolog.Logger) *bus.Bus {
	b, err := bus.Connect(c.ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(s)}, Replicas: len(c.servers), Log: log})
	c.must(err)
	c.t.Cleanup(b.Close)
	return b
}

// leader returns the server that leads the log, and another.
func (c *cluster) leader() (leader, other *server.Server) {
	conn, err := nats.Connect("", nats.InProcessServer(c.servers[0]))
	c.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	c.must(err)
	log, err := js.Stream(c.ctx, bus.LogStream)
	c.must(err)
	number := slices.IndexFunc(c.servers, func(s *server.Server) bool { return s.Name() == log.CachedInfo().Cluster.Leader })
	return c.servers[number], c.servers[(number+1)%len(c.servers)]
}
