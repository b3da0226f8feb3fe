package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/turns"
)

// largestPull bounds what a pull allocates, however many slots are free.
const largestPull = 256

// take keeps a pull open on one lane for as long as slots are to spare.
func (c *consumer) take(ctx context.Context, lane Queue) error {
	for ctx.Err() == nil {
		consumer, err := c.bind(ctx, lane)
		if err != nil {
			return fmt.Errorf("join queue %s: %w", lane.consumerName(), err)
		}
		if lane == c.Queue {
			c.ready()
		}
		for link := c.bus.currentLink(); err == nil; {
			err = c.pull(ctx, link, lane, consumer)
		}
		c.bus.log.Debug().Err(err).Msg("pull ended")
		_ = contexts.Sleep(ctx, firstPause) // the loop's condition sees the end
	}
	return nil
}

// bind finds a lane's consumer, and renews leases by the shortest term that any lane really has.
func (c *consumer) bind(ctx context.Context, lane Queue) (consumer jetstream.Consumer, err error) {
	for {
		err = c.bus.manage(ctx, func(ctx context.Context) (err error) {
			if c.bus.Guest() {
				consumer, err = c.bus.js.Consumer(ctx, jobsStream, lane.consumerName())
			} else {
				consumer, err = c.bus.js.CreateOrUpdateConsumer(ctx, jobsStream, lane.config(c.Lease))
			}
			return err
		})
		if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			break
		}
		if lane == c.Queue {
			c.ready() // it may join, though its pool will not exist until the first job is dispatched
		}
		if err := contexts.Sleep(ctx, longestPause); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumers[lane] = consumer
	shortest := leaseOf(consumer)
	for _, other := range c.consumers {
		shortest = min(shortest, leaseOf(other))
	}
	c.beat.Reset(shortest / 3)
	return consumer, nil
}

func leaseOf(consumer jetstream.Consumer) time.Duration { return consumer.CachedInfo().Config.AckWait }

// pull asks for as many jobs as there are free slots. It expires within the
// lease, so that a frozen process's pull does not swallow redeliveries.
func (c *consumer) pull(ctx, link context.Context, lane Queue, consumer jetstream.Consumer) error {
	free, err := c.awaitSlots(ctx, false)
	if err != nil {
		return err
	}
	pulling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(link, cancel)()
	_, err = c.fetch(ctx, lane, consumer, func() (jetstream.MessageBatch, error) {
		// The deadline only sets the expiry. Were it to strike first, a job on its way would wait out a lease.
		return consumer.Fetch(free, jetstream.FetchContext(expiring{pulling, time.Now().Add(leaseOf(consumer) / 2)}))
	})
	return errors.Join(err, pulling.Err())
}

// expiring reports a deadline that it does not enforce.
type expiring struct {
	context.Context
	at time.Time
}

func (e expiring) Deadline() (time.Time, bool) { return e.at, true }

func (c *consumer) fetch(ctx context.Context, lane Queue, consumer jetstream.Consumer, ask func() (jetstream.MessageBatch, error)) (got int, err error) {
	asked := time.Now()
	batch, err := ask()
	if err != nil {
		return 0, err
	}
	for msg := range batch.Messages() {
		// After a freeze or a partition the job may have a new holder, whose model call a claim would waste.
		got++
		if time.Since(asked) < leaseOf(consumer) {
			c.start(ctx, lane, msg)
		}
	}
	return got, batch.Error()
}

// awaitSlots returns how many jobs to ask for, once slots are free and are rationed or not.
func (c *consumer) awaitSlots(ctx context.Context, rationed bool) (int, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		free, ours, changed := c.Slots-len(c.held), c.rationed == rationed, c.changed
		c.mu.Unlock()
		if free > 0 && ours {
			return min(free, largestPull), nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

// pullFairly fills each slot of a busy process from the lane whose turn it is. Open pulls would race for it.
func (c *consumer) pullFairly(ctx context.Context) {
	var turn turns.Turns
	for {
		free, err := c.awaitSlots(ctx, true)
		if err != nil {
			return
		}
		lanes := slices.Clone(c.lanes)
		if turn.Bulk() {
			slices.Reverse(lanes)
			free = 1
		}
		at := slices.IndexFunc(lanes, func(lane Queue) bool { return c.pullOne(ctx, lane, free) })
		if at < 0 {
			c.update(func() { c.rationed = len(c.held) >= c.Slots })
		} else {
			turn.Gave(lanes[at].isBulk())
		}
	}
}

// pullOne takes jobs that are waiting now, and reports whether there were any.
func (c *consumer) pullOne(ctx context.Context, lane Queue, most int) bool {
	c.mu.Lock()
	consumer := c.consumers[lane]
	c.mu.Unlock()
	if consumer == nil || ctx.Err() != nil {
		return false
	}
	got, _ := c.fetch(ctx, lane, consumer, func() (jetstream.MessageBatch, error) { return consumer.FetchNoWait(most) }) // an open pull meets the error too, and mends it
	return got > 0
}
