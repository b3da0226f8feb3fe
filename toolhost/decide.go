package toolhost

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/dependencies"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// decision is a request that the toolhost's [policy] has let through.
type decision struct {
	approval
	// by is the sender, if NATS named one.
	by string
}

type decider func(context.Context, decision, *pb.GateRequest) (*pb.GateResponse, error)

// guarded is the one way in for every operation that can lead to a write.
func (p *process) guarded(decide decider) func(context.Context, bus.Sender, *pb.GateRequest) (*pb.GateResponse, error) {
	return func(ctx context.Context, sender bus.Sender, request *pb.GateRequest) (*pb.GateResponse, error) {
		if order := request.GetPublish(); order != nil && !remote.Allowed(p.Repositories.Globs, order.GetRepository()) {
			return nil, bus.ErrDeclined // another toolhost's policy applies
		}
		return p.Tracer.Gate(request, sender.User, func() (*pb.GateResponse, error) {
			approval, err := p.approvalFor(ctx, request)
			if order := request.GetPublish(); err == nil && order.GetRound() > 0 {
				sender, err = p.roundSubmitter(ctx, sender, order)
			}
			if err != nil {
				return nil, err
			}
			if p.uploaded {
				err = p.checkUploaded(ctx, approval, sender, request)
			} else {
				err = approval.check(sender, request)
			}
			switch {
			case request.GetMayApprove() != nil && err == nil:
				return approval.rights(), nil
			case request.GetMayApprove() != nil:
				return refusal(ctx, err)
			case err != nil:
				p.Log.Warn().Err(err).Str("task", request.GetTask()).Str("user", sender.User).Msg("refused")
				return refusal(ctx, fmt.Errorf("nothing was done: %w", err))
			}
			return decide(ctx, decision{approval, sender.User}, request)
		})
	}
}

// decide carries out an operation that is closed to workers.
func (h *host) decide(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
	if request.GetAnswer() != nil {
		return h.answer(ctx, d, request)
	}
	policy := h.loadPolicy()
	// These write nothing, and keep finished work from being lost or left waiting for ever.
	onlyRecords := request.GetPropose() != nil || request.GetConclude() != nil || request.GetReject() != nil
	if moved := h.inPlace(); moved != nil && !onlyRecords {
		return &pb.GateResponse{Refusal: moved.Error(), Fatal: true}, nil
	}
	if policy.broken != nil && !onlyRecords {
		return &pb.GateResponse{Refusal: policy.broken.Error()}, nil
	}
	if request.GetDescribe() != nil {
		if why, err := h.unmetCondition(ctx, policy, request); err != nil {
			return refusal(ctx, err)
		} else if why != "" {
			return &pb.GateResponse{Catalog: &pb.Catalog{Skip: why}}, nil
		}
	}
	switch describe := request.GetDescribe(); {
	case describe.GetNoAgents():
		return &pb.GateResponse{Catalog: &pb.Catalog{Checkout: h.checkout, Untrusted: describe.GetUntrusted()}}, nil
	case describe != nil:
		catalog := h.catalog(ctx, policy, describe.GetUntrusted())
		definitions.Narrow(catalog, describe.GetAgent())
		return &pb.GateResponse{Catalog: catalog}, nil
	case request.GetRunScript() != nil:
		return h.runScript(ctx, request)
	case request.GetMakeCommit() != nil && h.target.Kind() == taskstate.Remote:
		if failure, err := h.verifyUnchanged(ctx, policy, request); failure != "" || err != nil {
			return &pb.GateResponse{Refusal: text.Gist(failure)}, err
		}
	}
	task := request.GetTask()
	rules := gate.Rules{
		Files: policy.files, Permit: policy.permit, PrepareCall: h.prepareCall, By: d.by,
		NeedsPerson: func(grant *pb.Grant, file string) taskstate.Reason {
			return policy.needsPerson(d.approval, grant, file)
		},
		Grant: func(ctx context.Context, run string) (*pb.Grant, error) {
			access, err := h.access(ctx, task, run)
			return access.grant, err
		},
	}
	if len(policy.requiredChecks()) > 0 {
		rules.Check = func(ctx context.Context, proposals change.Change) (gate.CheckResults, error) {
			return h.checkProposals(ctx, policy, request, proposals)
		}
	}
	response, err := h.gate.Decide(ctx, request, rules)
	if notice := response.GetNotice(); notice != "" {
		h.Log.Info().Msg(notice)
	}
	for _, proposal := range response.GetProposals() {
		h.Log.Info().Str("task", task).Str("run", proposal.GetRun()).Str("proposal", proposal.GetId()).
			Str("path", proposal.GetPath()).Stringer("state", proposal.GetState()).Str("decided_by", proposal.GetDecidedBy()).Msg("proposal")
	}
	if err == nil && request.GetApprove() != nil && h.target.Kind() == taskstate.Folder {
		response.Notice = strings.Trim(response.GetNotice()+"; "+installAdvice(policy, response.GetProposals()), "; ")
	}
	if approved := request.GetApprove(); err == nil && approved.GetAlways() && h.target.Kind() == taskstate.Folder && response.GetRefusal() == "" {
		err = h.allowAlways(d, approved, response)
	}
	return response, err
}

// installAdvice tells a person how to get the dependencies that were installed only in the sandbox.
func installAdvice(p *policy, proposals change.Change) string {
	var written []string
	for _, proposal := range proposals {
		if proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED {
			written = append(written, proposal.GetPath())
		}
	}
	projects := dependencies.ChangedBy(workspace.View{Workspace: p.files}, written)
	if len(projects) == 0 {
		return ""
	}
	return "The dependencies have changed. To install them in your own folder, run: " + dependencies.Advice(projects)
}

func (h *host) allowAlways(d decision, approved *pb.Decision, response *pb.GateResponse) error {
	var paths, beyond []string
	for _, proposal := range response.GetProposals() {
		switch {
		case !slices.Contains(approved.GetProposals(), proposal.GetId()) && !slices.Contains(approved.GetProposals(), proposal.GetPartner()), !taskstate.Allowable(proposal):
		case proposal.GetMovedTo() != "": // the person allowed the file, which is no longer at this path
		case d.withinMaxAllow(proposal.GetPath()):
			paths = append(paths, proposal.GetPath())
		default:
			beyond = append(beyond, proposal.GetPath())
		}
	}
	if len(beyond) > 0 {
		response.Notice = strings.TrimPrefix(response.GetNotice()+"; approved once only, being outside this toolhost's max_allow: "+text.List(beyond, 10), "; ")
	}
	return config.AllowedPaths(h.files.Dir(), h.StateDir).Add(paths)
}
