// Package runner joins the loop to the bus and to a model. Workers run
// sub-agents with it and coordinators run leads, so the two cannot drift.
package runner

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/metrics"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Host is what a process gives to a role that runs agents.
type Host struct {
	Bus    *bus.Bus
	Models *model.Registry
	// Slots is how many jobs the role holds at once.
	Slots int
	// Lease is how long a silent holder keeps a job. A short one recovers
	// sooner; a long one rides out longer pauses without repeating a model call.
	Lease time.Duration
	// Drain ends when the role should take no more jobs and hand over those that it has.
	Drain context.Context
	// Ready is called once the role serves.
	Ready   func()
	Log     zerolog.Logger
	Metrics *metrics.Metrics
}

// Work runs a role's jobs until it has drained. Ending ctx abandons them where they stand.
func (h Host) Work(ctx context.Context, role string, queue bus.Queue, handle func(context.Context, bus.Delivery, zerolog.Logger) error) error {
	if h.Slots < 1 || h.Lease <= 0 {
		return errors.New("a role needs at least one slot and a lease")
	}
	taking, stop := contexts.Until(ctx, h.Drain)
	defer stop()
	h.Metrics.Offer(role, h.Slots)
	return h.Bus.Work(taking, bus.Shift{Queue: queue, Slots: h.Slots, Lease: h.Lease, Ready: h.Ready, Handle: func(job bus.Delivery) error {
		h.Metrics.Occupy(role, +1)
		defer h.Metrics.Occupy(role, -1)
		fields := h.Log.With().Str("task", job.GetTask())
		if job.GetRun() != "" {
			fields = fields.Str("run", job.GetRun())
		}
		log := fields.Logger()
		holding, release := context.WithCancel(ctx)
		defer release()

		err := handle(holding, job, log)
		switch {
		case err == nil:
		case errors.Is(err, bus.ErrFenced), errors.Is(err, bus.ErrDuplicate), errors.Is(err, bus.ErrHandedOver):
			log.Info().Msg(err.Error())
		case ctx.Err() != nil:
			return bus.ErrHandedOver
		default:
			log.Error().Err(err).Msg("job failed and will be taken again")
		}
		return err
	}})
}

// HeldJournal is a journal that this process has claimed. It is safe for concurrent use.
type HeldJournal struct {
	fenced  *bus.Appender
	host    Host
	log     zerolog.Logger
	observe func(*pb.Event)
}

// Claim takes a journal whose events so far gave last and claims. Each event
// stored from now on, the claim included, is passed to observe.
func (h Host) Claim(
	ctx context.Context, job bus.Delivery, subject bus.Subject, last uint64, claims taskstate.Claims, log zerolog.Logger, observe func(*pb.Event),
) (*HeldJournal, error) {
	journal := &HeldJournal{h.Bus.Appender(subject, last), h, log, observe}
	claim, err := journal.fenced.Claim(ctx, job, claims.Latest)
	if err != nil {
		return nil, err
	}
	observe(claim)
	if claims.Latest != nil {
		h.Metrics.TookOver()
	}
	log.Info().Int32("earlier_claims", claims.Count).Msg("claimed")
	return journal, nil
}

// Writer is the mark that proves this claim to the gate.
func (j *HeldJournal) Writer() uint64 { return j.fenced.Writer() }

// Append stores an event, or fails with bus.ErrFenced.
func (j *HeldJournal) Append(ctx context.Context, event *pb.Event) error {
	if err := j.fenced.Append(ctx, event); err != nil {
		return err
	}
	j.observe(event)
	j.host.Metrics.Recorded(event)
	switch kind := event.GetKind().(type) {
	case *pb.Event_Retried:
		j.log.Warn().Str("cause", kind.Retried.GetCause()).Stringer("delay", kind.Retried.GetDelay().AsDuration()).Msg("retrying a model call")
	case *pb.Event_Notice:
		j.log.Warn().Str("text", kind.Notice.GetText()).Msg("notice")
	case *pb.Event_RunFinished:
		j.log.Info().Stringer("stop_reason", kind.RunFinished.GetReason()).Str("cause", kind.RunFinished.GetError()).Msg("run finished")
	}
	return nil
}

// Notify stores a notice for people.
func (j *HeldJournal) Notify(ctx context.Context, notice *pb.Notice) error {
	return j.Append(ctx, &pb.Event{Kind: &pb.Event_Notice{Notice: notice}})
}

// Toolhost returns the way to a workspace's toolhost. A wait for it is told in this journal.
func (j *HeldJournal) Toolhost(ctx context.Context, workspace string) bus.Toolhost {
	return bus.Toolhost{Bus: j.host.Bus, Workspace: workspace, Absent: func(reason string) error {
		return j.Notify(ctx, &pb.Notice{Text: reason, Waiting: true})
	}}
}

// Settle turns a drain into a recorded handover, and passes any other error on.
func (j *HeldJournal) Settle(ctx context.Context, err error) error {
	if !errors.Is(err, loop.ErrDrained) {
		return err
	}
	if err := j.Append(ctx, &pb.Event{Kind: &pb.Event_Released{Released: &pb.Released{}}}); err != nil {
		return err
	}
	return bus.ErrHandedOver
}
