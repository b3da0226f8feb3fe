package model

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/turns"
)

// successesPerSlot is the most successes that it takes to win one slot back.
const successesPerSlot = 8

// limiter bounds the calls in flight: first come first served, with bulk calls in a line of their own.
// The bound halves when the server pushes back and creeps up again as calls succeed.
type limiter struct {
	mu        sync.Mutex
	ceiling   int
	bound     int
	inFlight  int
	successes int
	// cuts counts the halvings, so that a burst of refusals makes one.
	cuts          int
	waiting, bulk list.List // of chan slot
	turns         turns.Turns
}

// slot is the right to make one call.
type slot struct {
	cuts int
	// alone means that the bound allowed no other call.
	alone bool
}

func newLimiter(ceiling int) *limiter { return &limiter{ceiling: ceiling, bound: ceiling} }

// tellAfter is how long a call may wait for a slot before that is worth telling.
const tellAfter = 2 * time.Second

// acquire waits for a slot, and calls tell, unless that is nil, if it takes a while.
func (l *limiter) acquire(ctx context.Context, bulk bool, tell func() error) (_ slot, err error) {
	l.mu.Lock()
	if l.inFlight < l.bound {
		defer l.mu.Unlock()
		return l.take(), nil
	}
	granted, line := make(chan slot, 1), l.line(bulk)
	place := line.PushBack(granted)
	l.mu.Unlock()

	for long := time.After(tellAfter); err == nil; {
		select {
		case s := <-granted:
			return s, nil
		case <-long:
			if tell != nil {
				err = tell()
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	line.Remove(place)
	if len(granted) > 0 {
		l.vacate()
	}
	return slot{}, err
}

// release frees a slot, and adjusts the bound to how its call ended.
func (l *limiter) release(s slot, f *fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case s.cuts != l.cuts: // the call began under an older bound, and says nothing of this one
	case f == nil:
		l.successes++
		if l.successes >= min(l.bound, successesPerSlot) {
			l.bound, l.successes = min(l.bound+1, l.ceiling), 0
		}
	case f.kind == throttled || f.kind == crowded:
		l.bound, l.successes = max(l.inFlight/2, 1), 0
		l.cuts++
	}
	l.vacate()
}

func (l *limiter) take() slot {
	l.inFlight++
	return slot{cuts: l.cuts, alone: l.bound == 1}
}

func (l *limiter) vacate() {
	l.inFlight--
	for l.inFlight < l.bound && l.waiting.Len()+l.bulk.Len() > 0 {
		bulk := l.waiting.Len() == 0 || l.turns.Bulk() && l.bulk.Len() > 0
		l.turns.Gave(bulk)
		l.line(bulk).Remove(l.line(bulk).Front()).(chan slot) <- l.take()
	}
}

func (l *limiter) line(bulk bool) *list.List {
	if bulk {
		return &l.bulk
	}
	return &l.waiting
}
