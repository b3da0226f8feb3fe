package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	// largestPull bounds what a pull allocates, however many slots are free.
	largestPull = 256
)

// Delivery is one copy of a job.
type Delivery struct {
	*pb.Job
	// Sequence tells the copies of a job apart.
	Sequence uint64
	// Queue is where it came from, and Process stands for its taker among those that work there.
	Queue   Queue
	Process string
}

// Shift says how one process works a queue.
type Shift struct {
	Queue Queue
	// Slots is how many jobs it holds at once. It takes no job without a free one.
	Slots int
	// Lease is how long the queue lets a silent holder keep a job.
	Lease time.Duration
	// Features is what the process can do. It leaves a job that needs anything else.
	Features []string
	// Ready is called once the process answers pings and takes jobs.
	Ready func()
	// Handle carries out a job. Its error settles the job: see settle.
	Handle func(Delivery) error
}

// Work takes jobs until ctx ends, and returns once those that it holds are settled.
func (b *Bus) Work(ctx context.Context, shift Shift) error {
	crew := &crew{bus: b, Shift: shift, process: ids.Random(), held: map[uint64]jetstream.Msg{}, beat: time.NewTicker(shift.Lease / 3)}
	crew.freed, crew.leases, crew.ready = make(chan struct{}), map[Queue]time.Duration{}, sync.OnceFunc(shift.Ready)
	queues := slices.Compact([]Queue{shift.Queue, shift.Queue.needy()})
	for _, queue := range queues {
		withdraw, err := b.announce(queue.pingSubject(), crew.process, new(pb.Presence))
		if err != nil {
			return err
		}
		defer withdraw()
	}
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	go crew.renew(renewing)

	takers, taking := errgroup.WithContext(ctx)
	for _, queue := range queues {
		takers.Go(func() error { return crew.take(taking, queue) })
	}
	err := takers.Wait()
	crew.running.Wait()
	if shift.Queue.Private() && b.Connected() {
		leaving, cancel := context.WithTimeout(renewing, time.Second)
		defer cancel()
		_ = b.js.DeleteConsumer(leaving, jobsStream, shift.Queue.consumer()) // otherwise it expires
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// crew is the jobs that one process holds from a queue and its twin for jobs with needs.
type crew struct {
	Shift
	bus     *Bus
	running sync.WaitGroup
	process string
	ready   func()
	beat    *time.Ticker

	mu   sync.Mutex
	held map[uint64]jetstream.Msg
	// freed is closed, and replaced, whenever a slot is.
	freed  chan struct{}
	leases map[Queue]time.Duration
}

func (c *crew) take(ctx context.Context, queue Queue) error {
	if c.bus.Guest() && c.bus.flush(ctx) == nil {
		c.ready() // its pool may not exist until the first job is dispatched
	}
	for ctx.Err() == nil {
		consumer, err := c.bind(ctx, queue)
		if err != nil {
			return fmt.Errorf("join queue %s: %w", queue.consumer(), err)
		}
		if queue == c.Queue {
			c.ready()
		}
		for link := c.bus.currentLink(); err == nil; {
			err = c.pull(ctx, link, queue, consumer)
		}
		c.bus.log.Debug().Err(err).Msg("pull ended")
		_ = sleep(ctx, firstPause) // the loop's condition sees the end
	}
	return nil
}

// bind finds the queue's consumer, and renews leases by the term that it really has.
func (c *crew) bind(ctx context.Context, queue Queue) (consumer jetstream.Consumer, err error) {
	for {
		err = c.bus.manage(ctx, func(ctx context.Context) (err error) {
			if c.bus.Guest() {
				consumer, err = c.bus.js.Consumer(ctx, jobsStream, queue.consumer())
			} else {
				consumer, err = c.bus.js.CreateOrUpdateConsumer(ctx, jobsStream, queue.config(c.Lease))
			}
			return err
		})
		if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			break
		}
		if err := sleep(ctx, longestPause); err != nil {
			return nil, err
		}
	}
	if err == nil {
		c.renewWithin(queue, consumer.CachedInfo().Config.AckWait)
	}
	return consumer, err
}

// renewWithin keeps to the shorter of the two queues' leases.
func (c *crew) renewWithin(queue Queue, lease time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases[queue] = lease
	c.beat.Reset(slices.Min(slices.Collect(maps.Values(c.leases))) / 3)
}

// pull asks for as many jobs as there are free slots. It expires within the
// lease, so that a frozen process's pull does not swallow redeliveries.
func (c *crew) pull(ctx, link context.Context, queue Queue, consumer jetstream.Consumer) error {
	free, freed := c.free()
	for ; free <= 0; free, freed = c.free() {
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	pulling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(link, cancel)()
	asked, lease := time.Now(), consumer.CachedInfo().Config.AckWait
	// The deadline only sets the expiry. Were it to strike first, a job on its way would wait out a lease.
	batch, err := consumer.Fetch(min(free, largestPull), jetstream.FetchContext(expiring{pulling, asked.Add(lease / 2)}))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		// After a freeze or a partition the job may have a new holder, whose model call a claim would waste.
		if time.Since(asked) < lease {
			c.start(ctx, queue, msg)
		}
	}
	return errors.Join(batch.Error(), pulling.Err())
}

// expiring reports a deadline that it does not enforce.
type expiring struct {
	context.Context
	at time.Time
}

func (e expiring) Deadline() (time.Time, bool) { return e.at, true }

func (c *crew) free() (slots int, freed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Slots - len(c.held), c.freed
}

func (c *crew) start(ctx context.Context, queue Queue, msg jetstream.Msg) {
	metadata, err := msg.Metadata()
	if err != nil {
		return // not a delivery
	}
	job := Delivery{new(pb.Job), metadata.Sequence.Stream, queue, c.process}
	c.mu.Lock()
	_, holding := c.held[job.Sequence]
	full := !holding && len(c.held) >= c.Slots // both queues were asked for the same free slot
	if !full {
		c.held[job.Sequence] = msg
	}
	c.mu.Unlock()
	if full {
		_ = settle(msg, ErrDeclined)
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
		case slices.ContainsFunc(job.GetFeatures(), func(needed string) bool { return !slices.Contains(c.Features, needed) }):
			err = ErrDeclined
		case err == nil:
			err = c.Handle(job)
		}
		c.mu.Lock()
		latest := c.held[job.Sequence]
		delete(c.held, job.Sequence)
		freed := c.freed
		c.freed = make(chan struct{})
		c.mu.Unlock()
		_ = settle(latest, err) // unsettled, it is redelivered after the lease
		close(freed)
	})
}

func settle(job jetstream.Msg, err error) error {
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

func (c *crew) renew(ctx context.Context) {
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
