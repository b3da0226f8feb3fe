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

// answers reports whether this run will do for a caller: a failure if the caller waited for it, and a pass for a second on the same connection.
func (c checked) answers(link context.Context, asked time.Time) bool {
	if c.err != nil {
		return asked.Before(c.ended)
	}
	return c.link == link && asked.Sub(c.began) < time.Second
}

func newStanding() standing {
	s := make(standing, 1)
	s <- checked{}
	return s
}

// unlessJustPassed runs a check, unless its latest run answers the caller.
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
	if latest.answers(next.link, asked) {
		return latest.err
	}
	if next.err = check(); ctx.Err() == nil { // a caller that gave up has learned nothing for the others
		next.ended = time.Now()
		latest = next
	}
	return next.err
}
