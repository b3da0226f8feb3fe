package toolhost

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// toolCall is one call, with the workspace as its run sees it.
type toolCall struct {
	*host
	access
	request *pb.ToolRequest
	view    workspace.View
}

// call carries out a tool call. Nothing here writes to the workspace: an edit only returns a new entry for the draft.
func (h *host) call(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
	access, err := h.access(ctx, request.GetTask(), request.GetRun())
	if err != nil {
		return nil, err
	}
	if access.policy.broken != nil {
		return nil, access.policy.broken
	}
	if name := request.GetCall().GetName(); !slices.Contains(access.grant.GetTools(), name) {
		return nil, fmt.Errorf("the run was not granted %q", name)
	}
	waiting, err := h.gate.Waiting(ctx, request.GetTask())
	if err != nil {
		return nil, err
	}
	view := h.view(ctx, access.policy, request.GetTask(), append(changesOf(waiting), request.GetDraft()...))
	result, err := toolCall{h, access, request, view}.run(ctx)
	if err != nil {
		return tool.Failure(err), ctx.Err() // a toolhost that is leaving has the call repeated
	}
	return result, nil
}

func changesOf(proposals []*pb.Proposal) (changes []*pb.FileChange) {
	for _, proposal := range proposals {
		changes = append(changes, &pb.FileChange{Path: proposal.GetPath(), Base: proposal.GetBase(), Hash: proposal.GetHash()})
	}
	return changes
}

// view lays changes on the workspace, later ones on top.
func (h *host) view(ctx context.Context, p *policy, task string, changes []*pb.FileChange) workspace.View {
	view := workspace.View{Workspace: p.files, Overlay: make(workspace.Overlay, len(changes))}
	for _, change := range changes {
		view.Overlay[change.GetPath()] = workspace.Drafted{
			Hash: change.GetHash(), Load: sync.OnceValues(func() ([]byte, error) { return h.Bus.Blob(ctx, task, change.GetHash()) }),
		}
	}
	return view
}

func (c toolCall) run(ctx context.Context) (*pb.ToolResult, error) {
	switch c.request.GetCall().GetName() {
	case tool.WebFetch:
		return answer(ctx, c, c.web.Fetch)
	case tool.WebSearch:
		return answer(ctx, c, c.web.Search)
	case tool.RunCheck:
		return answer(ctx, c, c.runCheck)
	}
	c.fileSlots <- struct{}{}
	defer func() { <-c.fileSlots }()
	switch name := c.request.GetCall().GetName(); name {
	case tool.ReadFile:
		return c.read()
	case tool.Grep:
		return answer(ctx, c, func(ctx context.Context, args tool.GrepArgs) (string, error) { return files.Grep(ctx, c.view, args) })
	case tool.Glob:
		return answer(ctx, c, func(ctx context.Context, args tool.GlobArgs) (string, error) { return files.Glob(ctx, c.view, args) })
	case tool.EditFile:
		return draft(ctx, c, files.Edit)
	case tool.WriteFile:
		return draft(ctx, c, files.Write)
	case tool.DeleteFile:
		return draft(ctx, c, files.Delete)
	default:
		return nil, fmt.Errorf("this toolhost has no tool %q", name)
	}
}

func answer[Args any](ctx context.Context, c toolCall, run func(context.Context, Args) (string, error)) (*pb.ToolResult, error) {
	args, err := tool.Decode[Args](c.request.GetCall().GetArguments())
	if err != nil {
		return nil, err
	}
	output, err := run(ctx, args)
	return &pb.ToolResult{Output: output}, err
}

func (c toolCall) read() (*pb.ToolResult, error) {
	args, err := tool.Decode[tool.ReadArgs](c.request.GetCall().GetArguments())
	if err != nil {
		return nil, err
	}
	output, path, content, err := files.Read(c.view, args)
	return &pb.ToolResult{Output: output, Seen: &pb.FileVersion{Path: path, Hash: bus.Hash(content)}}, err
}

// draft makes an edit, stores both its contents, and returns the draft's new entry.
func draft[Args any](ctx context.Context, c toolCall, run func(workspace.View, Args) (files.Change, error)) (*pb.ToolResult, error) {
	args, err := tool.Decode[Args](c.request.GetCall().GetArguments())
	if err != nil {
		return nil, err
	}
	change, err := run(c.view, args)
	if err == nil {
		err = inScope(c.grant, change.Path)
	}
	if err != nil {
		return nil, err
	}
	known := !change.Before.Exists || c.hasSeen(change.Path, bus.Hash(change.Before.Content))
	if !known && c.request.GetCall().GetName() != tool.EditFile {
		return nil, fmt.Errorf("you have not read %s as it is now: read it first, so that nothing in it is lost", change.Path)
	}

	entry := &pb.FileChange{Path: change.Path}
	if at := slices.IndexFunc(c.request.GetDraft(), func(earlier *pb.FileChange) bool { return earlier.GetPath() == change.Path }); at >= 0 {
		entry.Base = c.request.GetDraft()[at].GetBase()
	} else if entry.Base, err = c.store(ctx, change.Before); err != nil {
		return nil, err
	}
	if entry.Hash, err = c.store(ctx, change.After); err != nil {
		return nil, err
	}
	result := &pb.ToolResult{Output: change.Output, Drafted: entry}
	if known {
		result.Seen = &pb.FileVersion{Path: change.Path, Hash: entry.GetHash()}
	}
	return result, nil
}

func (c toolCall) hasSeen(path, hash string) bool {
	return slices.ContainsFunc(c.request.GetSeen(), func(seen *pb.FileVersion) bool { return seen.GetPath() == path && seen.GetHash() == hash })
}

func (c toolCall) store(ctx context.Context, file workspace.File) (hash string, err error) {
	if !file.Exists {
		return "", nil
	}
	return c.Bus.PutBlob(ctx, c.request.GetTask(), file.Content)
}
