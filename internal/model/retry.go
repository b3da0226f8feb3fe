package model

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/errand/errand/internal/model/wire"
)

// Retry says how long one model call keeps trying. A zero field takes its default.
type Retry struct {
	// Patience is the time that may go on refused attempts and the waits between
	// them. Default 10m: rate limits and outages commonly last minutes.
	Patience time.Duration
	// ConnectPatience replaces it for a server that has never answered, whose
	// address is more likely wrong. Default 3s.
	ConnectPatience time.Duration
	// Attempts bounds the replies that come cut or unusable, each of which is
	// paid for. Default 4.
	Attempts int
	// FirstDelay doubles with each wait, up to MaxDelay. Defaults 500ms and 30s.
	FirstDelay, MaxDelay time.Duration
}

func (r Retry) withDefaults() Retry {
	return Retry{
		Patience:        cmp.Or(r.Patience, 10*time.Minute),
		ConnectPatience: cmp.Or(r.ConnectPatience, 3*time.Second),
		Attempts:        cmp.Or(r.Attempts, 4),
		FirstDelay:      cmp.Or(r.FirstDelay, 500*time.Millisecond),
		MaxDelay:        cmp.Or(r.MaxDelay, 30*time.Second),
	}
}

// faultKind says what is to be done about a failed attempt.
type faultKind int

const (
	fatal       faultKind = iota // give up
	adaptable                    // change the request and ask at once
	unusable                     // the model erred: ask at once, a few times
	broken                       // the stream failed: wait and ask, a few times
	unreachable                  // wait, briefly
	outage                       // wait, patiently
	throttled                    // wait, patiently, and make fewer calls at once
	crowded                      // as throttled; but for a call that runs alone, an overflow
)

// fault is why an attempt gave no reply.
type fault struct {
	kind faultKind
	// is becomes the ModelError's kind.
	is error
	// cause and advice are for people; hint is for the model's next attempt.
	cause, advice, hint string
	// after is the wait that the server asked for.
	after time.Duration
	// status is that of the server's refusal, if there was one.
	status int
	window int
	quirk  wire.Quirks
}

// budget is what one call has used of its Retry.
type budget struct {
	Retry
	spent   time.Duration
	counted int
	backoff time.Duration
}

// allow charges a failed attempt, and returns the wait before the next if there is to be one.
func (b *budget) allow(f *fault, took time.Duration) (wait time.Duration, ok bool) {
	if f.kind == unusable || f.kind == broken {
		b.counted++
		if b.counted >= b.Attempts {
			return 0, false
		}
		took = 0 // or a long reply that was cut would never be tried again
	}
	patience := b.Patience
	switch f.kind {
	case fatal:
		return 0, false
	case adaptable, unusable:
		return 0, true
	case unreachable:
		patience = b.ConnectPatience
	}
	b.backoff = min(max(2*b.backoff, b.FirstDelay), b.MaxDelay)
	// The jitter goes on top of the server's wait, which many agents are given at once.
	wait = max(f.after, b.backoff/2) + rand.N(b.backoff/2+1)
	b.spent += took + wait
	return wait, f.after <= patience && b.spent <= patience
}
