package model

import (
	"sync"
	"time"
)

const (
	// waitLimit is how long keep-alives alone hold a call open. DeepSeek queues a request for up to ten minutes.
	waitLimit = 11 * time.Minute
	// overtaking allows for calls that start together and reach the server in another order.
	overtaking = time.Second
)

// progress says that a call which began at one time got an event at another.
type progress struct{ began, at time.Time }

// watchdog ends a call whose server has gone silent. It tells that from a call which waits its turn.
type watchdog struct {
	endpoint *endpoint
	idle     time.Duration
	began    time.Time
	bite     func()

	mu    sync.Mutex
	timer *time.Timer
	// progressed is zero until the first event.
	progressed time.Time
}

func watch(e *endpoint, idle time.Duration, bite func()) *watchdog {
	w := &watchdog{endpoint: e, idle: idle, began: time.Now(), bite: bite}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(idle, w.expire)
	return w
}

// Progress implements wire.Watcher.
func (w *watchdog) Progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progressed = time.Now()
	w.timer.Reset(w.idle)
	w.endpoint.served.Store(&progress{w.began, w.progressed})
}

// Waiting implements wire.Watcher.
func (w *watchdog) Waiting() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.began) < waitLimit || time.Since(w.progressed) < waitLimit {
		w.timer.Reset(w.idle)
	}
}

// expire spares a call that has not started while the server works on earlier ones: Ollama
// serves one at a time, and sends nothing to the rest.
func (w *watchdog) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ahead := w.endpoint.served.Load(); w.progressed.IsZero() && ahead != nil && ahead.began.Sub(w.began) < overtaking {
		if left := w.idle - time.Since(ahead.at); left > 0 {
			w.timer.Reset(left)
			return
		}
	}
	w.bite()
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.progressed = time.Now() // an expiry under way must not set the timer again
}
