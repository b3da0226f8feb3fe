package bus

import (
	"context"
	"time"
)

// standing holds a check's latest pass. Whoever takes it from here may check again.
type standing chan pass

type pass struct {
	began time.Time
	link  context.Context
}

func newStanding() standing {
	s := make(standing, 1)
	s <- pass{}
	return s
}

// unlessJustPassed runs a check, unless it has passed on this connection within a second. Callers share one run.
func (b *Bus) unlessJustPassed(ctx context.Context, s standing, check func() error) error {
	asked := time.Now()
	var latest pass
	select {
	case latest = <-s:
		defer func() { s <- latest }()
	case <-ctx.Done():
		return ctx.Err()
	}
	next := pass{time.Now(), b.currentLink()}
	if latest.link == next.link && asked.Sub(latest.began) < time.Second {
		return nil
	}
	err := check()
	if err == nil {
		latest = next
	}
	return err
}
