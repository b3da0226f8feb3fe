// Package commands is the tools that run a program in the sandbox. Each execution is
// in the log from start to end, so that it can be seen and stopped.
package commands

import (
	"cmp"
	"context"
	"slices"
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
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/dial"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
)

// Runner runs the commands of one workspace.
type Runner struct {
	Bus       *bus.Bus
	Workspace string
	// Sandbox returns it with the user's settings as they are now.
	Sandbox func() *sandbox.Runner
	// Serving ends with the toolhost.
	Serving context.Context
	// Commit is the one that is checked out, if the workspace is a checkout.
	Commit string

	mu sync.Mutex
	// environments has those that are open, by conversation, and runs each run's session, by its journal.
	environments map[string]*environment
	runs         map[bus.Subject]*session
	closing      sync.WaitGroup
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
	return cmp.Or(r.recordEnd(ctx, journal, execution, outcome, err, running.Err() != nil), context.Cause(ctx))
}

// recordEnd records how an execution ended, also if ctx has ended. One that was stopped keeps what it had printed.
func (r *Runner) recordEnd(ctx context.Context, journal *bus.Appender, execution *pb.Check, outcome sandbox.Outcome, err error, stopped bool) error {
	ctx, cancel := contexts.Linger(ctx, time.Second)
	defer cancel()
	if err == nil || stopped {
		err = cmp.Or(r.keepOutput(ctx, execution, outcome), err)
	}
	execution.DroppedChanges = execution.GetCommand() != "" && (len(outcome.Dropped) > 0 || outcome.Discarded)
	if err == nil && outcome.CutOff == "" {
		execution.ExitCode = new(int32(outcome.ExitCode))
	}
	for _, target := range outcome.Refused {
		execution.RefusedHosts = append(execution.RefusedHosts, access.HostsFor(target)...)
	}
	slices.Sort(execution.RefusedHosts)
	execution.RefusedHosts = slices.Compact(execution.RefusedHosts)
	switch {
	case err == nil && outcome.Passed():
		execution.State = pb.CheckState_CHECK_STATE_PASSED
	case err == nil:
		execution.State = pb.CheckState_CHECK_STATE_FAILED
	case stopped:
		execution.State = pb.CheckState_CHECK_STATE_STOPPED
	default:
		execution.State, execution.Output = pb.CheckState_CHECK_STATE_FAILED, strings.ToValidUTF8(err.Error(), "\uFFFD")
	}
	execution.EndedAt = timestamppb.Now()
	return journal.Append(ctx, &pb.Event{Kind: &pb.Event_Check{Check: execution}})
}

// asker returns what asks a person about a host for a command or a check, or nil if nobody can be asked.
func asker(run access.Run, what string) proxy.Ask {
	if !run.Grant.GetMayAsk() {
		return nil
	}
	return func(ctx context.Context, target string) ([]string, error) {
		granted, err := run.Granted(ctx) // another command may have asked since this one began
		if err != nil {
			return nil, err
		}
		if guard, err := dial.NewGuard(granted.GetHosts()); err == nil && guard.Lists(target) {
			return granted.GetHosts(), nil
		}
		hosts := access.HostsFor(target)
		if allowed, err := run.AskHosts(ctx, what, hosts); !allowed {
			return nil, err
		}
		return hosts, nil
	}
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
