package client

import (
	"context"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Stats sums the runs of finished tasks. An empty workspace means every one.
func (c *Client) Stats(ctx context.Context, workspace string) (*pb.Stats, error) {
	var census report.Census
	err := c.bus.Indexed(ctx, "stats", func(index *pb.Index) (uint64, error) {
		census = report.CensusOf(index.GetTallies())
		last, err := c.bus.Read(ctx, bus.AllClosings, index.GetSequence(), func(event *pb.Event) error {
			count(census, event.GetTaskClosed())
			return nil
		})
		index.Tallies = census.Tallies()
		return last, err
	})
	return census.Stats(workspace), err
}

// StatsSince is [Client.Stats] for the tasks that have ended since a time.
func (c *Client) StatsSince(ctx context.Context, workspace string, since time.Time) (*pb.Stats, error) {
	if since.IsZero() {
		return c.Stats(ctx, workspace)
	}
	census := report.Census{}
	err := c.bus.ReadBack(ctx, bus.AllClosings, 0, func(event *pb.Event) error {
		switch closed := event.GetTaskClosed(); {
		case !closed.GetEndedAt().AsTime().Before(since):
			count(census, closed)
		case closed != nil && closed.GetEndedAt().AsTime().Before(since.Add(-clockSkew)):
			return bus.ErrEnough
		}
		return nil
	})
	return census.Stats(workspace), err
}

// clockSkew is how far apart coordinators' clocks are taken to be at most.
const clockSkew = time.Hour

func count(census report.Census, closed *pb.Report) {
	workspace := closed.GetWorkspace()
	if bus.IsCheckout(workspace) { // each has a name of its own
		workspace = bus.Repositories
	}
	census.Add(workspace, closed)
}
