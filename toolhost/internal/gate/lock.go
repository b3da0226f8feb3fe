package gate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/bus"
)

const (
	lockPoll = 2 * time.Millisecond
	// coordinatorTimeout is how long a coordinator's request queues before it is sent back. So the queue
	// holds nothing of callers that have died, and those that live can say what they wait for.
	coordinatorTimeout = 5 * time.Second
	forever            = time.Duration(math.MaxInt64)
)

// lock gives a workspace to one request at a time.
type lock struct {
	// turn keeps this process's requests in the order that they came.
	turn chan struct{}
	// file shuts out other processes: two local commands are two toolhosts.
	file *flock.Flock
}

func newLock(path string) *lock { return &lock{make(chan struct{}, 1), flock.New(path)} }

// take fails with bus.ErrBusy when its patience runs out.
func (l *lock) take(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, bus.ErrBusy)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, err := l.file.TryLockContext(ctx, lockPoll); err != nil {
		<-l.turn
		return cmp.Or(context.Cause(ctx), fmt.Errorf("lock the workspace: %w", err))
	}
	return nil
}

func (l *lock) release() {
	_ = l.file.Close() // closing unlocks, whatever else fails
	<-l.turn
}
