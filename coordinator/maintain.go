package coordinator

import (
	"context"
	"time"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	pruneEvery = time.Hour
	// indexEvery is how many tasks a coordinator closes before it brings the indexes up to date, which guests cannot.
	indexEvery = 250
)

// maintain indexes, and prunes if somebody has given the store a retention.
func (c *coordinator) maintain(ctx context.Context) {
	c.prune(ctx)
	for tick := time.Tick(pruneEvery); ; {
		select {
		case <-tick:
			c.prune(ctx)
		case <-c.indexDue:
		case <-ctx.Done():
			return
		}
		lists := client.New(c.Bus)
		if _, err := lists.Stats(ctx, ""); err == nil { // a reader would meet the same error, and tell of it
			_, _ = lists.Proposals(ctx, "")
		}
	}
}

func (c *coordinator) countClosed() {
	if c.closed.Add(1)%indexEvery == 0 {
		select {
		case c.indexDue <- struct{}{}:
		default:
		}
	}
}

func (c *coordinator) prune(ctx context.Context) {
	pruned, err := pruneExpired(ctx, c.Bus)
	if err != nil && ctx.Err() == nil {
		c.Log.Warn().Err(err).Msg("prune failed")
	} else if count := len(pruned.GetTasks()); count > 0 {
		c.Log.Info().Int("tasks", count).Msg("pruned")
	}
}

func pruneExpired(ctx context.Context, b *bus.Bus) (*pb.Pruned, error) {
	retention, err := b.Retention(ctx)
	if err != nil || retention == 0 {
		return nil, err
	}
	oldest, err := b.Oldest(ctx)
	if err != nil || time.Since(oldest) <= retention { // every local command gets here, so spare it the search
		return nil, err
	}
	return client.New(b).Prune(ctx, retention)
}
