package toolhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

var errStopped = errors.New("the check was stopped")

// runCheck is the run_check tool. The model gives a name, never a command line.
func (c toolCall) runCheck(ctx context.Context, args tool.CheckArgs) (string, error) {
	command, known := c.policy.Checks[args.Name]
	if !known {
		return "", fmt.Errorf("there is no check %q; the checks: %s", args.Name, strings.Join(slices.Sorted(maps.Keys(c.policy.Checks)), ", "))
	}
	if err := c.sandbox.Available(); err != nil {
		return "", err
	}
	for _, change := range c.request.GetDraft() { // it comes from a worker, and is about to be laid on a disk
		if err := c.policy.permit(c.grant, change); err != nil {
			return "", err
		}
	}
	check, err := c.check(ctx, &pb.Check{Task: c.request.GetTask(), Run: c.request.GetRun(), Name: args.Name}, command, c.view)
	return fmt.Sprintf("Check %s %s.\n%s", args.Name, report.CheckState(check.GetState()), check.GetOutput()), err
}

// checkProposals runs the named checks on the disk as it would be with just these proposals written.
func (h *host) checkProposals(ctx context.Context, p *policy, names []string, proposals []*pb.Proposal) ([]*pb.Check, error) {
	latest := proposals[len(proposals)-1]
	view := h.view(ctx, p, latest.GetTask(), changesOf(proposals))
	var checks []*pb.Check
	for _, name := range names {
		check, err := h.check(ctx, &pb.Check{Task: latest.GetTask(), Run: latest.GetRun(), Name: name}, p.Checks[name], view)
		if err != nil {
			return nil, err
		}
		if checks = append(checks, check); check.GetState() == pb.CheckState_CHECK_STATE_STOPPED {
			break
		}
	}
	return checks, nil
}

// check runs one command, in the log from start to end so that it can be seen and stopped.
func (h *host) check(ctx context.Context, check *pb.Check, command config.Check, view workspace.View) (*pb.Check, error) {
	check.Id, check.State, check.StartedAt = ids.NewCheck(), pb.CheckState_CHECK_STATE_RUNNING, timestamppb.Now()
	journal := h.Bus.Appender(bus.Check(check.GetTask(), check.GetId()), 0)
	started := &pb.Event{Kind: &pb.Event_Check{Check: proto.CloneOf(check)}}
	if err := journal.Append(ctx, started); err != nil {
		return nil, err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	owners := []string{check.GetId(), check.GetRun(), ids.Lead(check.GetTask())}
	go func() {
		stop(h.Bus.Follow(running, bus.Inboxes(started.GetTask()), started.GetSequence(), func(event *pb.Event) error {
			if reason := event.GetStop().GetReason(); reason != 0 && reason != pb.StopReason_STOP_REASON_TOKEN_LIMIT && slices.Contains(owners, event.GetRun()) {
				return errStopped
			}
			return nil
		}))
	}()

	result, err := h.sandbox.Run(running, view, command)
	check.State, check.Output, check.EndedAt = pb.CheckState_CHECK_STATE_FAILED, result.Output, timestamppb.Now()
	switch {
	case err != nil && running.Err() != nil:
		check.State = pb.CheckState_CHECK_STATE_STOPPED
	case err != nil:
		check.Output = strings.ToValidUTF8(err.Error(), "\uFFFD")
	case result.Passed:
		check.State = pb.CheckState_CHECK_STATE_PASSED
	}
	return check, cmp.Or(ctx.Err(), journal.Append(ctx, &pb.Event{Kind: &pb.Event_Check{Check: check}}))
}
