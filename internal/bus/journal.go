package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/version"
	pb "github.com/errand/errand/proto/errand/v1"
)

var (
	// ErrFenced means that another writer has the journal. The loser must send nothing more.
	ErrFenced = errors.New("another process has taken over")
	// ErrDuplicate means that the journal is bound to another copy of the job.
	ErrDuplicate = errors.New("the job is a duplicate")
)

// Appender appends to one subject, and only while nobody else has.
type Appender struct {
	bus     *Bus
	subject Subject
	writer  uint64
	key     []byte

	mu   sync.Mutex
	last uint64
}

// Appender returns a writer for a subject whose latest event has that sequence, zero if it has none.
func (b *Bus) Appender(subject Subject, last uint64) *Appender {
	key := []byte(rand.Text())
	return &Appender{bus: b, subject: subject, writer: writerOf(key), key: key, last: last}
}

// Key proves to a toolhost that a call is this writer's. It is never stored.
func (a *Appender) Key() []byte { return a.key }

// Writer is the mark on this journal's events. It is never zero.
func (a *Appender) Writer() uint64 { return a.writer }

// Claim shuts out the holder of the previous claim, which may be nil. The first
// claim binds the journal to its copy of the job; only a later epoch binds anew.
func (a *Appender) Claim(ctx context.Context, job Delivery, previous *pb.Claimed) (*pb.Event, error) {
	sequence := cmp.Or(job.GetOriginalSequence(), job.Sequence)
	if previous != nil && job.GetEpoch() <= previous.GetEpoch() && sequence != previous.GetJobSequence() {
		return nil, ErrDuplicate
	}
	event := &pb.Event{Kind: &pb.Event_Claimed{Claimed: &pb.Claimed{
		Holder: a.bus.holder, Version: version.String(), JobSequence: sequence, Epoch: job.GetEpoch(),
	}}}
	return event, a.Append(ctx, event)
}

// Append stores an event once, and labels it as a reader would find it.
func (a *Appender) Append(ctx context.Context, event *pb.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	previous := a.last
	err := a.store(ctx, event)
	a.bus.feed.deliverLocally(push{stored{subject: string(a.subject), sequence: a.last}, previous, event}, err)
	return err
}

func (a *Appender) store(ctx context.Context, event *pb.Event) error {
	event.Writer = a.writer
	msg, err := a.bus.packEvent(ctx, a.subject, event)
	if err != nil {
		return err
	}
	for {
		sequence, err := a.bus.storeAfter(ctx, msg, a.last)
		if !hasCode(err, codeWrongLastMessage) {
			if err == nil {
				a.last = sequence
				a.bus.reach(sequence)
				labelEvent(event, a.subject, sequence)
			}
			return err
		}
		// The next event is a rival's, or ours with its ack lost. Nats-Msg-Id cannot tell which.
		message, err := a.bus.fromLeader(ctx, logStream, getRequest{From: a.last + 1, Next: string(a.subject)})
		if err != nil {
			return err
		}
		if message == nil {
			return fmt.Errorf("%w: the journal was erased", ErrFenced)
		}
		next, err := a.bus.decodeEvent(ctx, *message)
		if err != nil {
			return err
		}
		if next.GetWriter() != a.writer {
			return ErrFenced
		}
		a.last = next.GetSequence()
		if proto.Equal(next.GetTime(), event.GetTime()) { // otherwise an earlier append that was given up on
			labelEvent(event, a.subject, a.last)
			return nil
		}
	}
}

// Create stores the first event of a subject, and reports whether it was the first.
func (b *Bus) Create(ctx context.Context, subject Subject, event *pb.Event) (bool, error) {
	err := b.Appender(subject, 0).Append(ctx, event)
	if errors.Is(err, ErrFenced) {
		return false, nil
	}
	return err == nil, err
}

// Post stores an event on a subject that has many writers. A lost ack may store it twice.
func (b *Bus) Post(ctx context.Context, subject Subject, event *pb.Event) error {
	msg, err := b.packEvent(ctx, subject, event)
	if err != nil {
		return err
	}
	return b.retry(ctx, func() error {
		_, err := b.ask(ctx, msg)
		return err
	})
}

func (b *Bus) packEvent(ctx context.Context, subject Subject, event *pb.Event) (*nats.Msg, error) {
	event.Time = timestamppb.Now()
	task, _, _ := subject.split()
	// An intent's subject is its workspace's, but its blob must be erased with its task.
	return b.pack(ctx, string(subject), cmp.Or(event.GetIntent().GetTask(), task), event)
}

// storeAfter stores msg if the latest message of its subject has that sequence.
// It waits out a full store or disk, since what it holds has been paid for.
func (b *Bus) storeAfter(ctx context.Context, msg *nats.Msg, last uint64) (sequence uint64, err error) {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
	err = b.retry(ctx, func() error {
		ack, err := b.ask(ctx, msg)
		sequence = ack.Sequence
		if errors.Is(err, ErrFull) || errors.Is(err, errUnwritable) {
			return fmt.Errorf("%w: %w", errAgain, err)
		}
		return err
	})
	return sequence, err
}
