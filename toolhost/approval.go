package toolhost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/publish"
	"github.com/errand/errand/toolhost/internal/tools"
)

// approval is the toolhost's [policy], as it bears on one task.
type approval struct {
	config.Approval
	// authors are as from bus.Authors. They are read only if the policy needs them.
	authors []string
	// contributors have shaped the task's work in other ways than by submitting it.
	contributors []string
	// uploaded is set if the workspace is a person's own folder.
	uploaded bool
}

func (a approval) selfApproval() bool { return a.SelfApproval == nil || *a.SelfApproval }

// needsNames reports whether it matters who asks.
func (a approval) needsNames() bool { return a.Approvers != nil || !a.selfApproval() }

// ownPolicy leaves out on the local broker what needs names: its one user has none, and owns the folder anyway.
func (p *process) ownPolicy() approval {
	policy := p.settings().Approval
	if p.Bus.Embedded() {
		return approval{Approval: config.Approval{MaxAllow: policy.MaxAllow}}
	}
	return approval{Approval: policy, uploaded: p.uploaded}
}

func (p *process) describePolicy() *pb.ApprovalPolicy {
	a := p.ownPolicy()
	if a.MaxAllow == nil && !a.needsNames() {
		return nil
	}
	described := &pb.ApprovalPolicy{MaxAllow: a.MaxAllow, Anyone: a.Approvers == nil, Approvers: a.Approvers, SelfApproval: a.selfApproval()}
	if a.MaxAllow == nil {
		described.MaxAllow = []string{"**"}
	}
	return described
}

func (p *process) approvalFor(ctx context.Context, request *pb.GateRequest) (approval, error) {
	a, task := p.ownPolicy(), request.GetTask()
	if !a.needsNames() || task == "" {
		return a, nil
	}
	submitted, err := p.Bus.Submitted(ctx, &pb.Job{Task: task})
	a.authors = bus.Authors(submitted)
	approves := request.GetApprove() != nil || request.GetMayApprove() != nil || publish.Writes(request.GetPublish())
	if err == nil && approves && !a.selfApproval() {
		a.contributors, err = p.Bus.Contributors(ctx, task)
	}
	return a, err
}

// roundSubmitter returns whose leave a coordinator's order rests on: that of the person who asked for the round to push or to merge.
func (p *process) roundSubmitter(ctx context.Context, sender bus.Sender, order *pb.Publish) (bus.Sender, error) {
	if sender.Guest {
		return sender, errors.New("only a coordinator publishes for a round")
	}
	submitted, err := p.Bus.Submitted(ctx, &pb.Job{Task: ids.Campaign(order.GetCampaign()), Campaign: &pb.CampaignRequest{}, Epoch: order.GetRound()})
	return bus.Sender{User: submitted.GetBy()}, err
}

func (a approval) submitter() string {
	if len(a.authors) == 0 {
		return ""
	}
	return a.authors[0]
}

// mayApprove says why a user may not approve the task's work, and who may. It is nil if they may.
func (a approval) mayApprove(user string) error {
	var why string
	switch {
	case !a.needsNames():
		return nil
	case user == "":
		why = "NATS gave no name for this user"
	case a.Approvers != nil && !slices.Contains(a.Approvers, user):
		why = user + " is not one of this toolhost's approvers"
	case a.selfApproval():
		return nil
	case slices.Contains(a.authors, ""):
		return errors.New("nobody can approve it: this toolhost allows no self-approval, and NATS gave no name for whoever submitted the task, or one that it carries on. " +
			"Begin it afresh as a named user")
	case slices.Contains(a.authors, user):
		why = user + " submitted it, and this toolhost allows no self-approval"
	case slices.Contains(a.contributors, user):
		why = user + " steered it, answered it or edited it, and this toolhost allows no self-approval"
	default:
		return nil
	}
	return fmt.Errorf("%s. %s", why, a.whoCan())
}

func (a approval) whoCan() string {
	others := slices.DeleteFunc(slices.Clone(a.Approvers), a.mayBeAuthor)
	switch {
	case a.Approvers == nil:
		return "Any other named user can approve"
	case len(others) == 0:
		return "No approver is left who can: add one to its [policy]"
	}
	return "Ask " + strings.Join(others, " or ")
}

func (a approval) mayBeAuthor(name string) bool {
	return !a.selfApproval() && (slices.Contains(a.authors, name) || slices.Contains(a.contributors, name))
}

// rights answers a person who may approve, and asks whether they may.
func (a approval) rights() *pb.GateResponse {
	response := &pb.GateResponse{MayAllowAlways: a.selfApproval() && !a.uploaded}
	if a.Approvers != nil && !a.uploaded {
		response.Notice = "It can be approved by " + strings.Join(slices.DeleteFunc(slices.Clone(a.Approvers), a.mayBeAuthor), " or ") + "."
	}
	return response
}

// check says why a request is not this sender's to make. It is nil if it is.
func (a approval) check(sender bus.Sender, request *pb.GateRequest) error {
	switch operation := request.GetOperation().(type) {
	case *pb.GateRequest_Approve:
		if operation.Approve.GetAlways() && !a.selfApproval() {
			return errors.New("this toolhost allows no self-approval, so no path can be always allowed: approve it once instead")
		}
		return a.mayApprove(sender.User)
	case *pb.GateRequest_MayApprove, *pb.GateRequest_Undo, *pb.GateRequest_Rewind, *pb.GateRequest_Amend:
		return a.mayApprove(sender.User)
	case *pb.GateRequest_Publish:
		if !publish.Writes(operation.Publish) {
			return nil
		}
		return a.mayApprove(sender.User)
	}
	// A writer's mark is in the log for all to read, so it proves nothing of a guest.
	personal := request.GetDescribe() != nil || request.GetAccept() != nil || request.GetReject() != nil || request.GetAnswer() != nil || request.GetUpload() != nil
	switch {
	case sender.Guest && (request.GetWriter() != 0 || !personal):
		return errors.New("only a coordinator may ask for that")
	case request.GetAccept() != nil && request.GetWriter() == 0 && sender.User != a.submitter():
		return a.mayApprove(sender.User) // a submitter may stand in for their own lead
	}
	return nil
}

func (a approval) withinMaxAllow(file string) bool {
	return a.MaxAllow == nil || tools.Matches(a.MaxAllow, file)
}

// whyNotAllowed says why the allow-lists that clients make do not have a file written. It returns the zero Reason if they do.
// A task's own allow-list is its submitter's approval, given beforehand.
func (a approval) whyNotAllowed(file string, byTask, always bool) taskstate.Reason {
	refusal := a.mayApprove(a.submitter())
	switch {
	case !a.withinMaxAllow(file):
		return taskstate.AlwaysAsks("it is outside this toolhost's max_allow")
	case always && a.selfApproval(), byTask && refusal == nil:
		return taskstate.Reason{}
	case byTask && a.submitter() == "":
		return taskstate.Reason{Text: "the task's own allow-list does not count here, since NATS gave no name for whoever submitted it"}
	case byTask:
		return taskstate.Reason{Text: "the task's own allow-list does not count: " + refusal.Error()}
	}
	return taskstate.NotAllowed
}
