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
	return host.Work(ctx, bus.Worker, host.Bus.Pool(pool), func(job bus.Delivery, _ zerolog.Logger) runner.Job {
		return &subAgent{host: host, task: job.GetTask(), id: job.GetRun()}
	})
}

// subAgent is one sub-agent's run, as a runner.Job.
type subAgent struct {
	host     runner.Host
	task, id string
	state    loop.State
	claims   taskstate.Claims
}

func (s *subAgent) Replay(ctx context.Context) (*runner.Position, error) {
	journal := bus.RunJournal(s.task, s.id)
	last, err := s.host.Bus.Read(ctx, journal, 0, func(event *pb.Event) error {
		s.state.Apply(event)
		s.claims.Apply(event)
		return nil
	})
	if s.state.Started == nil || s.state.Finished != nil { // it has been pruned, or has ended
		return nil, err
	}
	return &runner.Position{Journal: journal, Last: last, Claims: s.claims}, err
}

// Observe needs only the claim: the loop folds its own events.
func (s *subAgent) Observe(event *pb.Event) {
	if event.GetClaimed() != nil {
		s.claims.Apply(event)
	}
}

func (s *subAgent) Run(ctx context.Context, journal *runner.HeldJournal) error {
	if err := s.claims.Poisoned(); err != nil {
		return journal.Append(ctx, loop.Fail(err))
	}
	mailbox := runner.NewMailbox()
	if err := journal.Follow(ctx, bus.Inbox(s.task, s.id), mailbox.Deliver); err != nil {
		return err
	}
	return s.host.Advance(ctx, runner.Assignment{Task: s.task, ID: s.id, State: &s.state, Journal: journal, Inbox: mailbox, Mailbox: mailbox})
}
