package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// HeldJournal is a journal that this process has claimed. It is safe for concurrent use.
type HeldJournal struct {
	fenced  *bus.Appender
	host    Host
	log     zerolog.Logger
	observe func(*pb.Event)
	// queue is where the job came from, and declined the processes there that could not serve it.
	queue    bus.Queue
	declined []string

	// order keeps an append and its observation together: a fold ignores an event older than its latest.
	order sync.Mutex

	// running ends with the job, or when a helper fails.
	running context.Context
	fail    context.CancelCauseFunc
	helpers sync.WaitGroup
}

// claim takes a journal over. Each event stored from now on, the claim included, is passed to observe.
func (h Host) claim(ctx context.Context, job bus.Delivery, position Position, log zerolog.Logger, observe func(*pb.Event)) (*HeldJournal, error) {
	claims := position.Claims
	if slices.Contains(claims.Declined, job.Process) {
		if others, err := h.Bus.HasOtherConsumers(ctx, job.Queue, claims.Declined); err == nil && others {
			return nil, bus.ErrDeclined
		}
	}
	journal := &HeldJournal{
		fenced: h.Bus.Appender(position.Journal, position.Last), host: h, log: log, observe: observe,
		queue: job.Queue, declined: append(slices.Clip(claims.Declined), job.Process),
	}
	claim, err := journal.fenced.Claim(ctx, job, claims.Latest)
	if err != nil {
		return nil, err
	}
	observe(claim)
	if claims.Held { // a drain hands over in good order
		h.Metrics.TookOver()
	}
	log.Info().Int32("earlier_claims", claims.Count).Msg("claimed")
	return journal, nil
}

// Writer is the mark that proves this claim to the gate.
func (j *HeldJournal) Writer() uint64 { return j.fenced.Writer() }

// Append stores an event, or fails with bus.ErrFenced.
func (j *HeldJournal) Append(ctx context.Context, event *pb.Event) error {
	j.order.Lock()
	defer j.order.Unlock()
	if err := j.fenced.Append(ctx, event); err != nil {
		return err
	}
	j.observe(event)
	j.host.Metrics.Recorded(event)
	switch kind := event.GetKind().(type) {
	case *pb.Event_Replied:
		j.host.Health.set(nil)
	case *pb.Event_Retried:
		j.log.Warn().Str("cause", kind.Retried.GetCause()).Stringer("delay", kind.Retried.GetDelay().AsDuration()).Msg("retrying a model call")
	case *pb.Event_Notice:
		if !kind.Notice.GetQuiet() {
			j.log.Warn().Str("text", kind.Notice.GetText()).Msg("notice")
		}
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
	return bus.Toolhost{Bus: j.host.Bus, Workspace: workspace, Waits: func(wait *pb.Notice) error { return j.Notify(ctx, wait) }}
}

// Declined means that this process cannot serve a run, and that another is there which has not tried.
type Declined struct{ cause string }

func (d *Declined) Error() string { return d.cause }

// decline answers a model that this process cannot reach. The run fails only if nobody else could try.
func (j *HeldJournal) decline(ctx context.Context, failure *loop.ModelError) error {
	j.host.Health.set(failure)
	if others, err := j.host.Bus.HasOtherConsumers(ctx, j.queue, j.declined); err == nil && others {
		return &Declined{failure.Message}
	}
	return j.Append(ctx, loop.Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_ERROR, Error: failure.Message, Usage: failure.Usage}))
}

// handOver records a handover, if err is one, and returns the error with which the job is acknowledged.
func (j *HeldJournal) handOver(ctx context.Context, err error) error {
	released, settled := new(pb.Released), bus.ErrHandedOver
	if declined, ok := errors.AsType[*Declined](err); ok {
		j.log.Warn().Str("cause", declined.cause).Msg("left the job to another process")
		released.Unable, released.Process, settled = declined.cause, j.declined[len(j.declined)-1], bus.ErrDeclined
	} else if !errors.Is(err, loop.ErrDrained) {
		return err
	}
	return cmp.Or(j.Append(ctx, &pb.Event{Kind: &pb.Event_Released{Released: released}}), settled)
}

// Key proves to a toolhost that a call is this holder's.
func (j *HeldJournal) Key() []byte { return j.fenced.Key() }
