package bus_test

import (
	"context"
	"testing"
	"time"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// worker is a process with one slot. Each job that it takes ends with the next of its verdicts.
type worker struct {
	taken    chan bus.Delivery
	verdicts chan error
}

func (s *store) work(b *bus.Bus, lease time.Duration) *worker {
	w := &worker{taken: make(chan bus.Delivery, 8), verdicts: make(chan error, 8)}
	s.background(func(ctx context.Context) error {
		return b.Work(ctx, bus.ConsumerConfig{Queue: b.Tasks(), Slots: 1, Lease: lease, Ready: func() {}, Handle: func(job bus.Delivery) error {
			w.taken <- job
			select {
			case verdict := <-w.verdicts:
				return verdict
			case <-ctx.Done():
				return bus.ErrHandedOver
			}
		}})
	})
	return w
}

func TestAJobLeavesItsQueueOnlyWhenItIsDone(t *testing.T) {
	for name, c := range map[string]struct {
		verdict error
		then    string
	}{"done": {nil, "second"}, "a duplicate": {bus.ErrDuplicate, "second"}, "handed over": {bus.ErrHandedOver, "first"}} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			b := s.connect()
			s.must(b.Submit(s.ctx, &pb.Job{Task: "first"}))
			w := s.work(b, time.Hour)
			equal(t, "the job", next(s, w.taken).GetTask(), "first")
			w.verdicts <- c.verdict
			if c.then == "second" {
				s.must(b.Submit(s.ctx, &pb.Job{Task: "second"}))
			}
			equal(t, "the next job", next(s, w.taken).GetTask(), c.then)
			for s.messages("ERRAND_JOBS") != 1 { // an ack has no answer
				s.must(s.ctx.Err())
			}
		})
	}
}

func TestAFencedHolderLeavesTheJobForItsLeaseToExpire(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	s.must(b.Submit(s.ctx, &pb.Job{Task: "task"}))
	w := s.work(b, time.Second)
	held := next(s, w.taken)
	w.verdicts <- bus.ErrFenced
	equal(t, "the copy delivered again", next(s, w.taken).Sequence, held.Sequence)
}

func TestTheJobOfAHolderThatDiedGoesToAnother(t *testing.T) {
	s := newStore(t)
	dying := s.connect()
	s.must(dying.Submit(s.ctx, &pb.Job{Task: "task"}))
	held := next(s, s.work(dying, time.Second).taken)
	dying.Close()
	equal(t, "the copy taken over", next(s, s.work(s.connect(), time.Second).taken).Sequence, held.Sequence)
}

func TestAProcessTakesNoJobWithoutAFreeSlot(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	s.must(b.Submit(s.ctx, &pb.Job{Task: "first"}))
	s.must(b.Submit(s.ctx, &pb.Job{Task: "second"}))
	equal(t, "the busy process's job", next(s, s.work(b, time.Hour).taken).GetTask(), "first")
	equal(t, "another's job", next(s, s.work(s.connect(), time.Hour).taken).GetTask(), "second")
}
