package coordinator

import (
	"context"
	"time"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

const pruneEvery = time.Hour

// prunePeriodically goes by the store's own retention, and by fallback only if the store was never told one.
func prunePeriodically(ctx context.Context, host runner.Host, fallback time.Duration) {
	for tick := time.Tick(pruneEvery); ; {
		pruned, err := pruneExpired(ctx, host.Bus, fallback)
		if err != nil && ctx.Err() == nil {
			host.Log.Warn().Err(err).Msg("prune failed")
		} else if count := len(pruned.GetTasks()); count > 0 {
			host.Log.Info().Int("tasks", count).Msg("pruned")
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func pruneExpired(ctx context.Context, b *bus.Bus, fallback time.Duration) (*pb.Pruned, error) {
	retention, err := b.Retention(ctx, fallback)
	if err != nil || retention == 0 {
		return nil, err
	}
	oldest, err := b.Oldest(ctx)
	if err != nil || time.Since(oldest) <= retention { // every local command gets here, so spare it the search
		return nil, err
	}
	return client.New(b).Prune(ctx, retention)
}
