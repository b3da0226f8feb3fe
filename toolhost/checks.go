package toolhost

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/commands"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// checkProposals runs the required checks for the gate, on the disk with some proposals laid on it.
func (h *host) checkProposals(ctx context.Context, p *policy, request *pb.GateRequest, proposals change.Change) (gate.CheckResults, error) {
	task := request.GetTask()
	view := h.viewOf(ctx, p, proposals)
	files, err := h.snapshot(ctx, task, proposals[len(proposals)-1].GetRun(), view)
	if err != nil {
		return gate.CheckResults{}, err
	}
	files.Passed = proposals[0].GetChecks() // they may be an earlier task's
	asked, cancel := h.whileAsked(ctx, request)
	defer cancel()
	checks, err := h.runRequiredChecks(asked, p, task, proposals[len(proposals)-1].GetRun(), files)
	return gate.CheckResults{Checks: checks, Current: func() bool {
		now, err := h.commands.Snapshot(ctx, task, view)
		return err == nil && now.Sources == files.Sources
	}}, cmp.Or(ctx.Err(), err)
}

// snapshot adds to a view's digests the way to the hosts that a person grants, which a check's setup may need.
func (h *host) snapshot(ctx context.Context, task, run string, view workspace.View) (commands.Snapshot, error) {
	files, err := h.commands.Snapshot(ctx, task, view)
	if err != nil {
		return files, err
	}
	if granted, missing := h.access(ctx, task, run); missing == nil { // a task with no lead has no grant for its own journal
		files.Access = new(h.accessOf(task, run, granted.grant, granted.policy))
	}
	return files, ctx.Err()
}

// runRequiredChecks runs them on a snapshot. If ctx ends, the one under way counts as stopped.
func (h *host) runRequiredChecks(ctx context.Context, p *policy, task, run string, files commands.Snapshot) (checks []*pb.Check, err error) {
	for _, name := range p.requiredChecks() {
		check, err := h.commands.Check(ctx, &pb.Check{Task: task, Run: run, Name: name}, p.Checks[name], files)
		if err != nil && ctx.Err() == nil {
			return nil, err
		}
		if check == nil {
			check = &pb.Check{Task: task, Name: name, State: pb.CheckState_CHECK_STATE_STOPPED}
		}
		checks = append(checks, check)
		if check.GetState() == pb.CheckState_CHECK_STATE_STOPPED {
			break
		}
	}
	return checks, nil
}

// firstFailure runs the required checks, and tells of the first that does not pass.
func (h *host) firstFailure(ctx context.Context, p *policy, task, run string, view workspace.View) (string, error) {
	files, err := h.snapshot(ctx, task, run, view)
	if err != nil {
		return "", err
	}
	checks, err := h.runRequiredChecks(ctx, p, task, run, files)
	at := slices.IndexFunc(checks, taskstate.Failed)
	if at < 0 {
		return "", err
	}
	name := "check " + checks[at].GetName()
	if checks[at].GetName() == ownCheck {
		name = "check"
	}
	before := ""
	if h.target.Kind() == taskstate.Remote && checks[at].GetState() == pb.CheckState_CHECK_STATE_FAILED {
		before = h.resultBefore(ctx, p, task, run, checks[at], len(view.Overlay) > 0)
	}
	return fmt.Sprintf("The %s %s%s:\n%s", name, report.CheckState(checks[at].GetState()), before, checks[at].GetOutput()), ctx.Err()
}

// resultBefore says how a check that has failed goes without the change. It finds that out once for each checkout.
func (h *host) resultBefore(ctx context.Context, p *policy, task, run string, failure *pb.Check, changed bool) string {
	if !changed {
		return " on the unchanged repository"
	}
	result, known := h.resultsBefore.Load(failure.GetName())
	if !known {
		files, err := h.snapshot(ctx, task, run, workspace.View{Workspace: p.files})
		if err != nil {
			return ""
		}
		// Under a name of its own, or it would count as a result of the change.
		result, _ = h.commands.Check(ctx, &pb.Check{Task: task, Run: ids.Lead(task), Name: taskstate.BeforeChange}, p.Checks[failure.GetName()], files)
		h.resultsBefore.Store(failure.GetName(), result)
	}
	switch before := result.(*pb.Check); {
	case before.GetState() == pb.CheckState_CHECK_STATE_PASSED:
		return ", and it passed before the change"
	case before.GetState() != pb.CheckState_CHECK_STATE_FAILED:
		return ""
	case before.GetOutput() == failure.GetOutput():
		return ", and it failed in the same way before the change"
	}
	return ", and it also failed before the change"
}

// verify runs the required checks for a run that has answered.
func (h *host) verify(ctx context.Context, request *pb.ToolRequest, access runAccess) (*pb.ToolResult, error) {
	call, err := h.prepare(ctx, request, access)
	if err != nil || len(call.View.Overlay) == 0 && h.target.Kind() != taskstate.Remote { // only a campaign vouches for what it leaves unchanged
		return new(pb.ToolResult), err
	}
	if err := commands.Permitted(call); err != nil {
		return nil, err
	}
	failure, err := h.firstFailure(ctx, access.policy, call.Task, call.Run, call.View)
	return &pb.ToolResult{Failed: failure != "", Output: failure}, err
}

// verifyUnchanged runs the required checks for a task that has nothing to commit. The gate runs them for any other.
func (h *host) verifyUnchanged(ctx context.Context, p *policy, request *pb.GateRequest) (failure string, err error) {
	task := request.GetTask()
	if changes, err := h.gate.Changes(ctx, task); changes || err != nil {
		return "", err
	}
	ctx, cancel := h.whileAsked(ctx, request)
	defer cancel()
	return h.firstFailure(ctx, p, task, ids.Lead(task), workspace.View{Workspace: p.files})
}

// runScript runs a checkout's script and, unless that fails, the required checks on what it changed.
func (h *host) runScript(serving context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	task, run := request.GetTask(), request.GetRunScript().GetRun()
	if h.checkout.GetScript() == "" || request.GetWriter() == 0 {
		return &pb.GateResponse{Refusal: "only a task that has a script runs one"}, nil
	}
	ctx, cancel := h.whileAsked(serving, request)
	defer cancel()
	access, err := h.access(ctx, task, run)
	if err != nil {
		return nil, err
	}
	call, err := h.prepare(ctx, &pb.ToolRequest{Task: task, Run: run}, access)
	if err != nil {
		return nil, err
	}
	scripted, err := h.commands.Script(ctx, call, h.checkout.GetScript())
	if err == nil && scripted.GetFailure() == "" {
		scripted.Failure, err = h.firstFailure(ctx, access.policy, task, run, tools.Lay(ctx, call.View, h.Bus, task, scripted.GetDraft()))
	}
	if scripted != nil {
		scripted.Failure = access.policy.files.Secrets().Mask(scripted.GetFailure())
	}
	return &pb.GateResponse{Scripted: scripted}, cmp.Or(err, context.Cause(ctx))
}

// whileAsked returns a context that, for a coordinator's request, also ends when its task is told to stop or has another holder.
func (h *host) whileAsked(ctx context.Context, request *pb.GateRequest) (context.Context, context.CancelFunc) {
	task, writer := request.GetTask(), request.GetWriter()
	if writer == 0 {
		return context.WithCancel(ctx)
	}
	return lifetime.Until(ctx, h.Bus, lifetime.Stopped(task, 0, ids.Lead(task)), lifetime.TakenOver(task, ids.Lead(task), writer))
}
