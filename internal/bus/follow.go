package bus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	feedBacklog = 64
	// These bound the wait for an event whose push was lost: in an election, or
	// on its way to a lone server, which may be a leaf of others.
	recheckCluster = 5 * time.Second
	recheckServer  = time.Minute
)

// Follower passes on each event of a subject once. The log pushes events as
// they are stored; whatever a push may have missed is read from the log itself.
type Follower struct {
	bus     *Bus
	subject Subject
	each    func(*pb.Event) error
	feed    chan *nats.Msg
	sub     *nats.Subscription
	link    context.Context
	dropped int
	// cursor is the sequence up to which every event has been passed on.
	cursor uint64
	// latest is the last sequence passed on for each subject. It is nil where order across subjects matters.
	latest map[string]uint64
	// reached has how far the log was known to go before each of the latest reads, oldest first.
	reached [confirmations]uint64
}

// confirmations is how many reads must find nothing up to a sequence before it is not searched again.
// A deposed leader that has just been thawed can pass confirmLeader, and what one answer of its skipped would be lost for good.
const confirmations = 3

// Follow passes on the events after a sequence in the log's order, until ctx ends or each fails.
func (b *Bus) Follow(ctx context.Context, subject Subject, after uint64, each func(*pb.Event) error) error {
	follower := &Follower{bus: b, subject: subject, each: each, cursor: after}
	if err := follower.start(ctx); err != nil {
		return unlessEnough(err)
	}
	return follower.Run(ctx)
}

// Track passes on the events so far and returns a Follower for the rest, to be
// run or closed. It keeps order only within each subject, which saves a read per event.
func (b *Bus) Track(ctx context.Context, subject Subject, each func(*pb.Event) error) (*Follower, error) {
	follower := &Follower{bus: b, subject: subject, each: each, latest: map[string]uint64{}}
	return follower, follower.start(ctx)
}

func (f *Follower) start(ctx context.Context) (err error) {
	f.feed = make(chan *nats.Msg, feedBacklog)
	if f.sub, err = f.bus.conn.ChanSubscribe(f.subject.feed(), f.feed); err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	if err := f.catchUp(ctx); err != nil {
		unsubscribe(f.sub)
		return err
	}
	return nil
}

// Close ends a Follower that is not run.
func (f *Follower) Close() { unsubscribe(f.sub) }

// Run passes on events until ctx ends or the function that takes them fails.
func (f *Follower) Run(ctx context.Context) (err error) {
	defer unsubscribe(f.sub)
	for recheck := f.bus.recheck(); err == nil; {
		select {
		case msg := <-f.feed:
			err = f.push(ctx, msg)
			if dropped, _ := f.sub.Dropped(); err == nil && dropped != f.dropped {
				err = f.catchUp(ctx)
			}
		case <-f.link.Done():
			err, recheck = f.catchUp(ctx), f.bus.recheck()
		case <-recheck:
			err, recheck = f.recheck(ctx), f.bus.recheck()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return unlessEnough(err)
}

// recheck has jitter: the followers of a batch start together, and their reads would stall the server together.
func (b *Bus) recheck() <-chan time.Time {
	wait := recheckCluster
	if b.embedded {
		return nil
	} else if b.standalone() {
		wait = recheckServer
	}
	return time.After(wait/2 + rand.N(wait))
}

func (f *Follower) push(ctx context.Context, msg *nats.Msg) error {
	message := stored{logPrefix + strings.TrimPrefix(msg.Subject, feedPrefix), sequenceHeader(msg, jetstream.SequenceHeader), msg.Header, msg.Data}
	switch {
	case message.sequence == 0: // garbled
		return f.catchUp(ctx)
	case message.sequence <= max(f.cursor, f.latest[message.subject]):
		return nil
	case message.sequence == f.cursor+1:
		f.cursor++
	case f.latest == nil || f.latest[message.subject] != sequenceHeader(msg, jetstream.LastSequenceHeader):
		return f.catchUp(ctx)
	}
	return f.pass(ctx, message)
}

// read passes on what the log has, and returns how far it was known to go before.
func (f *Follower) read(ctx context.Context) (reached uint64, err error) {
	f.link = f.bus.currentLink()
	f.dropped, _ = f.sub.Dropped() // fails only once closed, as the read then does
	reached = f.bus.reached.Load()
	f.cursor, err = f.bus.scan(ctx, logStream, string(f.subject), f.cursor, func(message stored) error {
		if message.sequence <= f.latest[message.subject] {
			return nil
		}
		return f.pass(ctx, message)
	})
	return reached, err
}

func (f *Follower) catchUp(ctx context.Context) error {
	_, err := f.read(ctx)
	return err
}

// recheck also moves the cursor over other subjects' events, or a long wait would search ever more of the log.
func (f *Follower) recheck(ctx context.Context) error {
	reached, err := f.read(ctx)
	if err == nil {
		copy(f.reached[:], append(f.reached[1:], reached))
		f.cursor = max(f.cursor, f.reached[0])
	}
	return err
}

func (f *Follower) pass(ctx context.Context, message stored) error {
	if f.latest != nil {
		f.latest[message.subject] = message.sequence
	}
	event, err := f.bus.decodeEvent(ctx, message)
	if err != nil {
		return err
	}
	return f.each(event)
}

// OnChange calls changed with the task of each event pushed from now on, and
// with "" where pushes may have been lost, until ctx ends.
func (b *Bus) OnChange(ctx context.Context, subject Subject, changed func(task string)) error {
	sub, err := b.conn.Subscribe(subject.feed(), func(msg *nats.Msg) {
		task, _, _ := strings.Cut(strings.TrimPrefix(msg.Subject, feedPrefix), ".")
		changed(task)
	})
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	go func() {
		defer unsubscribe(sub)
		for ctx.Err() == nil && !b.conn.IsClosed() {
			select {
			case <-b.currentLink().Done():
				changed("")
			case <-ctx.Done():
			}
		}
	}()
	return nil
}

// Stream sends a piece of a reply to whoever is watching. It may be lost.
func (b *Bus) Stream(task string, delta *pb.Delta) {
	if data, err := proto.Marshal(delta); err == nil {
		_ = b.conn.Publish(livePrefix+token(task)+"."+token(delta.GetRun()), data) // the journal gets the whole reply
	}
}

// OnStream passes on a task's deltas until ctx ends.
func (b *Bus) OnStream(ctx context.Context, task string, each func(*pb.Delta)) error {
	sub, err := b.conn.Subscribe(livePrefix+token(task)+".*", func(msg *nats.Msg) {
		if delta := new(pb.Delta); proto.Unmarshal(msg.Data, delta) == nil {
			each(delta)
		}
	})
	if err != nil {
		return fmt.Errorf("follow replies: %w", err)
	}
	context.AfterFunc(ctx, func() { unsubscribe(sub) })
	return nil
}

func (s Subject) feed() string { return feedPrefix + strings.TrimPrefix(string(s), logPrefix) }

func unsubscribe(sub *nats.Subscription) {
	_ = sub.Unsubscribe() // fails only if it is gone already
}
