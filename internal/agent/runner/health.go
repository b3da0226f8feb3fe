package runner

import (
	"sync/atomic"
	"time"
)

// doubtFor is how long a failure counts against a process that has made no model call since.
const doubtFor = 5 * time.Minute

// Health is whether a process can reach its models, as far as it knows. A nil Health records nothing.
type Health struct{ latest atomic.Pointer[failure] }

type failure struct {
	cause error
	at    time.Time
}

func (h *Health) set(cause error) {
	switch {
	case h == nil:
	case cause == nil:
		h.latest.Store(nil)
	default:
		h.latest.Store(&failure{cause, time.Now()})
	}
}

// Err returns why the latest model call could not be made, or nil.
func (h *Health) Err() error {
	if h == nil {
		return nil
	}
	if latest := h.latest.Load(); latest != nil && time.Since(latest.at) < doubtFor {
		return latest.cause
	}
	return nil
}
