package loop

import (
	"context"
	"errors"
	"sync"

	"github.com/errand/errand/internal/contexts"
	pb "github.com/errand/errand/proto/errand/v1"
)

var errHalted = errors.New("told to stop")

// Halt tells a run to end. It is safe for concurrent use.
type Halt struct {
	// soon ends with any request, and now with one that allows no delay.
	soon, now             context.Context
	cancelSoon, cancelNow context.CancelFunc

	mu     sync.Mutex
	reason pb.StopReason
}

// NewHalt returns a Halt that has not been asked for.
func NewHalt() *Halt {
	h := new(Halt)
	h.soon, h.cancelSoon = context.WithCancel(context.Background())
	h.now, h.cancelNow = context.WithCancel(context.Background())
	return h
}

// StopsAtOnce reports whether a stop cuts short what is under way. A spent budget
// only forbids the next model call: the one in flight is paid for either way.
func StopsAtOnce(reason pb.StopReason) bool {
	return reason != 0 && reason != pb.StopReason_STOP_REASON_TOKEN_LIMIT && reason != pb.StopReason_STOP_REASON_COST_LIMIT
}

// Request tells the run to end.
func (h *Halt) Request(reason pb.StopReason) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.now.Err() != nil {
		return
	}
	h.reason = reason
	if StopsAtOnce(reason) {
		h.cancelNow()
	}
	h.cancelSoon()
}

// Now ends when the run has been told to end at once.
func (h *Halt) Now() context.Context { return h.now }

// Reason returns why the run was told to end, or zero.
func (h *Halt) Reason() pb.StopReason {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reason
}

// lifetimes are the contexts of one Advance. Each ends no later than the one before it.
type lifetimes struct {
	// call bounds a model call in flight. Only a stop that allows no delay ends it.
	call context.Context
	// work bounds tools and waits, which cost nothing to repeat, so a handover ends it too.
	work context.Context
	// wanted ends when no more model calls are to start: also for a spent budget.
	wanted context.Context
}

func (h *Halt) lifetimes(ctx, drain context.Context) (lifetimes, context.CancelFunc) {
	call, endCall := contexts.Until(ctx, h.now)
	work, endWork := contexts.Until(call, drain)
	wanted, endWanted := context.WithCancelCause(work)
	forget := context.AfterFunc(h.soon, func() { endWanted(errHalted) })
	return lifetimes{call, work, wanted}, func() { forget(); endWanted(nil); endWork(); endCall() }
}
