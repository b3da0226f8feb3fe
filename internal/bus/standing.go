package bus

import (
	"context"
	"time"
)

// standing holds a check's latest run. Whoever takes it from here may check again.
type standing chan checked

type checked struct {
	began, ended time.Time
	link         context.Context
	err          error
}

func newStanding() standing {
	s := make(standing, 1)
	s <- checked{}
	return s
}

// unlessJustPassed runs a check, unless it has passed on this connection within a second. Callers share a run, also one that fails.
func (b *Bus) unlessJustPassed(ctx context.Context, s standing, check func() error) error {
	asked := time.Now()
	var latest checked
	select {
	case latest = <-s:
		defer func() { s <- latest }()
	case <-ctx.Done():
		return ctx.Err()
	}
	next := checked{began: time.Now(), link: b.currentLink()}
	if latest.err != nil && asked.Before(latest.ended) || latest.err == nil && latest.link == next.link && asked.Sub(latest.began) < time.Second {
		return latest.err
	}
	if next.err = check(); ctx.Err() == nil { // a caller that gave up has learned nothing for the others
		next.ended = time.Now()
		latest = next
	}
	return next.err
}
