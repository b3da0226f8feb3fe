package commands

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// readWait is below the time after which the bus takes a request for lost.
	readWait       = 3 * time.Second
	tunnelBytes    = 256 << 10
	maxConnections = 256
	// abandonedAfter drops a connection whose client has stopped asking.
	abandonedAfter = time.Minute
)

// tunnels holds the connections that people have forwarded into one conversation's sandbox.
type tunnels struct {
	dial func(port int) (net.Conn, error)
	// used is called when a person sends something.
	used func()

	mu          sync.Mutex
	connections map[string]*tunnel
}

type tunnel struct {
	net.Conn
	expiry *time.Timer
}

func newTunnels(dial func(port int) (net.Conn, error), used func()) *tunnels {
	return &tunnels{dial: dial, used: used, connections: map[string]*tunnel{}}
}

func closed(reason string) *pb.Tunnel { return &pb.Tunnel{Operation: &pb.Tunnel_Close{Close: reason}} }

func (t *tunnels) handle(request *pb.Tunnel) *pb.Tunnel {
	id := request.GetConnection()
	if port := request.GetOpen(); port != 0 {
		return t.open(id, int(port))
	}
	t.mu.Lock()
	conn := t.connections[id]
	t.mu.Unlock()
	if conn == nil {
		return closed("the connection has ended")
	}
	conn.expiry.Reset(abandonedAfter)
	var err error
	switch operation := request.GetOperation().(type) {
	case *pb.Tunnel_Read:
		return conn.read()
	case *pb.Tunnel_Data:
		t.used()
		_ = conn.SetWriteDeadline(time.Now().Add(readWait)) // if this fails, so does the write
		_, err = conn.Write(operation.Data)
	case *pb.Tunnel_End:
		err = conn.Conn.(*net.TCPConn).CloseWrite()
	default:
		t.drop(id)
	}
	if err != nil {
		return closed(err.Error())
	}
	return new(pb.Tunnel)
}

func (t *tunnels) open(id string, port int) *pb.Tunnel {
	conn, err := t.dial(port)
	if err != nil {
		return closed(err.Error())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.connections) >= maxConnections || t.connections[id] != nil {
		_ = conn.Close()
		return closed(fmt.Sprintf("a sandbox takes %d forwarded connections at a time", maxConnections))
	}
	t.connections[id] = &tunnel{conn, time.AfterFunc(abandonedAfter, func() { t.drop(id) })}
	return new(pb.Tunnel)
}

func (c *tunnel) read() *pb.Tunnel {
	_ = c.SetReadDeadline(time.Now().Add(readWait)) // if this fails, so does the read
	buffer := make([]byte, tunnelBytes)
	switch n, err := c.Read(buffer); {
	case n > 0, errors.Is(err, os.ErrDeadlineExceeded):
		return &pb.Tunnel{Operation: &pb.Tunnel_Data{Data: buffer[:n]}}
	default:
		return &pb.Tunnel{Operation: &pb.Tunnel_End{End: true}}
	}
}

func (t *tunnels) drop(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if conn := t.connections[id]; conn != nil {
		conn.expiry.Stop()
		_ = conn.Close()
		delete(t.connections, id)
	}
}

func (t *tunnels) close() {
	t.mu.Lock()
	open := slices.Collect(maps.Keys(t.connections))
	t.mu.Unlock()
	for _, id := range open {
		t.drop(id)
	}
}
