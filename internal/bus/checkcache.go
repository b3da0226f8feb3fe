package bus

import (
	"context"
	"time"
)

// checkCache holds a check's latest run. Whoever takes it from here may check again.
type checkCache chan checkResult

type checkResult struct {
	began, ended time.Time
	link         context.Context
	err          error
}

// answers reports whether this run will do for a caller: a failure if the caller waited for it, and a pass for a second on the same connection.
func (c checkResult) answers(link context.Context, asked time.Time) bool {
	if c.err != nil {
		return asked.Before(c.ended)
	}
	return c.link == link && asked.Sub(c.began) < time.Second
}

func newCheckCache() checkCache {
	s := make(checkCache, 1)
	s <- checkResult{}
	return s
}

// cachedCheck runs a check, unless its latest run answers the caller.
func (b *Bus) cachedCheck(ctx context.Context, s checkCache, check func() error) error {
	asked := time.Now()
	var latest checkResult
	select {
	case latest = <-s:
		defer func() { s <- latest }()
	case <-ctx.Done():
		return ctx.Err()
	}
	next := checkResult{began: time.Now(), link: b.currentLink()}
	if latest.answers(next.link, asked) {
		return latest.err
	}
	next.err = check()
	if ctx.Err() == nil { // a caller that gave up has learned nothing for the others
		next.ended = time.Now()
		latest = next
	}
	return next.err
}
