// Package commands is the tools that run a program in the sandbox. Each execution is
// in the log from start to end, so that it can be seen and stopped.
package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
)

var errStopped = errors.New("it was stopped")

// Runner runs the commands of one workspace.
type Runner struct {
	Bus     *bus.Bus
	Sandbox *sandbox.Runner
}

// logged records an execution around run, which sets its state and output. The
// context that run gets ends when the execution, its run or its task is told to stop.
func (r *Runner) logged(ctx context.Context, execution *pb.Check, run func(context.Context) error) error {
	execution.Id, execution.State, execution.StartedAt = ids.NewCheck(), pb.CheckState_CHECK_STATE_RUNNING, timestamppb.Now()
	task := execution.GetTask()
	journal := r.Bus.Appender(bus.Check(task, execution.GetId()), 0)
	started := &pb.Event{Kind: &pb.Event_Check{Check: proto.CloneOf(execution)}}
	if err := journal.Append(ctx, started); err != nil {
		return err
	}
	running, stop := contexts.Watched(ctx, func(ctx context.Context) error {
		owners := []string{execution.GetId(), execution.GetRun(), ids.Lead(task)}
		return r.Bus.Follow(ctx, bus.Inboxes(task), started.GetSequence(), func(event *pb.Event) error {
			if loop.StopsAtOnce(event.GetStop().GetReason()) && slices.Contains(owners, event.GetRun()) {
				return errStopped
			}
			return nil
		})
	})
	defer stop()

	switch err := run(running); {
	case err != nil && running.Err() != nil:
		execution.State = pb.CheckState_CHECK_STATE_STOPPED
	case err != nil:
		execution.State, execution.Output = pb.CheckState_CHECK_STATE_FAILED, strings.ToValidUTF8(err.Error(), "\uFFFD")
	}
	execution.EndedAt = timestamppb.Now()
	recording, cancel := contexts.Linger(ctx, time.Second) // a cancelled call still says how it ended
	defer cancel()
	return cmp.Or(journal.Append(recording, &pb.Event{Kind: &pb.Event_Check{Check: execution}}), context.Cause(ctx))
}
