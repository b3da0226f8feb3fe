// Package bus is errand's use of NATS: streams, journals, leases, blobs and
// calls between roles. It is the only package that spells a subject.
//
// Every operation waits out a lost connection or an election, until its context ends.
package bus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
)

// Options say how to reach the bus.
type Options struct {
	URL string
	// NATS adds credentials, TLS or a dialer.
	NATS []nats.Option
	// Patient waits for a server that is not up yet, as a role must. A command fails at once.
	Patient bool
	// Embedded says that the server is the local broker, which loses no
	// message while a connection lasts.
	Embedded bool
	// Private keeps this connection's jobs and calls to the roles that share it.
	Private bool
	// Replicas and MaxBytes configure the streams. Zero leaves them as they
	// are, or creates them with one replica and no limit.
	Replicas int
	MaxBytes int64
	// OnUnwritable, if set, is told whenever the local broker's disk refuses a write of this connection.
	OnUnwritable func(error)
	// Sync makes the local broker's store durable. It is nil for a cluster, whose servers' own settings decide that.
	Sync func() error
	Log  zerolog.Logger
}

// Bus is a connection to errand's streams. It is safe for concurrent use.
type Bus struct {
	conn          *nats.Conn
	js            jetstream.JetStream
	api           string
	embedded      bool
	private       string
	holder        string
	log           zerolog.Logger
	replies       replies
	feed          *feed
	consumerCache consumerCache
	holders       holders
	// ownToolhosts has those that serve on this connection, by workspace.
	ownToolhosts sync.Map
	self         atomic.Pointer[login]
	// reached is a sequence that the log is known to have, and a recent one while events come and go.
	reached atomic.Uint64
	reading chan struct{}

	pools                  sync.Map
	roomCheck, leaderCheck checkCache

	onUnwritable func(error)
	sync         func() error

	mu sync.Mutex
	// link lasts as long as the current connection to a server.
	link    context.Context
	cutLink context.CancelFunc
	disk    disk
}

// Connect reaches the server and opens the store, creating it if need be.
func Connect(ctx context.Context, options Options) (*Bus, error) {
	host, _ := os.Hostname() // only a label
	b := &Bus{embedded: options.Embedded, holder: fmt.Sprintf("%s:%d", host, os.Getpid()), log: options.Log, reading: make(chan struct{}, readsAtOnce)}
	b.roomCheck, b.leaderCheck, b.feed = newCheckCache(), newCheckCache(), newFeed()
	b.link, b.cutLink = context.WithCancel(context.Background())
	b.disk, b.onUnwritable, b.sync = b.disk.next(), options.OnUnwritable, options.Sync
	if options.Private {
		b.private = privatePrefix + ids.Random()
	}
	var err error
	if b.conn, err = nats.Connect(options.URL, append(b.natsOptions(options.Patient), options.NATS...)...); err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	b.feed.conn = b.conn
	err = b.replies.listen(b.conn)
	if err == nil && b.embedded {
		err = b.listenToDisk()
	}
	if err == nil {
		err = b.openStore(ctx, options)
	}
	if err != nil {
		b.conn.Close()
		return nil, err
	}
	return b, nil
}

func (b *Bus) natsOptions(patient bool) []nats.Option {
	return []nats.Option{
		nats.Name("errand " + b.holder),
		nats.RetryOnFailedConnect(patient),
		// The default closes for good after two minutes, or two refused logins.
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(250 * time.Millisecond),
		// Fail a publish while disconnected: buffered, an ack could arrive after the job has a new holder.
		nats.ReconnectBufSize(-1),
		// The default takes minutes to notice a partition.
		nats.PingInterval(3 * time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(10 * time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			b.log.Warn().Err(err).Msg("lost the connection to NATS")
			b.markReconnected()
		}),
		nats.ReconnectHandler(func(*nats.Conn) { b.log.Warn().Msg("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			told := errors.Is(err, nats.ErrPermissionViolation) && b.replies.deny(err) // the caller would see only a timeout
			if !told && !errors.Is(err, nats.ErrSlowConsumer) {                        // followers read what they dropped
				b.log.Warn().Err(err).Msg("NATS reports an error")
			}
		}),
	}
}

// markReconnected ends open requests and pulls, which the server has forgotten, and has followers read what they miss.
func (b *Bus) markReconnected() {
	defer b.feed.markAllMissed()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cutLink()
	b.disk = b.disk.next()
	b.link, b.cutLink = context.WithCancel(context.Background())
}

func (b *Bus) currentLink() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.link
}

// Close sends what is buffered, acks above all, and disconnects.
func (b *Bus) Close() {
	if b.conn.IsConnected() {
		_ = b.conn.FlushTimeout(time.Second) // a lost ack only means a redelivery
	}
	b.conn.Close()
	b.markReconnected()
	b.feed.close()
}

// Sync makes all that has been stored survive a power cut. It comes before and after each effect outside errand, and at a task's end.
func (b *Bus) Sync() error {
	if b.sync == nil {
		return nil
	}
	return b.sync()
}

// Connected reports whether a server is in reach now.
func (b *Bus) Connected() bool { return b.conn.IsConnected() }

// standalone reports whether the server is known to be no part of a cluster. While the connection is down, it is not.
func (b *Bus) standalone() bool { return b.conn.ConnectedClusterName() == "" && b.conn.IsConnected() }

// Server names the server in reach, without any password.
func (b *Bus) Server() string {
	if b.embedded {
		return "the local broker"
	}
	return b.conn.ConnectedAddr()
}

// Embedded reports whether the server is the local broker.
func (b *Bus) Embedded() bool { return b.embedded }

// Holder names this process in claims and pings.
func (b *Bus) Holder() string { return b.holder }

// errAgain marks a failure that time may mend.
var errAgain = errors.New("NATS is not answering")

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
	warnEvery    = 30 * time.Second
	// quietFor is how long a wait may last before anyone is told of it.
	quietFor = 2 * time.Second
)

// retry repeats an attempt for as long as it fails with errAgain.
func (b *Bus) retry(ctx context.Context, attempt func() error) error {
	var warnAt time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		switch {
		case !errors.Is(err, errAgain):
			return err
		case b.conn.IsClosed():
			return nats.ErrConnectionClosed
		case warnAt.IsZero():
			warnAt = time.Now().Add(quietFor)
		case time.Now().After(warnAt) && !errors.Is(err, errUnserved):
			warnAt = time.Now().Add(warnEvery)
			b.log.Warn().Err(err).AnErr("connection", b.conn.LastError()).Msg("still trying")
		}
		if err := contexts.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
