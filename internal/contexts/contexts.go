// Package contexts combines contexts in the ways that stopping and handing over need.
package contexts

import (
	"context"
	"time"
)

// Until returns a context that also ends when other does.
func Until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(other, cancel)
	return ctx, func() { forget(); cancel() }
}

// Linger returns a context that ends a while after ctx does, for work that is better finished than dropped.
func Linger(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lingering, func() { forget(); cancel() }
}

// watchAfter spares the many short calls the cost of a watch.
const watchAfter = 100 * time.Millisecond

// Watched returns a context that also ends when watch returns, with its error as the cause.
// The watch starts only once the context has lasted a moment, so it must see what happened before that.
func Watched(ctx context.Context, watch func(context.Context) error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	start := time.AfterFunc(watchAfter, func() { cancel(watch(ctx)) })
	return ctx, func() { start.Stop(); cancel(nil) }
}

// Sleep fails if ctx ends first.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
