package client

import (
	"context"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// EventQuery selects events of the log.
type EventQuery struct {
	// Task keeps only that task's events. Empty means all.
	Task string
	// After is the sequence of the last event already handled. Zero starts at the beginning.
	After uint64
	// Follow goes on with new events until the context ends.
	Follow bool
}

// Events passes on events in the log's order, each once and with no gap, until
// each fails. To carry on after a restart, keep the last sequence and pass it as After.
func (c *Client) Events(ctx context.Context, query EventQuery, each func(*pb.Event) error) error {
	subject := bus.Everything
	if query.Task != "" {
		task, _, err := c.locate(ctx, query.Task)
		if err != nil {
			return err
		}
		subject = bus.TaskLog(task)
	}
	if query.Follow {
		return c.bus.Follow(ctx, subject, query.After, each)
	}
	_, err := c.bus.Read(ctx, subject, query.After, each)
	return err
}
