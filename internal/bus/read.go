package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/errand/errand/internal/format1"
	pb "github.com/errand/errand/proto/errand/v1"
)

// One page of a read. The byte limit keeps many readers on one connection from making it a slow consumer.
const (
	pageMessages = 256
	pageBytes    = 1 << 20
)

// stored is a message as a stream holds it.
type stored struct {
	subject  string
	sequence uint64
	header   nats.Header
	data     []byte
}

type getRequest struct {
	From     uint64 `json:"seq,omitempty"`
	Next     string `json:"next_by_subj,omitempty"`
	Last     string `json:"last_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

// Read passes on, in order, every event of a subject after a sequence, and returns the last one's.
func (b *Bus) Read(ctx context.Context, subject Subject, after uint64, each func(*pb.Event) error) (uint64, error) {
	last, err := b.scan(ctx, logStream, string(subject), after, func(message stored) error {
		event, err := b.decodeEvent(ctx, message)
		if err != nil {
			return err
		}
		return each(event)
	})
	return last, unlessEnough(err)
}

// ErrEnough ends Read, ReadBack, Follow or a Follower without an error, if the function that takes events returns it.
var ErrEnough = errors.New("enough has been read")

func unlessEnough(err error) error {
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}

// firstWindow is how far back from its start a backward read looks first, in sequences.
const firstWindow = 512

// ReadBack passes on the events of a subject before a sequence, latest first. Zero starts at the end.
// JetStream only reads forwards, so it reads windows that double, and costs as much as it goes back.
func (b *Bus) ReadBack(ctx context.Context, subject Subject, before uint64, each func(*pb.Event) error) error {
	info, err := b.logInfo(ctx)
	if err != nil {
		return err
	}
	before = min(cmp.Or(before, math.MaxUint64), info.State.LastSeq+1)
	for window := uint64(firstWindow); before > max(1, info.State.FirstSeq) && err == nil; window *= 2 {
		var found []stored
		after := before - 1 - min(window, before-1)
		if _, err := b.scan(ctx, logStream, string(subject), after, func(message stored) error {
			if message.sequence >= before {
				return ErrEnough
			}
			found = append(found, message)
			return nil
		}); unlessEnough(err) != nil {
			return err
		}
		for i := len(found) - 1; i >= 0 && err == nil; i-- {
			var event *pb.Event
			event, err = b.decodeEvent(ctx, found[i])
			if err == nil {
				err = each(event)
			}
		}
		before = after + 1
	}
	return unlessEnough(err)
}

// Last returns a subject's latest event, or nil.
func (b *Bus) Last(ctx context.Context, subject Subject) (*pb.Event, error) {
	message, err := b.fromLeader(ctx, logStream, getRequest{Last: string(subject)})
	if message == nil {
		return nil, err
	}
	return b.decodeEvent(ctx, *message)
}

// decodeEvent returns an event of no kind for a message that cannot be read:
// workers may store anything, and that must not stop every reader.
func (b *Bus) decodeEvent(ctx context.Context, message stored) (*pb.Event, error) {
	event := new(pb.Event)
	if err := b.unpack(ctx, message.header, message.data, event); errors.Is(err, ErrDamaged) {
		b.log.Warn().Err(err).Str("subject", message.subject).Uint64("sequence", message.sequence).Msg("unreadable event")
		event.Reset()
	} else if err != nil {
		return nil, err
	}
	b.reach(message.sequence)
	labelEvent(event, Subject(message.subject), message.sequence)
	format1.Upgrade(event)
	return event, nil
}

func (b *Bus) reach(sequence uint64) {
	if sequence > b.reached.Load() { // a race leaves it a little behind, which is harmless
		b.reached.Store(sequence)
	}
}

// scan passes on the messages after a sequence. In a cluster any replica answers for a page, and may
// lag, so the leader has the last word. It has the first too where, as a rule, nothing is new.
func (b *Bus) scan(ctx context.Context, stream, filter string, after uint64, each func(stored) error) (_ uint64, err error) {
	for paging := after == 0 || b.standalone(); ; paging = true {
		if paging {
			after, err = b.scanPages(ctx, stream, filter, after, each)
			if err != nil || b.standalone() {
				return after, err
			}
		}
		message, err := b.fromLeader(ctx, stream, getRequest{From: after + 1, Next: filter})
		if message == nil {
			return after, err
		}
		if err := each(*message); err != nil {
			return after, err
		}
		after = message.sequence
	}
}

func (b *Bus) scanPages(ctx context.Context, stream, filter string, after uint64, each func(stored) error) (uint64, error) {
	for {
		page, more, err := b.page(ctx, stream, getRequest{From: after + 1, Next: filter, Batch: pageMessages, MaxBytes: pageBytes})
		if err != nil {
			return after, err
		}
		for _, message := range page {
			if message.sequence == 0 { // garbled, and the leader's answer does not rest on headers
				whole, err := b.fromLeader(ctx, stream, getRequest{From: after + 1, Next: filter})
				if whole == nil {
					return after, err
				}
				message = *whole
			}
			if message.sequence <= after {
				continue // the leader was ahead of this page
			}
			if err := each(message); err != nil {
				return after, err
			}
			after = message.sequence
		}
		if !more {
			return after, nil
		}
	}
}

// readsAtOnce has a burst of reads, as after a takeover, wait here. Waiting in
// the server, each would time out and be sent again, and the burst would never end.
const readsAtOnce = 32

func (b *Bus) retryRead(ctx context.Context, attempt func() error) error {
	return b.retry(ctx, func() error {
		select {
		case b.reading <- struct{}{}:
			defer func() { <-b.reading }()
			return attempt()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// page is one batched direct get, which nats.go does not offer.
func (b *Bus) page(ctx context.Context, stream string, request getRequest) (page []stored, more bool, err error) {
	err = b.retryRead(ctx, func() error {
		var end *nats.Msg
		page = nil
		msg := &nats.Msg{Subject: b.api + "DIRECT.GET." + stream, Data: mustJSON(request)}
		err := b.exchange(ctx, msg, request.Batch+1, func(reply *nats.Msg) bool {
			if status(reply) != "" {
				end = reply
				return false
			}
			page = append(page, stored{
				serverHeader(reply, jetstream.SubjectHeader), sequenceHeader(reply, jetstream.SequenceHeader), reply.Header, reply.Data,
			})
			return request.Batch > 0
		})
		if end == nil {
			return err
		}
		if code := status(end); code != "204" && code != "404" {
			return fmt.Errorf("%w: direct get: %s %s", errAgain, code, end.Header.Get("Description"))
		}
		more = sequenceHeader(end, "Nats-Num-Pending") > 0
		return nil
	})
	return page, more, err
}
