// Package tools is what the toolhost's tools share: the call that each is given, and how one
// adds to a draft. Each folder below holds one family of tools, whole.
package tools

import (
	"context"
	"time"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Deadline ends a call of any tool that has no time limit of its own. It starts anew after a person's answer.
const Deadline = 5 * time.Minute

// Tool is one of a toolhost's tools. An error from its handler is told to the model.
type Tool struct {
	tool.Tool[*Call]
	// Makes says whether the tool could have made a change for a run with that grant. A worker hands
	// in the draft, so the gate refuses a change that no granted tool makes. It is nil for a tool that only reads.
	Makes func(*pb.Grant, *pb.FileChange) bool
	// Timed is set if the tool keeps a time limit of its own.
	Timed bool
	// Allowed lets a tool that acts do so without approval. The handler of such a tool is given no Call.
	Allowed bool
	// ServerDigests, for a tool that acts, returns what identifies the server that it would reach, as in pb.Action.
	ServerDigests func() map[string]string
}

// Reading returns a tool that changes nothing.
func Reading[Args any](spec *pb.ToolSpec, handle func(context.Context, *Call, Args) (*pb.ToolResult, error)) Tool {
	spec.Effect = pb.Effect_EFFECT_READS
	return Tool{Tool: tool.New(spec, handle)}
}

// Drafting returns a tool that adds to the run's draft, through [Call.Propose].
func Drafting[Args any](spec *pb.ToolSpec, makes func(*pb.Grant, *pb.FileChange) bool, handle func(context.Context, *Call, Args) (*pb.ToolResult, error)) Tool {
	spec.Effect = pb.Effect_EFFECT_DRAFTS
	return Tool{Tool: tool.New(spec, handle), Makes: makes}
}

// Text adapts a handler whose whole result is its output.
func Text[Args any](handle func(context.Context, *Call, Args) (string, error)) func(context.Context, *Call, Args) (*pb.ToolResult, error) {
	return func(ctx context.Context, call *Call, args Args) (*pb.ToolResult, error) {
		output, err := handle(ctx, call, args)
		return &pb.ToolResult{Output: output}, err
	}
}

// Blobs stores the contents that drafts name.
type Blobs interface {
	Blob(ctx context.Context, task, hash string) ([]byte, error)
	PutBlob(ctx context.Context, task string, content []byte) (string, error)
}

// Call is one call of a tool, with the workspace as its run sees it.
type Call struct {
	// ID is the same for a repeat of this call, and for no other.
	ID, Task, Run string
	Step          int32
	Grant         *pb.Grant
	Policy        config.Policy
	// Base is the disk with the task's waiting proposals on it. View adds the run's draft.
	Base, View workspace.View
	Draft      map[string]*pb.FileChange
	// Seen is the file versions that the run has read. Only a tool that drafts gets them.
	Seen  []*pb.FileVersion
	Blobs Blobs
	// Access is what a person has granted, and the way to ask them.
	Access access.Run
	// Environment returns what the run's commands have left outside the draft.
	Environment func() sandbox.Files
	// Waiting are the task's accepted proposals that Base shows.
	Waiting []*pb.Proposal
	// Untimed calls wait with the call's deadline off. It returns the context to go on with.
	Untimed func(wait func(context.Context)) context.Context
	// Permit says why the run may not make a change, as part of a draft, if it may not.
	Permit func(change *pb.FileChange, draft map[string]*pb.FileChange) error
}
