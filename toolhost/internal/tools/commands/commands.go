// Package commands is the tools that run a program in the sandbox. Each execution is
// in the log from start to end, so that it can be seen and stopped.
package commands

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
)

// Runner runs the commands of one workspace.
type Runner struct {
	Bus *bus.Bus
	// Sandbox returns it with the user's settings as they are now.
	Sandbox func() *sandbox.Runner
	// Serving ends with the toolhost.
	Serving context.Context
	// Commit is the one that is checked out, if the workspace is a checkout.
	Commit string

	// sessions maps a run's journal to its session.
	sessions sync.Map
	closing  sync.WaitGroup
}

// loggedBytes of a command's output are in its event. The model's part of it is in the journal, and the whole in a blob.
const loggedBytes = 2000

// logged records an execution around run, and sets its state and output. The
// context that run gets ends when the execution, its run or its task is told to stop.
func (r *Runner) logged(ctx context.Context, execution *pb.Check, masker *secret.Masker, run func(context.Context, *live) (sandbox.Outcome, error)) error {
	execution.Id, execution.State, execution.StartedAt = ids.NewCheck(), pb.CheckState_CHECK_STATE_RUNNING, timestamppb.Now()
	task := execution.GetTask()
	journal := r.Bus.Appender(bus.Check(task, execution.GetId()), 0)
	started := &pb.Event{Kind: &pb.Event_Check{Check: proto.CloneOf(execution)}}
	if err := journal.Append(ctx, started); err != nil {
		return err
	}
	running, stop := lifetime.Until(ctx, r.Bus, lifetime.Stopped(task, started.GetSequence(), execution.GetId(), execution.GetRun(), ids.Lead(task)))
	defer stop()

	output := &live{masker: masker, send: func(output string) { r.Bus.Stream(task, &pb.Delta{Run: execution.GetRun(), Output: output}) }}
	outcome, err := run(running, output)
	output.close()
	if err == nil {
		err = r.keepOutput(ctx, execution, outcome)
	}
	if err == nil && outcome.CutOff == "" {
		execution.ExitCode = new(int32(outcome.ExitCode))
	}
	switch {
	case err == nil && outcome.Passed():
		execution.State = pb.CheckState_CHECK_STATE_PASSED
	case err == nil:
		execution.State = pb.CheckState_CHECK_STATE_FAILED
	case running.Err() != nil:
		execution.State = pb.CheckState_CHECK_STATE_STOPPED
	default:
		execution.State, execution.Output = pb.CheckState_CHECK_STATE_FAILED, strings.ToValidUTF8(err.Error(), "\uFFFD")
	}
	execution.EndedAt = timestamppb.Now()
	recording, cancel := contexts.Linger(ctx, time.Second) // a cancelled call still says how it ended
	defer cancel()
	return cmp.Or(journal.Append(recording, &pb.Event{Kind: &pb.Event_Check{Check: execution}}), context.Cause(ctx))
}

func (r *Runner) keepOutput(ctx context.Context, execution *pb.Check, outcome sandbox.Outcome) (err error) {
	execution.Output = outcome.Summary()
	if execution.GetCommand() != "" {
		execution.Output = text.Tail(execution.GetOutput(), loggedBytes)
	}
	if whole := outcome.Whole(); !strings.Contains(execution.GetOutput(), whole) {
		execution.OutputBlob, err = r.Bus.PutBlob(ctx, execution.GetTask(), []byte(whole))
	}
	return err
}
