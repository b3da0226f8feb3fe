package bus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ondemand"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// followerBacklog is how many pushes wait for a slow follower. It reads the rest from the log.
	followerBacklog = 64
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
	// localTask is set by TrackJob, for a task whose runs are all in this process.
	localTask string
	each      func(*pb.Event) error
	sub       *nats.Subscription
	loop      ondemand.Loop
	// cursor is the sequence up to which every event has been passed on.
	cursor uint64
	// latest is the last sequence passed on for each subject. It is nil where order across subjects matters.
	latest map[string]uint64
	// reached has how far the log was known to go before each of the latest reads, oldest first.
	reached [confirmations]uint64
	// recheckAt is zero for never.
	recheckAt time.Time

	mu     sync.Mutex
	pushes []push
	missed bool
}

// confirmations is how many reads must find nothing up to a sequence before it is not searched again.
// A deposed leader that has just been thawed can pass confirmLeader, and what one answer of its skipped would be lost for good.
const confirmations = 3

// Follow passes on the events after a sequence in the log's order, until ctx ends or each fails.
func (b *Bus) Follow(ctx context.Context, subject Subject, after uint64, each func(*pb.Event) error) error {
	follower := &Follower{bus: b, subject: subject, each: each, cursor: after}
	if err := follower.open(ctx); err != nil {
		return unlessEnough(err)
	}
	ended := make(chan error, 1)
	follower.Start(ctx, func(err error) { ended <- err })
	return <-ended
}

// Track passes on the events so far and returns a Follower for the rest, to be
// started or closed. It keeps order only within each subject, which saves a read per event.
func (b *Bus) Track(ctx context.Context, subject Subject, each func(*pb.Event) error) (*Follower, error) {
	follower := &Follower{bus: b, subject: subject, each: each, latest: map[string]uint64{}}
	return follower, follower.open(ctx)
}

// TrackJob is Track for the whole log of a task that this process holds. Where no other process can have its runs,
// their events come straight from the writer, and are shared with it: neither may change them.
func (b *Bus) TrackJob(ctx context.Context, job Delivery, each func(*pb.Event) error) (*Follower, error) {
	follower := &Follower{bus: b, subject: TaskLog(job.GetTask()), each: each, latest: map[string]uint64{}}
	if b.embedded && job.Queue.Private() && job.GetEpoch() == 0 { // after a resume, the earlier command may still be writing
		follower.localTask = job.GetTask()
	}
	return follower, follower.open(ctx)
}

func (f *Follower) open(ctx context.Context) error {
	if err := f.bus.feed.add(f); err != nil {
		return err
	}
	err := f.catchUp(ctx)
	if err != nil {
		f.Close()
	}
	return err
}

// Close ends a Follower that is not started.
func (f *Follower) Close() { f.bus.feed.remove(f) }

// Start passes on events in the background until ctx ends or the function that takes them fails. Then it calls ended.
func (f *Follower) Start(ctx context.Context, ended func(error)) {
	f.scheduleRecheck()
	f.loop.Start(ctx, func() error { return f.step(ctx) }, func(err error) {
		f.Close()
		ended(unlessEnough(err))
	})
}

func (f *Follower) enqueue(next push) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pushes) < followerBacklog {
		f.pushes = append(f.pushes, next)
	} else {
		f.missed = true
	}
}

// markMissed has the log read, because a push may have been lost.
func (f *Follower) markMissed() {
	f.mu.Lock()
	f.missed = true
	f.mu.Unlock()
	f.loop.Wake()
}

func (f *Follower) step(ctx context.Context) error {
	f.mu.Lock()
	pushes, missed := f.pushes, f.missed
	f.pushes, f.missed = nil, false
	f.mu.Unlock()
	for _, next := range pushes {
		if err := f.take(ctx, next); err != nil {
			return err
		}
	}
	switch {
	case !f.recheckAt.IsZero() && !time.Now().Before(f.recheckAt):
		defer f.scheduleRecheck()
		return f.recheck(ctx)
	case missed:
		defer f.scheduleRecheck() // the connection may be to another server now
		return f.catchUp(ctx)
	}
	return nil
}

// scheduleRecheck has jitter: the followers of a batch start together, and their reads would stall the server together.
func (f *Follower) scheduleRecheck() {
	wait := recheckCluster
	if f.bus.embedded && f.localTask == "" {
		return
	} else if f.bus.standalone() {
		wait = recheckServer
	}
	wait = wait/2 + rand.N(wait)
	f.recheckAt = time.Now().Add(wait)
	f.loop.WakeAfter(wait)
}

func (f *Follower) take(ctx context.Context, next push) error {
	switch {
	case next.sequence == 0: // garbled
		return f.catchUp(ctx)
	case next.sequence <= max(f.cursor, f.latest[next.subject]):
		return nil
	case next.sequence == f.cursor+1:
		f.cursor++
	case f.latest == nil || f.latest[next.subject] != next.previous:
		return f.catchUp(ctx)
	}
	return f.pass(ctx, next)
}

// read passes on what the log has, and returns how far it was known to go before.
func (f *Follower) read(ctx context.Context) (reached uint64, err error) {
	reached = f.bus.reached.Load()
	f.cursor, err = f.bus.scan(ctx, logStream, string(f.subject), f.cursor, func(message stored) error {
		if message.sequence <= f.latest[message.subject] {
			return nil
		}
		return f.pass(ctx, push{stored: message})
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

func (f *Follower) pass(ctx context.Context, next push) (err error) {
	if f.latest != nil {
		f.latest[next.subject] = next.sequence
	}
	if next.event == nil {
		if next.event, err = f.bus.decodeEvent(ctx, next.stored); err != nil {
			return err
		}
	}
	return f.each(next.event)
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
