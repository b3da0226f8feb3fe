package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// readsAtOnce keeps one step from flooding the toolhost.
const readsAtOnce = 8

type toolbox struct{ Assignment }

// Call runs neighbouring reads side by side, and everything else alone and in order.
func (t toolbox) Call(ctx context.Context, state *loop.State) ([]*pb.ToolResult, error) {
	calls := state.Pending
	results := make([]*pb.ToolResult, len(calls))
	for start, end := 0, 0; start < len(calls); start = end {
		for end = start + 1; end < len(calls) && tool.ReadOnly(calls[start].GetName()) && tool.ReadOnly(calls[end].GetName()); {
			end++
		}
		fill := func(position int) (err error) {
			results[position], err = t.call(ctx, position, results[:start])
			return err
		}
		var others errgroup.Group
		others.SetLimit(readsAtOnce - 1)
		for position := start + 1; position < end; position++ {
			others.Go(func() error { return fill(position) })
		}
		if err := errors.Join(fill(start), others.Wait()); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (t toolbox) call(ctx context.Context, position int, earlier []*pb.ToolResult) (result *pb.ToolResult, err error) {
	call, granted := t.State.Pending[position], t.State.Started.GetTools()
	switch {
	case !slices.Contains(granted, call.GetName()):
		result = tool.Failure(fmt.Errorf("you have no tool %q; your tools: %s", call.GetName(), strings.Join(granted, ", ")))
	case t.Delegate != nil && slices.Contains(tool.Delegation, call.GetName()):
		result, err = t.Delegate(ctx, call, position)
	default:
		request := &pb.ToolRequest{Task: t.Task, Run: t.ID, Call: call, Draft: t.State.Draft(earlier...)}
		if slices.Contains(tool.Editors, call.GetName()) {
			request.Seen = t.State.Seen(earlier...)
		}
		result, err = t.Journal.Toolhost(ctx, t.State.Started.GetWorkspace()).Tool(ctx, request)
		if errors.Is(err, bus.ErrRefused) {
			result, err = tool.Failure(err), nil
		}
	}
	if err != nil {
		return nil, err
	}
	result.CallId, result.Name = call.GetId(), call.GetName()
	return result, nil
}
