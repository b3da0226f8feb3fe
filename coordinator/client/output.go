package client

import (
	"context"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Output returns all that is kept of what a command or a check printed, once it has ended.
// Given the id of a task or a run instead, it returns nil and lists their commands and checks.
func (c *Client) Output(ctx context.Context, id string) (*pb.Output, []*pb.Check, error) {
	task, id, err := c.locate(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	fold, err := taskstate.Read(ctx, c.bus, task, bus.Checks(task))
	if err != nil {
		return nil, nil, err
	}
	var listed []*pb.Check
	for _, check := range fold.Executions() {
		switch {
		case id == task || id == check.GetRun():
			listed = append(listed, check)
		case id != check.GetId():
		case check.GetOutputBlob() == "":
			return &pb.Output{Check: check, Text: check.GetOutput()}, nil, nil
		default:
			whole, err := c.bus.Blob(ctx, task, check.GetOutputBlob())
			return &pb.Output{Check: check, Text: string(whole)}, nil, err
		}
	}
	return nil, listed, nil
}
