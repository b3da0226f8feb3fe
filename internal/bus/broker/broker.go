// Package broker is the nats-server embedded in the binary, and the way that
// commands on one machine find it or start it.
package broker

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/errand/errand/internal/bus"
)

// IdleExit is how long the broker outlives its last client.
const IdleExit = 30 * time.Second

const (
	// A store of any size must have time to recover.
	startPatience = 2 * time.Minute
	pollEvery     = time.Millisecond
)

// Start runs a server on a store folder, for connections made in process. The
// caller must be the folder's only user: the server takes no lock, and two lose data.
func Start(store string) (*server.Server, error) {
	if err := refuseDamage(store); err != nil {
		return nil, err
	}
	broker, _, err := start(store)
	return broker, err
}

// start also returns where the first failure of the disk is told.
func start(store string) (*server.Server, <-chan error, error) {
	broker, err := server.NewServer(&server.Options{
		ServerName: "errand",
		JetStream:  true,
		StoreDir:   store,
		// The default is a share of the room at the start, and would outlast a full disk.
		JetStreamMaxStore: math.MaxInt64 / 2,
		// No port: file modes guard the socket, where any local user could reach a port.
		DontListen: true,
		// Signals are the command's to handle.
		NoSigs: true,
		// Thousands of runs share one connection, and a burst of reads must not cut it.
		MaxPending: 512 << 20,
	})
	if err != nil {
		return nil, nil, fmt.Errorf("configure the broker: %w", err)
	}
	failure := newFailureLog()
	broker.SetLogger(failure, false, false)
	broker.Start()
	if fatal := failure.fatal.Load(); fatal != nil {
		broker.Shutdown()
		if err := checkRoom(store); err != nil { // the server does not say why a folder is not writable
			return nil, nil, bus.Unwritable(err.Error())
		}
		return nil, nil, fmt.Errorf("start the broker: %s", *fatal)
	}
	select {
	case cause := <-failure.unwritable: // a stream may have been left out
		broker.Shutdown()
		return nil, nil, bus.Unwritable(cause.Error())
	default:
		return broker, failure.unwritable, nil
	}
}

// Serve is the detached broker of a state folder. It returns when ctx ends, after idle time without
// a client, once a disk that failed has room again, or at once if another broker serves the folder.
func Serve(ctx context.Context, stateDir string, idle time.Duration) error {
	lock, socket, err := acquire(ctx, stateDir)
	if lock == nil {
		return err
	}
	defer lock.Close()

	pidFile := filepath.Join(stateDir, "broker.pid")
	_ = os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600) // a full disk can still be read
	defer os.Remove(pidFile)
	if err := refuseDamage(stateDir); err != nil {
		return err
	}
	broker, unwritable, err := start(stateDir)
	if err != nil {
		return err
	}
	defer broker.Shutdown()

	_ = os.Remove(socket) // left by a broker that was killed; under the lock it is nobody's
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	go func() {
		select {
		case cause := <-unwritable:
			awaitRoom(ctx, broker, stateDir, cause)
			leave() // its clients start the next broker
		case <-ctx.Done():
		}
	}()
	return bridge(ctx, listener, broker, idle)
}

// acquire waits for a state folder's lock while its holder is starting or leaving. It returns none once the holder serves.
func acquire(ctx context.Context, stateDir string) (lock *flock.Flock, socket string, err error) {
	if socket, err = prepare(stateDir); err != nil {
		return nil, "", err
	}
	lock = flock.New(filepath.Join(stateDir, "broker.lock"))
	for deadline := time.Now().Add(startPatience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(10 * pollEvery) {
		if held, err := lock.TryLock(); err != nil {
			return nil, "", err
		} else if held {
			return lock, socket, nil
		}
		if conn, err := net.Dial("unix", socket); err == nil {
			return nil, "", conn.Close()
		}
	}
	return nil, "", fmt.Errorf("another process holds %s and does not serve", lock.Path())
}

// bridge joins each client of the socket to the server, which has no Unix listener of its own.
func bridge(ctx context.Context, listener net.Listener, broker *server.Server, idle time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals, failed := make(chan int), make(chan error, 1)
	count := func(change int) {
		select {
		case arrivals <- change:
		case <-ctx.Done():
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				failed <- err
				return
			}
			count(+1)
			go func() {
				defer count(-1)
				join(client, broker)
			}()
		}
	}()
	for clients := 0; ; {
		var expired <-chan time.Time
		if clients == 0 {
			expired = time.After(idle)
		}
		select {
		case change := <-arrivals:
			clients += change
		case err := <-failed:
			return err
		case <-expired:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func join(client net.Conn, broker *server.Server) {
	defer client.Close()
	inner, err := broker.InProcessConn()
	if err != nil {
		return // shutting down; the client starts another
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, client) // either end may hang up
	}()
	_, _ = io.Copy(client, inner)
}
