package toolhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/gate"
)

// router takes each call of one workspace to the folder or, if its task has one, to a checkout.
// It goes by the task's grants, so that no caller can have a branch's file written to the folder.
type router struct {
	*process
	name string
	// One of these is set.
	folder     *host
	repository string
}

func (r router) call(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
	call := cmp.Or(request.GetCall(), requiredChecksCall)
	return r.Tracer.Tool(request.GetTask(), request.GetRun(), call, func() (*pb.ToolResult, error) { return r.route(ctx, request) })
}

// requiredChecksCall is the tool call that traces show for a request to run the required checks.
var requiredChecksCall = &pb.ToolCall{Name: "required_checks"}

func (r router) route(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
	var wanted *pb.Checkout
	if r.folder != nil {
		access, err := r.folder.access(ctx, request.GetTask(), request.GetRun())
		if err != nil {
			return nil, err
		} else if wanted = access.grant.GetCheckout(); wanted == nil {
			return r.folder.call(ctx, request)
		}
	} else if grant, err := r.Bus.Last(ctx, bus.Grant(request.GetTask(), request.GetRun())); err != nil {
		return nil, err
	} else {
		wanted = grant.GetGrant().GetCheckout()
	}
	h, release, err := r.acquireCheckout(request.GetTask(), wanted)
	if err != nil {
		return nil, err
	}
	defer release()
	return h.call(ctx, request)
}

func (r router) decide(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
	wanted, err := r.checkoutFor(ctx, request)
	switch {
	case err != nil:
		return refusal(ctx, err)
	case r.folder != nil && (wanted == nil || request.GetTask() == ""): // the CLI asks for the catalog before it submits, so there is no task yet
		return r.folder.decide(ctx, d, request)
	}
	if r.folder == nil && request.GetDescribe().GetPushes() {
		if why := r.whyNotPush(ctx); why != "" {
			return &pb.GateResponse{Catalog: &pb.Catalog{Skip: why}}, nil
		}
	}
	for {
		at := wanted
		// A commit, approval or undo is checked against the branch's current tip, as a folder's write is against its current files.
		if r.folder != nil && (request.GetMakeCommit() != nil || request.GetApprove() != nil || request.GetUndo() != nil) {
			if at, err = r.nextCommitBase(ctx, request.GetTask(), wanted); err != nil {
				return refusal(ctx, err)
			}
		}
		h, release, err := r.acquireCheckout(request.GetTask(), at)
		if err != nil {
			return refusal(ctx, err)
		}
		response, err := h.decide(ctx, d, request)
		release()
		if !errors.Is(err, gate.ErrBranchMoved) || ctx.Err() != nil {
			return response, err
		}
	}
}

// nextCommitBase returns the checkout that a task's next commit goes on top of.
func (r router) nextCommitBase(ctx context.Context, task string, began *pb.Checkout) (*pb.Checkout, error) {
	decided, err := taskstate.Read(ctx, r.Bus, task, bus.Proposals(task))
	if err != nil {
		return nil, err
	}
	at := proto.CloneOf(began)
	// The parent comes from the branch and not the log: a rebase may have changed the hash of the task's earlier commit.
	at.Commit = r.localBranch(began).Parent(ctx, began)
	if decided.Commit != "" && at.GetCommit() == began.GetCommit() {
		return nil, fmt.Errorf("the branch %s no longer has this task's commit %.12s: put it back there, or use git itself", began.GetBranch(), decided.Commit)
	}
	return at, nil
}

// refusal wraps a failure in a response. During shutdown it also returns an error, so that another toolhost is asked.
func refusal(ctx context.Context, cause error) (*pb.GateResponse, error) {
	return &pb.GateResponse{Refusal: strings.ToValidUTF8(cause.Error(), "\uFFFD")}, ctx.Err()
}

// checkoutFor returns the checkout of a request's task, or nil. A remote one has no commit until it is cloned.
func (r router) checkoutFor(ctx context.Context, request *pb.GateRequest) (wanted *pb.Checkout, err error) {
	if request.GetDescribe() == nil {
		grant, err := r.Bus.Last(ctx, bus.Grants(request.GetTask()))
		return grant.GetGrant().GetCheckout(), err
	}
	wanted = proto.CloneOf(request.GetDescribe().GetCheckout())
	if wanted == nil {
		return nil, nil
	}
	wanted.Commit, wanted.MergeCommit = "", ""
	if wanted.GetScript()+wanted.GetCheck()+wanted.GetCondition() != "" {
		if err := r.CheckShellAvailable(); err != nil {
			return nil, err
		}
	}
	if r.folder != nil {
		wanted.Commit, wanted.Tip, err = r.localBranch(wanted).ResolveBaseAndTip(ctx, wanted.GetBase())
	}
	if err == nil && r.describePolicy() != nil && wanted.GetTip() != "" && wanted.GetTip() != wanted.GetCommit() {
		err = fmt.Errorf("the base would bring commits onto %s that nobody is shown, which this toolhost's policy forbids: leave --base out, or name a new branch", wanted.GetBranch())
	}
	return wanted, err
}

func (r router) localBranch(wanted *pb.Checkout) checkout.Local {
	return checkout.Local{Dir: r.folder.files.Dir(), Branch: wanted.GetBranch()}
}
