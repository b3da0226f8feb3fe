package coordinator

import (
	"context"
	"time"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/runner"
	pb "github.com/errand/errand/proto/errand/v1"
)

const pruneEvery = time.Hour

func prunePeriodically(ctx context.Context, host runner.Host, retention time.Duration) {
	for tick := time.Tick(pruneEvery); ; {
		var pruned *pb.Pruned
		oldest, err := host.Bus.Oldest(ctx)
		if err == nil && time.Since(oldest) > retention { // every local command gets here, so spare it the search
			pruned, err = client.New(host.Bus).Prune(ctx, retention)
		}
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
