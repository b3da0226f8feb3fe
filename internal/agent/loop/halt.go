package loop

import (
	"context"
	"errors"
	"sync"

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

// Request ends the run at once, or for a spent budget before its next model
// call: the one in flight is paid for either way.
func (h *Halt) Request(reason pb.StopReason) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.now.Err() != nil {
		return
	}
	h.reason = reason
	if reason != pb.StopReason_STOP_REASON_TOKEN_LIMIT {
		h.cancelNow()
	}
	h.cancelSoon()
}

// until returns a context that any request ends, with errHalted as its cause.
func (h *Halt) until(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(h.soon, func() { cancel(errHalted) })
	return ctx, func() { forget(); cancel(nil) }
}

// Now ends when the run has been told to end at once.
func (h *Halt) Now() context.Context { return h.now }

// Reason returns why the run was told to end, or zero.
func (h *Halt) Reason() pb.StopReason {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reason
}
