package runner

import (
	"cmp"
	"context"
	"sync"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Mailbox holds what a run's inbox has received. It is a sub-agent's whole loop.Inbox.
type Mailbox struct {
	Halt *loop.Halt

	mu     sync.Mutex
	steers []*pb.Event
	keys   map[string]bool
	// replies holds each answer to a reservation, whichever of it and its reader comes first.
	replies map[uint64]chan *pb.Funding
}

// NewMailbox returns an empty mailbox.
func NewMailbox() *Mailbox {
	return &Mailbox{Halt: loop.NewHalt(), keys: map[string]bool{}, replies: map[uint64]chan *pb.Funding{}}
}

// Deliver takes in an event of the inbox.
func (m *Mailbox) Deliver(event *pb.Event) {
	if stop := event.GetStop(); stop != nil {
		m.Halt.Request(cmp.Or(stop.GetReason(), pb.StopReason_STOP_REASON_STOPPED))
	}
	if funding := event.GetFunding(); funding != nil {
		select {
		case m.replyChannel(funding.GetQuote()) <- funding:
		default: // a repeat
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if steer := event.GetSteer(); steer != nil && (steer.GetKey() == "" || !m.keys[steer.GetKey()]) {
		m.keys[steer.GetKey()] = true
		m.steers = append(m.steers, event)
	}
}

func (m *Mailbox) replyChannel(quote uint64) chan *pb.Funding {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.replies[quote] == nil {
		m.replies[quote] = make(chan *pb.Funding, 1)
	}
	return m.replies[quote]
}

// AwaitReservation waits for the answer to a reservation.
func (m *Mailbox) AwaitReservation(ctx context.Context, quote uint64) (*pb.Funding, error) {
	select {
	case funding := <-m.replyChannel(quote):
		return funding, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Unheard returns the first message that the run has not heard, or nil.
func (m *Mailbox) Unheard(state *loop.State) *pb.Heard {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, event := range m.steers {
		if event.GetSequence() > state.InboxSequence {
			return &pb.Heard{Speaker: pb.Speaker_SPEAKER_STEER, Text: event.GetSteer().GetText(), InboxSequence: event.GetSequence()}
		}
	}
	return nil
}

// Hear implements loop.Inbox.
func (m *Mailbox) Hear(_ context.Context, state *loop.State) (*pb.Heard, error) {
	return m.Unheard(state), nil
}
