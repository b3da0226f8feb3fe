// Package runner joins the loop to the bus and to a model. Workers run
// sub-agents with it and coordinators run leads, so the two cannot drift.
package runner

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/metrics"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/tracing"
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
	Health  *Health
	Tracer  *tracing.Tracer
}

// Work runs a role's jobs until it has drained. Ending ctx abandons them where they stand.
func (h Host) Work(ctx context.Context, role string, queue bus.Queue, jobOf func(bus.Delivery, zerolog.Logger) Job) error {
	if h.Slots < 1 || h.Lease <= 0 {
		return errors.New("a role needs at least one slot and a lease")
	}
	taking, stop := contexts.Until(ctx, h.Drain)
	defer stop()
	h.Metrics.Offer(role, h.Slots)
	shift := bus.ConsumerConfig{Queue: queue, Slots: h.Slots, Lease: h.Lease, Ready: h.Ready}
	shift.Describe = func(self *pb.Presence) {
		if err := cmp.Or(h.Models.Usable(), h.Health.Err()); err != nil {
			self.Unready = strings.ToValidUTF8(err.Error(), "\uFFFD")
		}
	}
	shift.Handle = func(job bus.Delivery) error {
		h.Metrics.Occupy(role, +1)
		defer h.Metrics.Occupy(role, -1)
		fields := h.Log.With().Str("task", job.GetTask())
		if job.GetRun() != "" {
			fields = fields.Str("run", job.GetRun())
		}
		log := fields.Logger()
		holding, release := context.WithCancel(ctx)
		defer release()

		err := h.drive(holding, job, jobOf(job, log), log)
		switch {
		case err == nil, errors.Is(err, bus.ErrDeclined):
		case errors.Is(err, bus.ErrFenced), errors.Is(err, bus.ErrDuplicate), errors.Is(err, bus.ErrHandedOver):
			log.Info().Msg(err.Error())
		case ctx.Err() != nil:
			return bus.ErrHandedOver
		default:
			log.Error().Err(err).Msg("job failed and will be taken again")
		}
		return err
	}
	return h.Bus.Work(taking, shift)
}
