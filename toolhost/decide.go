package toolhost

import (
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
)

// decide carries out an operation that is closed to workers.
func (h *host) decide(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	policy := h.loadPolicy()
	if policy.broken != nil && request.GetPropose() == nil && request.GetConclude() == nil { // those two only keep finished work
		return &pb.GateResponse{Refusal: policy.broken.Error()}, nil
	}
	if request.GetDescribe() != nil {
		return &pb.GateResponse{Catalog: h.catalog(ctx, policy, request.GetDescribe().GetUntrusted())}, nil
	}
	task := request.GetTask()
	rules := gate.Rules{
		Files: policy.files, Permit: policy.permit, NeedsPerson: policy.needsPerson, Reach: h.reach,
		Grant: func(ctx context.Context, run string) (*pb.Grant, error) {
			access, err := h.access(ctx, task, run)
			return access.grant, err
		},
	}
	if len(policy.requiredChecks()) > 0 {
		rules.Check = func(ctx context.Context, proposals []*pb.Proposal) ([]*pb.Check, error) {
			return h.runRequiredChecks(ctx, policy, request, proposals)
		}
	}
	response, err := h.gate.Decide(ctx, request, rules)
	if notice := response.GetNotice(); notice != "" {
		h.Log.Info().Msg(notice)
	}
	for _, proposal := range response.GetProposals() {
		h.Log.Info().Str("task", task).Str("run", proposal.GetRun()).Str("proposal", proposal.GetId()).
			Str("path", proposal.GetPath()).Stringer("state", proposal.GetState()).Msg("proposal")
	}
	if approval := request.GetApprove(); err == nil && approval.GetAlways() && response.GetRefusal() == "" {
		err = h.allowAlways(approval, response.GetProposals())
	}
	return response, err
}

var errTaskStopped = errors.New("the task was stopped")

// runRequiredChecks runs them on the disk as it would be with just these proposals written.
func (h *host) runRequiredChecks(serving context.Context, p *policy, request *pb.GateRequest, proposals []*pb.Proposal) (checks []*pb.Check, err error) {
	task, ctx := request.GetTask(), serving
	if request.GetWriter() != 0 { // a coordinator's checks end with its task, or with its hold on it
		var cancel context.CancelFunc
		ctx, cancel = contexts.Watched(serving, func(ctx context.Context) error { return h.untilStopped(ctx, task, request.GetWriter()) })
		defer cancel()
	}
	view := h.viewOf(ctx, p, task, proposals)
	for _, name := range p.requiredChecks() {
		check, err := h.commands.Check(ctx, &pb.Check{Task: task, Run: proposals[len(proposals)-1].GetRun(), Name: name}, p.Checks[name], view)
		if err != nil && (ctx.Err() == nil || serving.Err() != nil) {
			return nil, err
		}
		if check == nil {
			check = &pb.Check{Task: task, Name: name, State: pb.CheckState_CHECK_STATE_STOPPED}
		}
		if checks = append(checks, check); check.GetState() == pb.CheckState_CHECK_STATE_STOPPED {
			break
		}
	}
	return checks, nil
}

// untilStopped returns once a task has been told to stop, or the coordinator with that writer no longer holds it.
func (h *host) untilStopped(ctx context.Context, task string, writer uint64) error {
	ended := make(chan error, 2)
	go func() {
		ended <- h.Bus.Follow(ctx, bus.Inbox(task, ids.Lead(task)), 0, func(event *pb.Event) error {
			if loop.StopsAtOnce(event.GetStop().GetReason()) {
				return errTaskStopped
			}
			return nil
		})
	}()
	go func() { ended <- h.untilAbandoned(ctx, task, ids.Lead(task), writer) }()
	return <-ended
}

func (h *host) allowAlways(approval *pb.Decision, proposals []*pb.Proposal) error {
	var paths []string
	for _, proposal := range proposals {
		if slices.Contains(approval.GetProposals(), proposal.GetId()) && proposal.GetAction() == nil {
			paths = append(paths, proposal.GetPath())
		}
	}
	return config.AllowedPaths(h.files.Dir(), h.StateDir).Add(paths)
}
