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
// A guest hands it to a coordinator or a toolhost, who learns its user's name from the server: JetStream would drop that.
// If none takes it, it is queued without a name.
func (b *Bus) Submit(ctx context.Context, job *pb.Job) error {
	if b.Guest() {
		if err := b.checkRoom(ctx); err != nil { // here, so that it is an ErrFull
			return err
		}
		if err := b.handIn(ctx, job); !errors.Is(err, errNoDesk) {
			return err
		}
		b.unnamed.Do(func() {
			b.log.Warn().Msg("queued without your name, since no current coordinator or toolhost could be asked to record it")
		})
	}
	return b.SubmitFor(ctx, "", job)
}

var errNoDesk = errors.New("nobody takes submissions")

// deskPatience rides out a restart, since some toolhosts let nobody approve a task without a name.
const deskPatience = 10 * time.Second

func (b *Bus) handIn(ctx context.Context, job *pb.Job) error {
	msg, err := b.pack(ctx, desk, job.GetTask(), job)
	if err != nil {
		return err
	}
	began := time.Now()
	return b.persist(ctx, func() error {
		switch reply, err := b.attempt(ctx, msg); {
		case errors.Is(err, nats.ErrPermissionViolation): // the accounts of the first release
			return errNoDesk
		case errors.Is(err, errNoResponders):
			if older, _ := b.StaffedLately(ctx, b.Tasks()); older && time.Since(began) > probeLasts || time.Since(began) > deskPatience {
				return errNoDesk
			}
			return errUnserved
		case err == nil && reply.Header.Get(noteHeader) == noteFailed:
			return fmt.Errorf("it was refused: %s", reply.Data)
		default:
			return err
		}
	})
}

// TakeSubmissions queues what guests hand in, until ctx ends.
func (b *Bus) TakeSubmissions(ctx context.Context) error {
	if b.embedded { // it has no guests
		return nil
	}
	sub, err := b.conn.QueueSubscribe(desk, "owners", func(msg *nats.Msg) {
		go answer(ctx, b, msg, new(pb.Job), func(ctx context.Context, job *pb.Job) (*pb.Ping, error) {
			sender, err := b.sender(ctx, msg)
			if err != nil {
				return nil, err
			}
			return new(pb.Ping), b.SubmitFor(ctx, sender.User, job)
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
		if job = submitted.GetJob(); submitted.GetBy() != user {
			taken = fmt.Errorf("%s has submitted it already", submitted.GetBy())
		}
	}
	err := b.enqueue(ctx, b.Tasks().For(job.GetFeatures()), job)
	if errors.Is(err, nats.ErrPermissionViolation) && len(job.GetFeatures()) > 0 {
		err = fmt.Errorf("%w. If it may submit other tasks, the server needs the current accounts.conf", err)
	}
	return errors.Join(err, taken)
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
		submitted.Earlier = slices.Compact(slices.Sorted(slices.Values(slices.Concat(submitted.GetEarlier(), Authors(previous)))))
	}
	if begun == nil {
		if first, err := b.Create(ctx, submissionOf(job), &pb.Event{Kind: &pb.Event_Submitted{Submitted: submitted}}); first || err != nil {
			return submitted, err
		}
	}
	if submitted, err = b.Submitted(ctx, job); submitted == nil && err == nil {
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
