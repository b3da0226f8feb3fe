// Package ondemand runs loops that mostly wait. A process has several for each of
// thousands of tasks, and a goroutine for each would cost more memory than the tasks do.
package ondemand

import (
	"context"
	"sync"
	"time"
)

// Loop calls a step after each wake-up, one call at a time, and holds a goroutine only meanwhile.
// Wake-ups that come during a step, or before Start, lead to one more step. The zero value is ready for use.
type Loop struct {
	mu          sync.Mutex
	woken, busy bool
	alarm       *time.Timer
	// step and end are nil until Start.
	step func() error
	end  func(error)
}

// Start runs the loop until ctx ends or a step fails. It then calls ended with the reason, after the last step.
func (l *Loop) Start(ctx context.Context, step func() error, ended func(error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	forget := context.AfterFunc(ctx, l.WakeInline)
	l.step = func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return step()
	}
	l.end = func(err error) {
		forget()
		l.WakeAfter(Never)
		ended(err)
	}
	if l.woken {
		l.busy = true
		go l.run()
	}
}

// Wake has a step run soon. It does not block.
func (l *Loop) Wake() {
	if l.claim() {
		go l.run()
	}
}

// WakeInline is Wake for a caller that can lend its goroutine, and holds no lock that the step needs.
func (l *Loop) WakeInline() {
	if l.claim() {
		l.run()
	}
}

// Never cancels the wake-up that WakeAfter has set.
const Never time.Duration = 1<<63 - 1

// WakeAfter sets the loop's one timed wake-up.
func (l *Loop) WakeAfter(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alarm != nil {
		l.alarm.Stop()
	}
	if wait != Never {
		l.alarm = time.AfterFunc(wait, l.WakeInline)
	}
}

// claim notes a wake-up, and reports whether the caller is to run the loop.
func (l *Loop) claim() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.woken = true
	if l.busy || l.step == nil {
		return false
	}
	l.busy = true
	return true
}

func (l *Loop) run() {
	for l.takeWakeUp() {
		if err := l.step(); err != nil {
			l.end(err) // the loop stays busy, so it never runs again
			return
		}
	}
}

func (l *Loop) takeWakeUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy, l.woken = l.woken, false
	return l.busy
}
