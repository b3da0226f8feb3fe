package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/ids"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrHandedOver tells Work that a job was left in good order for another process to take at once.
var ErrHandedOver = errors.New("handed over")

// ErrDeclined tells Work that this process cannot serve a job, and leaves it for one that can.
var ErrDeclined = errors.New("left for another process")

const (
	retryDelay = time.Second
	// declineDelay keeps a job from spinning through the processes that cannot serve it while the others are busy.
	declineDelay = 200 * time.Millisecond
)

// Delivery is one copy of a job.
type Delivery struct {
	*pb.Job
	// Sequence tells the copies of a job apart.
	Sequence uint64
	// Queue is where it came from, and Process identifies its taker among those that work there.
	Queue   Queue
	Process string
}

// ConsumerConfig says how one process works a queue.
type ConsumerConfig struct {
	Queue Queue
	// Slots is how many jobs it holds at once. It takes no job without a free one.
	Slots int
	// Lease is how long the queue lets a silent holder keep a job.
	Lease time.Duration
	// Describe, if set, adds to the process's answer to a presence request.
	Describe func(*pb.Presence)
	// Ready is called once the process answers pings and takes jobs.
	Ready func()
	// Handle carries out a job. Its error decides how the job is acknowledged: see acknowledge.
	Handle func(Delivery) error
}

// Work takes jobs until ctx ends, and returns once those that it holds are acknowledged.
func (b *Bus) Work(ctx context.Context, shift ConsumerConfig) error {
	consumer := newConsumer(b, shift)
	subjects := []string{presenceSubject}
	for _, lane := range consumer.lanes {
		subjects = append(subjects, lane.pingSubject())
	}
	withdraw, err := b.announce(consumer.process, consumer.describe, subjects...)
	if err != nil {
		return err
	}
	defer withdraw()
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	go consumer.renew(renewing)

	takers, taking := errgroup.WithContext(ctx)
	for _, lane := range consumer.lanes {
		takers.Go(func() error { return consumer.take(taking, lane) })
	}
	takers.Go(func() error { consumer.pullFairly(taking); return nil })
	err = takers.Wait()
	consumer.running.Wait()
	if shift.Queue.Private() && b.Connected() {
		leaving, cancel := context.WithTimeout(renewing, time.Second)
		defer cancel()
		_ = b.js.DeleteConsumer(leaving, jobsStream, shift.Queue.consumerName()) // otherwise it expires
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// consumer is the jobs that one process holds from the lanes of a queue.
type consumer struct {
	ConsumerConfig
	bus     *Bus
	lanes   []Queue
	running sync.WaitGroup
	process string
	ready   func()
	beat    *time.Ticker

	mu   sync.Mutex
	held map[uint64]jetstream.Msg
	// rationed holds from when the last slot is filled until one is free that no lane has a job for.
	rationed bool
	// changed is closed, and replaced, whenever a slot is freed or rationing ends.
	changed   chan struct{}
	consumers map[Queue]jetstream.Consumer
}

func newConsumer(b *Bus, shift ConsumerConfig) *consumer {
	return &consumer{
		ConsumerConfig: shift, bus: b, lanes: shift.Queue.lanes(), process: ids.Random(), ready: sync.OnceFunc(shift.Ready), beat: time.NewTicker(shift.Lease / 3),
		held: map[uint64]jetstream.Msg{}, changed: make(chan struct{}), consumers: map[Queue]jetstream.Consumer{},
	}
}

func (c *consumer) describe(self *pb.Presence, presenceSubject bool) {
	c.mu.Lock()
	self.Role, self.Queue, self.Slots, self.Busy = c.Queue.role(), c.Queue.consumerName(), int32(c.Slots), int32(len(c.held))
	c.mu.Unlock()
	if !presenceSubject {
		return
	}
	if c.Describe != nil {
		c.Describe(self)
	}
	if c.Queue.kind == taskJobs {
		ctx, cancel := context.WithTimeout(context.Background(), pingPatience/2)
		defer cancel()
		self.Queues, _ = c.bus.Depths(ctx) // its own presence is worth telling without them
	}
}

// update changes the consumer under its lock, and wakes those who wait for a slot.
func (c *consumer) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.changed)
	c.changed = make(chan struct{})
}

// start carries a job out, if a slot is free for it.
func (c *consumer) start(ctx context.Context, queue Queue, msg jetstream.Msg) {
	metadata, err := msg.Metadata()
	if err != nil {
		return // not a delivery
	}
	job := Delivery{new(pb.Job), metadata.Sequence.Stream, queue, c.process}
	c.mu.Lock()
	_, holding := c.held[job.Sequence]
	full := !holding && len(c.held) >= c.Slots // several lanes were asked for the same free slot
	if !full {
		c.held[job.Sequence] = msg
	}
	c.rationed = c.rationed || len(c.lanes) > 1 && len(c.held) >= c.Slots
	c.mu.Unlock()
	if full {
		_ = acknowledge(msg, ErrHandedOver) // with no delay, it stays first in its lane
		return
	}
	if holding {
		return // a redelivery does not prove that the holder died: it is us, and we carry on
	}
	c.running.Go(func() {
		err := c.bus.unpack(ctx, msg.Headers(), msg.Data(), job.Job)
		switch {
		case ctx.Err() != nil:
			err = ErrHandedOver
		case errors.Is(err, ErrDamaged):
			c.bus.log.Error().Err(err).Str("subject", msg.Subject()).Msg("dropped an unreadable job")
			err = nil
		case err == nil:
			err = c.Handle(job)
		}
		c.update(func() {
			_ = acknowledge(c.held[job.Sequence], err) // unsettled, it is redelivered after the lease
			delete(c.held, job.Sequence)
		})
	})
}

func acknowledge(job jetstream.Msg, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrDuplicate):
		return job.Ack()
	case errors.Is(err, ErrFenced):
		return nil // the job has a new holder, and an ack from us would delete it
	case errors.Is(err, ErrHandedOver):
		return job.Nak()
	case errors.Is(err, ErrDeclined):
		return job.NakWithDelay(declineDelay)
	default:
		return job.NakWithDelay(retryDelay)
	}
}

func (c *consumer) renew(ctx context.Context) {
	defer c.beat.Stop()
	for {
		select {
		case <-c.beat.C:
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		for _, job := range c.held {
			_ = job.InProgress() // if it is lost, the fence still holds
		}
		c.mu.Unlock()
	}
}
