package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	taskJobs     = "task"
	runJobs      = "run"
	checkoutJobs = "checkout"
	// sharedQueue is where every coordinator of a cluster takes tasks from.
	sharedQueue = "shared"
	// DefaultPool is where sub-agents run unless told otherwise.
	DefaultPool = "default"
	// DefaultLease is how long a silent holder keeps a job.
	DefaultLease = 15 * time.Second
	// privateIdle is when the server clears away the queue of a command that was killed.
	privateIdle = 10 * time.Minute
	// providedKey marks a pool whose lease is the coordinators'. A worker that sets its own removes it.
	providedKey = "errand.provided"
)

// Queue is where one kind of job waits.
type Queue struct{ kind, name string }

// Tasks is the coordinators' queue.
func (b *Bus) Tasks() Queue { return Queue{taskJobs, b.route(sharedQueue)} }

// Pool is the queue of one pool of workers.
func (b *Bus) Pool(name string) Queue { return Queue{runJobs, b.route(name)} }

// Private reports whether only one command ever serves the queue.
func (q Queue) Private() bool { return strings.HasPrefix(q.name, privatePrefix) }

// bulkSuffix marks a pool's second lane, for the runs of batches and campaigns. It cannot be part of a pool's name.
const bulkSuffix = "+bulk"

// lanes returns the queue itself and, for a shared pool, its bulk lane.
func (q Queue) lanes() []Queue {
	if q.Private() || q.kind != runJobs {
		return []Queue{q}
	}
	return []Queue{q, {q.kind, q.name + bulkSuffix}}
}

func (q Queue) isBulk() bool { return strings.HasSuffix(q.name, bulkSuffix) }

func (q Queue) consumerName() string { return q.kind + "-" + q.name }
func (q Queue) subjects() string     { return jobsPrefix + q.kind + "." + q.name + "." }

// Dispatch queues a run for a pool. The lease counts unless the pool's workers have set their own.
func (b *Bus) Dispatch(ctx context.Context, pool string, lease time.Duration, job *pb.Job, bulk bool) error {
	queue := b.Pool(pool)
	if _, known := b.pools.Load(queue); !known && !queue.Private() {
		for _, lane := range queue.lanes() {
			if err := b.manage(ctx, func(ctx context.Context) error { return b.ensurePool(ctx, lane, lease) }); err != nil {
				return fmt.Errorf("create pool %s: %w", pool, err)
			}
		}
		b.pools.Store(queue, true)
	}
	if lanes := queue.lanes(); bulk {
		queue = lanes[len(lanes)-1]
	}
	return b.enqueue(ctx, queue, job)
}

// ensurePool creates a pool's consumer, which workers in an account of their own cannot, and keeps its lease current.
func (b *Bus) ensurePool(ctx context.Context, queue Queue, lease time.Duration) error {
	config := queue.config(lease)
	config.Metadata = map[string]string{providedKey: "true"}
	if _, err := b.js.CreateConsumer(ctx, jobsStream, config); !errors.Is(err, jetstream.ErrConsumerExists) {
		return err
	}
	existing, err := b.js.Consumer(ctx, jobsStream, queue.consumerName())
	if err == nil && existing.CachedInfo().Config.Metadata[providedKey] != "" {
		_, err = b.js.UpdateConsumer(ctx, jobsStream, config)
	}
	return err
}

// enqueue may store a job twice; claims tell the copies apart.
func (b *Bus) enqueue(ctx context.Context, queue Queue, job *pb.Job) error {
	msg, err := b.pack(ctx, queue.subjects()+token(job.GetTask()), job.GetTask(), job)
	if err != nil {
		return err
	}
	return b.retry(ctx, func() error {
		_, err := b.ask(ctx, msg)
		return err
	})
}

func (q Queue) config(lease time.Duration) jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{
		Durable:       q.consumerName(),
		FilterSubject: q.subjects() + "*",
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       lease,
		// Claims count the attempts: deliveries also count handovers and swallowed pulls.
		MaxDeliver: -1,
		// The defaults cap a pool at 1,000 runs and 512 workers.
		MaxAckPending: -1,
		MaxWaiting:    1 << 16,
	}
	if q.Private() {
		config.MemoryStorage, config.InactiveThreshold = true, privateIdle
	}
	return config
}

// OpenTask is a task whose job is still in a queue, as it is until the task has ended.
type OpenTask struct {
	*pb.Job
	Queue Queue
}

// OpenTasks returns the latest job of each open task, oldest first, or only that of the given task or campaign.
func (b *Bus) OpenTasks(ctx context.Context, only string) ([]OpenTask, error) {
	if only == "" {
		open, err := b.openTasks(ctx, allTaskJobs)
		return slices.DeleteFunc(open, func(task OpenTask) bool { return task.GetCampaign() != nil }), err
	}
	// Our own queue first: for a wildcard the server walks through every job.
	if open, err := b.openTasks(ctx, b.Tasks().subjects()+token(only)); len(open) > 0 || err != nil {
		return open, err
	}
	return b.openTasks(ctx, jobsPrefix+taskJobs+".*."+token(only))
}

const allTaskJobs = jobsPrefix + taskJobs + ".*.*"

// QueuedCampaigns names the campaigns that have a job in a queue.
func (b *Bus) QueuedCampaigns(ctx context.Context) (names []string, err error) {
	open, err := b.openTasks(ctx, allTaskJobs)
	for _, job := range open {
		if job.GetCampaign() != nil {
			names = append(names, job.GetCampaign().GetName())
		}
	}
	return names, err
}

func (b *Bus) openTasks(ctx context.Context, filter string) ([]OpenTask, error) {
	var open []OpenTask
	positions := map[string]int{}
	_, err := b.scan(ctx, jobsStream, filter, 0, func(message stored) error {
		name, _, _ := strings.Cut(strings.TrimPrefix(message.subject, jobsPrefix+taskJobs+"."), ".")
		task := OpenTask{new(pb.Job), Queue{taskJobs, name}}
		if err := b.unpack(ctx, message.header, message.data, task.Job); errors.Is(err, ErrDamaged) {
			return nil // a coordinator will drop it
		} else if err != nil {
			return err
		}
		if at, repeated := positions[task.GetTask()]; !repeated {
			positions[task.GetTask()], open = len(open), append(open, task)
		} else if task.GetEpoch() > open[at].GetEpoch() {
			open[at] = task
		}
		return nil
	})
	return open, err
}

// RemoveJob removes a task's jobs from the private queues of a command that is gone.
func (b *Bus) RemoveJob(ctx context.Context, task OpenTask) error {
	return b.purge(ctx, jobsStream, jetstream.StreamPurgeRequest{Subject: jobsPrefix + "*." + task.Queue.name + "." + token(task.GetTask())})
}
