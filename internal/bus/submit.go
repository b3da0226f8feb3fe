package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Submit queues a task, or a round of a campaign, for a coordinator. A store that is nearly full refuses
// a new one with ErrFull, and keeps what room it has for those under way or resumed.
//
// A guest sends it to a coordinator or a toolhost, who learns its user's name from the server: JetStream would drop that.
func (b *Bus) Submit(ctx context.Context, job *pb.Job) error {
	if !b.Guest() {
		return b.SubmitFor(ctx, "", job)
	}
	if err := b.checkRoom(ctx); err != nil { // here, so that it is an ErrFull
		return err
	}
	return b.submitViaOwner(ctx, job)
}

// submitPatience rides out a restart of the coordinators and toolhosts.
const submitPatience = 10 * time.Second

func (b *Bus) submitViaOwner(ctx context.Context, job *pb.Job) error {
	msg, err := b.pack(ctx, submitSubject, job.GetTask(), job)
	if err != nil {
		return err
	}
	began := time.Now()
	return b.retry(ctx, func() error {
		reply, err := b.attempt(ctx, msg)
		switch {
		case errors.Is(err, errNoResponders) && time.Since(began) > submitPatience:
			return errors.New("nothing was done, since no coordinator or toolhost answers: start one, or see 'errand status'")
		case errors.Is(err, errNoResponders):
			return errUnserved
		case err == nil && reply.Header.Get(noteHeader) == noteFailed:
			return fmt.Errorf("it was refused: %s", reply.Data)
		}
		return err
	})
}

// TakeSubmissions queues what guests hand in, until ctx ends.
func (b *Bus) TakeSubmissions(ctx context.Context) error {
	if b.embedded { // it has no guests
		return nil
	}
	sub, err := b.conn.QueueSubscribe(submitSubject, "owners", func(msg *nats.Msg) {
		go answer(ctx, b, msg, new(pb.Job), func(ctx context.Context, job *pb.Job) (*pb.Ping, error) {
			sender, err := b.sender(ctx, msg)
			if err != nil {
				return nil, err
			}
			return new(pb.Ping), b.actFor(ctx, sender.User, job)
		})
	})
	if err != nil {
		return fmt.Errorf("take submissions: %w", err)
	}
	context.AfterFunc(ctx, func() { unsubscribe(sub) })
	return nil
}

// SubmitFor queues a job in a user's name, which a guest cannot record. It can be repeated.
// Earlier are others whose work it carries on, beside those of the task or round before it.
func (b *Bus) SubmitFor(ctx context.Context, user string, job *pb.Job, earlier ...string) (taken error) {
	if resumed := job.GetEpoch() > 0 && job.GetCampaign() == nil; !resumed {
		if err := b.checkRoom(ctx); err != nil {
			return err
		}
	}
	if user != "" {
		submitted, err := b.recordSubmission(ctx, &pb.Submitted{By: user, Job: job, Earlier: earlier})
		if err != nil {
			return err
		}
		job = submitted.GetJob()
		if submitted.GetBy() != user {
			taken = fmt.Errorf("%s has submitted it already", submitted.GetBy())
		}
	}
	return errors.Join(b.enqueue(ctx, b.Tasks(), job), taken)
}

// recordSubmission returns the one that counts, which is the first.
func (b *Bus) recordSubmission(ctx context.Context, submitted *pb.Submitted) (*pb.Submitted, error) {
	job := submitted.GetJob()
	begun, err := b.Last(ctx, LeadJournal(job.GetTask()))
	if err != nil {
		return nil, err
	}
	before := &pb.Job{Task: job.GetRequest().GetContinues()}
	if job.GetCampaign() != nil && job.GetEpoch() > 1 {
		before = &pb.Job{Task: job.GetTask(), Campaign: job.GetCampaign(), Epoch: job.GetEpoch() - 1}
	}
	if before.GetTask() != "" { // they are copied, since that record may be pruned
		previous, err := b.Submitted(ctx, before)
		if err != nil {
			return nil, err
		}
		others, err := b.Contributors(ctx, before.GetTask())
		if err != nil {
			return nil, err
		}
		submitted.Earlier = slices.Compact(slices.Sorted(slices.Values(slices.Concat(submitted.GetEarlier(), Authors(previous), others))))
	}
	if begun == nil {
		if first, err := b.Create(ctx, submissionOf(job), &pb.Event{Kind: &pb.Event_Submitted{Submitted: submitted}}); first || err != nil {
			return submitted, err
		}
	}
	submitted, err = b.Submitted(ctx, job)
	if submitted == nil && err == nil {
		err = errors.New("that task has begun without a name, and cannot be given one")
	}
	return submitted, err
}

// Authors returns whose work a job is, its submitter first. One that NATS did not name is empty.
func Authors(submitted *pb.Submitted) []string {
	return append([]string{submitted.GetBy()}, submitted.GetEarlier()...)
}

// Submitted returns who submitted a job, and what they asked. It is nil if nobody is named.
func (b *Bus) Submitted(ctx context.Context, job *pb.Job) (*pb.Submitted, error) {
	event, err := b.Last(ctx, submissionOf(job))
	return event.GetSubmitted(), err
}

func submissionOf(job *pb.Job) Subject {
	if job.GetCampaign() == nil {
		return Submission(job.GetTask(), 0) // a resume is the same task
	}
	return Submission(job.GetTask(), job.GetEpoch())
}
