package toolhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/workspace"
)

var errDeadline = fmt.Errorf("the call did not finish within %s", tools.Deadline)

// call carries out a tool call. Nothing here writes to the workspace: a tool only returns new entries for the draft, or proposes an action.
func (h *host) call(serving context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
	access, err := h.access(serving, request.GetTask(), request.GetRun())
	if err != nil {
		return nil, err
	}
	if access.policy.broken != nil {
		return nil, access.policy.broken
	}
	var result *pb.ToolResult
	if h.inPlace() == nil {
		result, err = h.dispatch(serving, request, access)
	}
	// Also afterwards: a command goes by the folder's path, and may have seen another.
	if moved := h.inPlace(); moved != nil {
		return &pb.ToolResult{Failed: true, Output: "Error: " + moved.Error(), Fatal: moved.Error()}, nil
	}
	return maskResult(access.policy.files.Secrets(), result, err)
}

func (h *host) dispatch(serving context.Context, request *pb.ToolRequest, access runAccess) (_ *pb.ToolResult, err error) {
	ctx, cancel := lifetime.Until(serving, h.Bus, endsOf(request)...)
	defer cancel()
	if request.GetVerify() {
		return h.verify(ctx, request, access)
	}
	name := request.GetCall().GetName()
	patches := name == tool.ApplyPatch && slices.Contains(access.grant.GetTools(), tool.EditFile)
	if !patches && !slices.Contains(access.grant.GetTools(), name) {
		return nil, fmt.Errorf("the run was not granted %q", name)
	}
	called, offered := access.policy.tool(name)
	switch {
	case patches:
		called = files.PatchTool()
	case strings.HasPrefix(name, tool.ServerPrefix):
		if called, err = h.serverTool(serving, access.grant, name); err != nil {
			return h.unreachable(serving, request, err)
		}
	case !offered:
		return tool.Failure(fmt.Errorf("this toolhost has no tool %q", name)), nil
	}
	if called.Spec.GetEffect() == pb.Effect_EFFECT_ACTS {
		if access.grant.GetReadOnly() { // the tool only read when the task began
			return tool.Failure(errors.New("this tool now acts, and the task is read-only")), nil
		}
		cancel()
		return h.act(serving, request, access, called)
	}
	call, err := h.prepare(ctx, request, access)
	if err != nil {
		return nil, err
	}
	h.commands.ShowToBackground(ctx, call, nil) // the view may have changed by an acceptance or a rejection
	timed := bounded(ctx, called)
	call.Untimed = func(wait func(context.Context)) context.Context {
		wait(ctx)
		timed = bounded(ctx, called)
		return timed
	}
	result, err := called.Handle(timed, call, request.GetCall().GetArguments())
	if err != nil {
		return tool.Failure(cmp.Or(context.Cause(timed), err)), serving.Err() // a toolhost that is leaving has the call repeated
	}
	h.commands.ShowToBackground(ctx, call, result.GetChanges())
	if !strings.HasPrefix(name, tool.ServerPrefix) {
		result.Guidance = append(result.Guidance, h.guidance(access, request, result)...)
	}
	return result, nil
}

// bounded gives a deadline to a tool that does not keep its own time.
func bounded(ctx context.Context, called tools.Tool) context.Context {
	if called.Timed {
		return ctx
	}
	timed, cancel := context.WithTimeoutCause(ctx, tools.Deadline, errDeadline)
	context.AfterFunc(ctx, cancel)
	return timed
}

func (h *host) prepare(ctx context.Context, request *pb.ToolRequest, access runAccess) (*tools.Call, error) {
	task := request.GetTask()
	waiting, err := h.gate.Waiting(ctx, task)
	if err != nil {
		return nil, err
	}
	base := h.viewOf(ctx, access.policy, waiting)
	draft, view, err := h.draftOf(ctx, request, base)
	if err != nil {
		return nil, err
	}
	return &tools.Call{
		ID: request.GetId(), Step: request.GetStep(), Task: task, Run: request.GetRun(), Grant: access.grant, Policy: access.policy.Policy,
		Base: base, View: view, Waiting: waiting, Draft: draft, Seen: request.GetSeen(), Blobs: h.Bus,
		Access:      h.accessOf(task, request.GetRun(), access.grant, access.policy),
		Environment: func() sandbox.Files { return h.commands.Files(task, request.GetRun(), access.grant) },
		Permit: func(change *pb.FileChange, draft map[string]*pb.FileChange) error {
			return access.policy.permit(access.grant, change, func(path string) bool { return draft[path] != nil || base.Drafts(path) })
		},
	}, nil
}

// viewOf returns the disk as it would be with a change written.
func (h *host) viewOf(ctx context.Context, p *policy, c change.Change) workspace.View {
	view := workspace.View{Workspace: p.files}
	if len(c) == 0 {
		return view
	}
	files := make([]*pb.FileChange, len(c))
	for i, proposal := range c {
		files[i] = patch.Change(proposal)
	}
	return tools.Lay(ctx, view, h.Bus, c[0].GetConversation(), files)
}

// endsOf returns what makes a tool call pointless.
func endsOf(request *pb.ToolRequest) []lifetime.End {
	task, run := request.GetTask(), request.GetRun()
	return []lifetime.End{lifetime.RunFinished(task, run), lifetime.TakenOver(task, run, request.GetWriter())}
}
