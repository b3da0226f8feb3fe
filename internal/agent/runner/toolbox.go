package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/tracing"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// readsAtOnce keeps one step from flooding the toolhost.
	readsAtOnce = 8
	// maxStepBytes bounds the output of one step's calls. It is more than any context window holds.
	maxStepBytes = 4 << 20
)

var errStepFull = fmt.Errorf("not run: this step's results are already over %d MiB; make fewer calls in a step", maxStepBytes>>20)

// LeadCall is what one of the lead's own tools knows of its call.
type LeadCall struct {
	// ID is in the form of a run's id. It is the same for a replay of this call, and for no other call.
	ID string
	// Drafting is set if the lead has a draft, or earlier calls of the step have begun one.
	Drafting bool
}

type giveUpArgs struct {
	Reason string `json:"reason" jsonschema:"what stands in the way, what you tried, and what is done so far"`
}

var giveUp = tool.New(&pb.ToolSpec{
	Name: tool.GiveUp, Effect: pb.Effect_EFFECT_DIRECTS,
	Description: "End your run because the job cannot be done, or not all of it. The reason becomes your answer, and your edits so far are kept for review. " +
		"Use it instead of an answer that would read as success.",
}, func(_ context.Context, _ LeadCall, args giveUpArgs) (*pb.ToolResult, error) {
	if strings.TrimSpace(args.Reason) == "" {
		return tool.Failure(tool.Missing("reason")), nil
	}
	return &pb.ToolResult{Output: "Your run ends here.", GaveUp: args.Reason}, nil
})

// toolbox sends each call to where it is carried out. Of the toolhost's tools it knows only their specifications.
type toolbox struct {
	Assignment
	specs  []*pb.ToolSpec
	local  []tool.Tool[LeadCall]
	draft  draftEncoder
	tracer *tracing.Tracer
}

func (h Host) newToolbox(run Assignment) *toolbox {
	started := run.State.Started
	t := &toolbox{Assignment: run, tracer: h.Tracer, local: append(slices.Clip(run.Own), giveUp), draft: draftEncoder{bus: h.Bus, task: run.Task}}
	known := slices.Concat(started.GetToolSpecs(), tool.Specs(run.Own))
	for _, name := range started.GetTools() {
		if spec := tool.Find(known, name); spec != nil {
			t.specs = append(t.specs, spec)
		}
	}
	if len(t.specs) > 0 {
		t.specs = append(t.specs, giveUp.Spec)
	}
	return t
}

// usePatches offers apply_patch in place of the tools that write text.
func (t *toolbox) usePatches() {
	if at := slices.IndexFunc(t.specs, func(spec *pb.ToolSpec) bool { return spec.GetName() == tool.EditFile }); at >= 0 {
		t.specs[at] = tool.PatchSpec()
		t.specs = slices.DeleteFunc(t.specs, func(spec *pb.ToolSpec) bool { return spec.GetName() == tool.WriteFile })
	}
}

// offered returns the tools as a model sees them.
func (t *toolbox) offered() (tools []loop.Tool) {
	for _, spec := range t.specs {
		tools = append(tools, loop.Tool{Name: spec.GetName(), Description: spec.GetDescription(), Schema: spec.GetSchema()})
	}
	return tools
}

func (t *toolbox) reads(call *pb.ToolCall) bool {
	return tool.Find(t.specs, call.GetName()).GetEffect() == pb.Effect_EFFECT_READS
}

// SideEffectFree implements loop.Toolbox. Other tools that read fetch a page, ask a server or run a command.
func (t *toolbox) SideEffectFree(calls []*pb.ToolCall) bool {
	return !slices.ContainsFunc(calls, func(call *pb.ToolCall) bool {
		return !slices.Contains([]string{tool.ReadFile, tool.Glob, tool.Grep}, call.GetName())
	})
}

// Call runs neighbouring reads side by side, and everything else alone and in order.
func (t *toolbox) Call(ctx context.Context, state *loop.State) ([]*pb.ToolResult, error) {
	calls := state.Pending
	results := make([]*pb.ToolResult, len(calls))
	var output atomic.Int64
	for start, end := 0, 0; start < len(calls); start = end {
		for end = start + 1; end < len(calls) && t.reads(calls[start]) && t.reads(calls[end]); {
			end++
		}
		carried, err := t.draft.encode(ctx, state.Draft, results[:start])
		if err != nil {
			return nil, err
		}
		fill := func(position int) (err error) {
			call, result := calls[position], tool.Failure(errStepFull)
			if output.Load() <= maxStepBytes {
				if result, err = t.call(ctx, position, carried, results[:start]); err != nil {
					return err
				}
			}
			output.Add(int64(len(result.GetOutput())))
			result.CallId, result.Name = call.GetId(), cmp.Or(tool.Find(t.specs, call.GetName()).GetName(), call.GetName())
			results[position] = result
			return nil
		}
		var others errgroup.Group
		others.SetLimit(readsAtOnce - 1)
		for position := start + 1; position < end; position++ {
			others.Go(func() error { return fill(position) })
		}
		if err := errors.Join(fill(start), others.Wait()); err != nil {
			return nil, err
		}
		t.draft.note(loop.Drafted(results[start:end]...))
	}
	guide(results, state.Guided())
	return results, nil
}

// guide tells the model of each guidance once, however many calls of the step brought it.
func guide(results []*pb.ToolResult, told []string) {
	for _, result := range results {
		brought := result.GetGuidance()
		result.Guidance = nil
		for _, guidance := range brought {
			if !slices.Contains(told, guidance.GetSource()) {
				told, result.Guidance = append(told, guidance.GetSource()), append(result.Guidance, guidance)
				if !strings.Contains(result.GetOutput(), guidance.GetText()) {
					result.Output = strings.TrimSuffix(result.GetOutput(), "\n") + "\n\n" + guidance.GetText()
				}
			}
		}
	}
}

func (t *toolbox) call(ctx context.Context, position int, draft encodedDraft, earlier []*pb.ToolResult) (*pb.ToolResult, error) {
	state := t.State
	call := state.Pending[position]
	spec := tool.Find(t.specs, call.GetName())
	if spec == nil {
		var names []string
		for _, offered := range t.specs[:max(0, len(t.specs)-1)] { // less give_up
			names = append(names, offered.GetName())
		}
		return tool.Failure(fmt.Errorf("you have no tool %q; your tools: %s", call.GetName(), strings.Join(names, ", "))), nil
	}
	for _, own := range t.local {
		if own.Spec.GetName() == spec.GetName() {
			return t.tracer.Tool(t.Task, t.ID, call, func() (*pb.ToolResult, error) {
				return own.Handle(ctx, LeadCall{ID: ids.Run(t.Task, state.Steps, position), Drafting: !draft.empty}, call.GetArguments())
			})
		}
	}
	request := &pb.ToolRequest{
		Id: ids.Call(t.ID, state.Steps, position), Step: state.Steps, Guided: state.Guided(),
		Call: &pb.ToolCall{Id: call.GetId(), Name: spec.GetName(), Arguments: call.GetArguments()},
	}
	if spec.GetEffect() == pb.Effect_EFFECT_DRAFTS {
		request.Seen = state.Seen(earlier...)
	}
	return t.send(ctx, request, draft)
}

// Verify implements loop.Toolbox.
func (t *toolbox) Verify(ctx context.Context, state *loop.State) (*pb.ToolResult, error) {
	draft, err := t.draft.encode(ctx, state.Draft, nil)
	if err != nil {
		return nil, err
	}
	return t.send(ctx, &pb.ToolRequest{Verify: true}, draft)
}

func (t *toolbox) send(ctx context.Context, request *pb.ToolRequest, draft encodedDraft) (*pb.ToolResult, error) {
	request.Task, request.Run, request.Writer, request.Draft, request.DraftBlob = t.Task, t.ID, t.Journal.Writer(), draft.changes, draft.blob
	request.WriterKey = t.Journal.Key()
	result, err := t.Journal.Toolhost(ctx, t.State.Started.GetWorkspace()).Tool(ctx, request)
	if errors.Is(err, bus.ErrToolhost) {
		return tool.Failure(err), nil
	}
	return result, err
}
