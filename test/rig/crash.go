package rig

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Crash is a connection to a server that is cut at a chosen message, as if its process had been killed there.
type Crash struct {
	server *server.Server
	fatal  func(frame []byte) bool
	lands  bool
	// Dead is closed once the connection is cut.
	Dead chan struct{}
}

// CrashAt asks fatal about each operation that the client sends. If lands, the fatal one still reaches the server.
func CrashAt(server *server.Server, lands bool, fatal func(frame []byte) bool) *Crash {
	return &Crash{server: server, fatal: fatal, lands: lands, Dead: make(chan struct{})}
}

// Options returns those that make a NATS connection go through it.
func (c *Crash) Options() []nats.Option {
	return []nats.Option{nats.InProcessServer(c), nats.NoReconnect()}
}

// InProcessConn implements nats.InProcessConnProvider.
func (c *Crash) InProcessConn() (net.Conn, error) {
	server, err := c.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	client, relay := net.Pipe()
	go func() { _, _ = io.Copy(relay, server) }()
	go func() {
		defer close(c.Dead)
		defer relay.Close()
		defer server.Close()
		for frames := bufio.NewReader(relay); ; {
			frame, err := readFrame(frames)
			last := err != nil || c.fatal(frame)
			if !last || c.lands {
				_, _ = server.Write(frame)
			}
			if last {
				return
			}
		}
	}()
	return client, nil
}

// readFrame returns one operation of the NATS protocol, with its payload.
func readFrame(from *bufio.Reader) ([]byte, error) {
	line, err := from.ReadBytes('\n')
	words := strings.Fields(string(line))
	if err != nil || !strings.HasSuffix(words[0], "PUB") {
		return line, err
	}
	size, _ := strconv.Atoi(words[len(words)-1])
	payload := make([]byte, size+len("\r\n"))
	_, err = io.ReadFull(from, payload)
	return append(line, payload...), err
}

// WritesLog reports whether an operation stores an event.
func WritesLog(frame []byte) bool { return bytes.HasPrefix(frame, []byte("HPUB errand.log.")) }
