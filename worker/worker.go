// Package worker is the role that runs sub-agents. It fills its free slots with
// jobs from one pool, and needs no copy of any workspace.
//
// A program starts one with [Serve].
package worker

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Run works a pool until host.Drain ends and its runs are handed over, or until ctx ends.
// It is for the errand command, which shares one connection between roles.
func Run(ctx context.Context, host runner.Host, pool string) error {
	return host.Work(ctx, bus.Worker, host.Bus.Pool(pool), worker{host}.carry)
}

type worker struct{ runner.Host }

// carry replays a run's journal, claims it, and takes it on from there.
func (w worker) carry(ctx context.Context, job bus.Delivery, log zerolog.Logger) error {
	var (
		state  loop.State
		claims taskstate.Claims
	)
	subject := bus.RunJournal(job.GetTask(), job.GetRun())
	last, err := w.Bus.Read(ctx, subject, 0, func(event *pb.Event) error {
		state.Apply(event)
		claims.Apply(event)
		return nil
	})
	if err != nil || state.Started == nil || state.Finished != nil {
		return err // the job of a run that is finished or pruned is acked unrun
	}
	journal, err := w.Claim(ctx, job, subject, last, claims, log, func(event *pb.Event) {
		if event.GetClaimed() != nil {
			claims.Apply(event)
		}
	})
	if err != nil {
		return err
	}
	if err := claims.Poisoned(); err != nil {
		return journal.Append(ctx, loop.Fail(err))
	}

	mailbox := runner.NewMailbox()
	inbox, err := w.Bus.Track(ctx, bus.Inbox(job.GetTask(), job.GetRun()), func(event *pb.Event) error {
		mailbox.Deliver(event)
		return nil
	})
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(inbox.Run(running)) }()

	run := runner.Assignment{Task: job.GetTask(), ID: job.GetRun(), State: &state, Journal: journal, Inbox: mailbox, Mailbox: mailbox}
	if err = w.Advance(running, run); err != nil && running.Err() != nil {
		return context.Cause(running)
	}
	return journal.Release(ctx, err)
}
