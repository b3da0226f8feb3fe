package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/conversation"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/tracing"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Assignment is a run that this process has claimed.
type Assignment struct {
	Task, ID string
	State    *loop.State
	Journal  *HeldJournal
	Inbox    loop.Inbox
	Mailbox  *Mailbox
	// Team and Own, the tools that direct it, are only a lead's.
	Team loop.Team
	Own  []tool.Tool[LeadCall]
}

// Advance carries a run on to its end. It fails with loop.ErrDrained or a *Declined if it leaves the run to another process.
func (h Host) Advance(ctx context.Context, run Assignment) error {
	started, stream, toolbox := run.State.Started, &stream{host: h, run: run}, h.newToolbox(run)
	defer stream.stop()
	advancing := loop.Loop{
		State: run.State, Recorder: run.Journal, Inbox: run.Inbox, Team: run.Team, Halt: run.Mailbox.Halt, AwaitReservation: run.Mailbox.AwaitReservation, Drain: h.Drain,
		Tools: toolbox.offered(), Toolbox: toolbox, Streamed: stream.add,
		Image: func(image *pb.Image) ([]byte, error) {
			return h.Bus.Blob(ctx, cmp.Or(image.GetTask(), run.Task), image.GetBlob())
		},
	}
	if run.Mailbox.Halt.Reason() != 0 {
		return advancing.Advance(ctx) // it ends without a model call, so it needs no model
	}
	earlier, err := conversation.History(ctx, h.Bus, started.GetPrevious())
	if errors.Is(err, conversation.ErrIncomplete) {
		return run.Journal.Append(ctx, loop.Fail(err))
	} else if err != nil {
		return err
	}
	run.State.Inherit(earlier)
	session, err := h.Models.Open(ctx, started.GetModel())
	if err == nil && session.EditsByPatch() {
		toolbox.usePatches()
		advancing.Tools = toolbox.offered()
	}
	if errors.Is(err, model.ErrNoModel) { // its advice is for one machine
		err = fmt.Errorf("no model is set: pass --model with the task, or to the server %s", h.Bus.Holder())
	}
	if err != nil {
		return run.Journal.decline(ctx, &loop.ModelError{Message: err.Error()})
	}
	chosen := session.Chosen()
	advancing.Price = session.Price()
	if advancing.Price == nil && started.GetMaxCostUsd() > 0 {
		return run.Journal.decline(ctx, &loop.ModelError{Message: model.NoPrice(cmp.Or(started.GetModel().GetName(), chosen.GetId())).Error()})
	}
	if err := run.Journal.Append(ctx, &pb.Event{Kind: &pb.Event_ModelChosen{ModelChosen: chosen}}); err != nil {
		return err
	}
	if hint := started.GetModel().GetHint(); hint != "" && run.State.Steps == 0 && !h.Models.HasAlias(hint) {
		if err := run.Journal.Notify(ctx, &pb.Notice{Text: UnmappedModel(hint)}); err != nil {
			return err
		}
	}
	if warning := session.Warning(); warning != "" && run.State.Steps == 0 {
		if err := run.Journal.Notify(ctx, &pb.Notice{Text: warning}); err != nil {
			return err
		}
	}
	advancing.Model = h.Tracer.Model(session, tracing.Chat{Task: run.Task, Run: run.ID, Provider: session.Provider(), Model: chosen.GetId()})
	advancing.Window = int(chosen.GetContextWindow())
	err = advancing.Advance(ctx)
	if failure, failed := errors.AsType[*loop.ModelError](err); failed {
		return run.Journal.decline(ctx, failure)
	}
	return err
}

// UnmappedModel is the warning for a model in another tool's agent file that is no alias here.
func UnmappedModel(name string) string {
	return fmt.Sprintf("model %q has no [models] entry, so the default model is used", name)
}
