package ondemand

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
)

func TestNoWakeUpIsLostAndStepsNeverOverlap(t *testing.T) {
	const wakers, each = 8, 500
	var loop Loop
	var sent atomic.Int32
	var stepping sync.Mutex
	errAllSeen, ended := errors.New("all seen"), make(chan error)
	for waker := range wakers {
		go func() {
			for range each {
				sent.Add(1)
				[]func(){loop.Wake, loop.WakeInline}[waker%2]()
			}
		}()
	}
	loop.Start(t.Context(), func() error {
		if !stepping.TryLock() {
			return errors.New("two steps at once")
		}
		defer stepping.Unlock()
		if sent.Load() == wakers*each {
			return errAllSeen
		}
		return nil
	}, func(err error) { ended <- err })
	if err := <-ended; !errors.Is(err, errAllSeen) {
		t.Error(err)
	}
}

func TestATimedStepRunsAndTheLoopEndsWithItsContext(t *testing.T) {
	var loop Loop
	ctx, cancel := context.WithCancel(t.Context())
	steps, ended := 0, make(chan error)
	loop.Start(ctx, func() error { steps++; cancel(); return nil }, func(err error) { ended <- err })
	loop.WakeAfter(0)
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	loop.WakeInline()
	if steps != 1 {
		t.Errorf("%d steps", steps)
	}
}
