package bus_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

const chunk = 512 << 10

func TestABlobIsStoredOnceAndReadWholeAtEveryChunkBoundary(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 2 * chunk} {
		content := bytes.Repeat([]byte("abcdefg"), size)[:size]
		hash, err := b.PutBlob(s.ctx, "task", content)
		s.must(err)
		stored := s.messages("ERRAND_BLOBS")
		_, err = b.PutBlob(s.ctx, "task", content)
		s.must(err)
		equal(t, "chunks after a second put", s.messages("ERRAND_BLOBS"), stored)
		got, err := b.Blob(s.ctx, "task", hash)
		if err != nil || !bytes.Equal(got, content) {
			t.Errorf("%d bytes came back as %d (%v)", size, len(got), err)
		}
	}
}

func TestABlobThatIsMissingOrNotWhatItsNameSaysIsDamaged(t *testing.T) {
	s := newStore(t)
	b, hash := s.connect(), bus.Hash([]byte("true"))
	_, err := s.raw().Publish(s.ctx, "errand.blobs.forged."+hash+".0", []byte("false"))
	s.must(err)
	for _, task := range []string{"forged", "missing"} {
		if _, err := b.Blob(s.ctx, task, hash); !errors.Is(err, bus.ErrDamaged) {
			t.Errorf("%s: got %v", task, err)
		}
	}
}

func TestPruningLeavesNoBlobOfALargeIntent(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	intents := b.Appender(bus.Intents("workspace"), 0)
	// One that names no task is stored as older toolhosts store all.
	for _, task := range []string{"task", ""} {
		large := &pb.Intent{Task: task, Proposals: []*pb.Proposal{{Reason: strings.Repeat("x", chunk)}}}
		s.must(intents.Append(s.ctx, &pb.Event{Kind: &pb.Event_Intent{Intent: large}}))
		s.must(b.TrimIntents(s.ctx, "workspace"))
		last, err := b.Last(s.ctx, bus.Intents("workspace"))
		s.must(err)
		equal(t, "proposals of the unfinished intent", len(last.GetIntent().GetProposals()), 1)

		s.must(intents.Append(s.ctx, &pb.Event{Kind: &pb.Event_IntentSettled{IntentSettled: new(pb.IntentSettled)}}))
		s.must(b.TrimIntents(s.ctx, "workspace"))
		s.must(b.Erase(s.ctx, "task"))
		equal(t, "chunks left", s.messages("ERRAND_BLOBS"), 0)
	}
}

func TestAServerThatHasLostAStreamIsAnErrorAndNoWait(t *testing.T) {
	s := newStore(t)
	s.connect()
	s.must(s.raw().DeleteStream(s.ctx, "ERRAND_JOBS"))
	_, err := bus.Connect(s.ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(s)}})
	if !errors.Is(err, bus.ErrDamaged) || !strings.Contains(err.Error(), "ERRAND_JOBS") {
		t.Errorf("got %v", err)
	}
}
