package mcp

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/text"
)

// heartbeat is how often a long call speaks, for clients that restart their timeout on progress.
const heartbeat = 10 * time.Second

// notifier sends the progress of one call to a client that asked for it.
type notifier struct {
	call *mcp.CallToolRequest

	mu    sync.Mutex
	count float64
	said  string
}

type notifierKey struct{}

// keepingAlive has every call speak while it waits: for a task, for a person's answer, or for the checks of an approval.
func keepingAlive(every time.Duration) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, isCall := request.(*mcp.CallToolRequest)
			if !isCall || call.Params.GetProgressToken() == nil {
				return next(ctx, method, request)
			}
			n := &notifier{call: call, said: "waiting"}
			var beating sync.WaitGroup
			defer beating.Wait()
			ctx, cancel := context.WithCancel(context.WithValue(ctx, notifierKey{}, n))
			defer cancel()
			beating.Go(func() {
				for tick := time.Tick(every); ; {
					select {
					case <-tick:
						_ = n.notify(ctx, "") // the call finds a client that has gone for itself
					case <-ctx.Done():
						return
					}
				}
			})
			return next(ctx, method, request)
		}
	}
}

// tell says how far the call of ctx has got, if that has changed.
func tell(ctx context.Context, message string) error {
	if n, asked := ctx.Value(notifierKey{}).(*notifier); asked {
		return n.notify(ctx, message)
	}
	return nil
}

// notify repeats the last message if it is given none.
func (n *notifier) notify(ctx context.Context, message string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if message == n.said {
		return nil
	}
	// Progress must rise with each notification, and nobody knows a task's total.
	n.count, n.said = n.count+1, cmp.Or(message, n.said)
	return n.call.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
		ProgressToken: n.call.Params.GetProgressToken(), Progress: n.count, Message: text.Visible(n.said),
	})
}
