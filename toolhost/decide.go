package toolhost

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
)

// decide carries out an operation that is closed to workers.
func (h *host) decide(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	policy := h.loadPolicy()
	if policy.broken != nil && request.GetPropose() == nil && request.GetConclude() == nil { // those two only keep finished work
		return &pb.GateResponse{Refusal: policy.broken.Error()}, nil
	}
	switch describe := request.GetDescribe(); {
	case describe.GetNoAgents():
		return &pb.GateResponse{Catalog: &pb.Catalog{Checkout: h.checkout, Untrusted: describe.GetUntrusted()}}, nil
	case describe != nil:
		return &pb.GateResponse{Catalog: h.catalog(ctx, policy, describe.GetUntrusted())}, nil
	case request.GetRunScript() != nil:
		return h.runScript(ctx, request)
	case request.GetMakeCommit() != nil && h.folder == nil:
		if failure, err := h.verifyUnchanged(ctx, policy, request); failure != "" || err != nil {
			return &pb.GateResponse{Refusal: text.Gist(failure)}, err
		}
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
			asked, cancel := h.whileAsked(ctx, request)
			defer cancel()
			checks, err := h.runRequiredChecks(asked, policy, task, proposals[len(proposals)-1].GetRun(), h.viewOf(asked, policy, task, proposals))
			return checks, cmp.Or(ctx.Err(), err)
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
	if approval := request.GetApprove(); err == nil && approval.GetAlways() && h.checkout == nil && response.GetRefusal() == "" {
		err = h.allowAlways(approval, response.GetProposals())
	}
	return response, err
}

func (h *host) allowAlways(approval *pb.Decision, proposals []*pb.Proposal) error {
	var paths []string
	for _, proposal := range proposals {
		if slices.Contains(approval.GetProposals(), proposal.GetId()) && taskstate.Allowable(proposal) {
			paths = append(paths, proposal.GetPath())
		}
	}
	return config.AllowedPaths(h.files.Dir(), h.StateDir).Add(paths)
}
