package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// followUp takes over from the task that this one follows up, which may then be pruned.
// Its waiting files become the given run's, and its history and expectation go into started.
func (t *task) followUp(ctx context.Context, run string, started *pb.RunStarted) error {
	id := t.request.GetContinues()
	if id == "" {
		return nil
	}
	earlier, err := taskstate.Read(ctx, t.Bus, id, bus.TaskLog(id))
	for err == nil && earlier.Main() == nil && earlier.Closed.GetContinues() != "" { // it ended before any agent began
		id = earlier.Closed.GetContinues()
		earlier, err = taskstate.Read(ctx, t.Bus, id, bus.TaskLog(id))
	}
	main := earlier.Main()
	switch {
	case err != nil, main == nil && earlier.Closed != nil:
		return err
	case main == nil:
		return fmt.Errorf("%w: %s has no history to follow up", errCannotStart, id)
	}
	var state loop.State
	if _, err := t.Bus.Read(ctx, bus.JournalOf(id, main.ID), 0, func(event *pb.Event) error { state.Apply(event); return nil }); err != nil {
		return err
	}
	if err := t.copyImages(ctx, id, state.History); err != nil {
		return err
	}
	note, err := t.adopt(ctx, earlier, run)
	started.History = append(slices.Clip(state.WholeSteps()), &pb.Turn{Kind: &pb.Turn_User{User: note}})
	t.expectAfter(earlier, started)
	return err
}

// expectAfter sets what a follow-up must bring. A retry owes what the earlier task did. After a
// delivery the next message may be a question, so an agent that was not named again owes only an answer.
func (t *task) expectAfter(earlier *taskstate.Fold, started *pb.RunStarted) {
	delivered := earlier.Closed.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED
	owedChanges := earlier.ExpectsChanges() || earlier.Closed.GetShortfall() == pb.Shortfall_SHORTFALL_CHECK || earlier.Closed.GetShortfall() == pb.Shortfall_SHORTFALL_ACTION_FAILED
	switch {
	case t.request.GetRetry() && !delivered && owedChanges && !t.request.GetReadOnly():
		started.CarriedExpectation = pb.Expectation_EXPECTATION_PROPOSALS
	case t.request.GetRetry() && earlier.Closed.GetOutcome() == pb.Outcome_OUTCOME_EMPTY:
		started.CarriedExpectation = pb.Expectation_EXPECTATION_ANSWER
	case t.request.GetAgentInherited() && !t.request.GetRetry() && delivered:
		started.Expects = pb.Expectation_EXPECTATION_ANSWER
	}
}

func (t *task) copyImages(ctx context.Context, earlier string, history []*pb.Turn) error {
	for _, turn := range history {
		for _, image := range loop.Images(turn) {
			content, err := t.Bus.Blob(ctx, earlier, image.GetBlob())
			if errors.Is(err, bus.ErrDamaged) {
				return fmt.Errorf("%w: the image %s of %s: %w", errCannotStart, image.GetName(), earlier, err)
			} else if err == nil {
				_, err = t.Bus.PutBlob(ctx, t.fold.ID, content)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// adopt returns what the model is told of the earlier task's proposals.
func (t *task) adopt(ctx context.Context, earlier *taskstate.Fold, run string) (string, error) {
	note := "That task has ended, with its sub-agents, and a follow-up begins. Only applied proposals are in the workspace."
	if slices.ContainsFunc(earlier.Proposals(), func(proposal *pb.Proposal) bool {
		return taskstate.AwaitsApproval(proposal) || proposal.GetCarriedTo() == t.fold.ID
	}) {
		adopt := &pb.Adopt{Earlier: earlier.ID, Run: run, Unaccepted: run == t.fold.Own.ID && !t.request.GetReadOnly()}
		response, err := t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Adopt{Adopt: adopt}})
		if err != nil {
			return "", err
		}
		if len(response.GetProposals()) > 0 {
			note += " Accepted ones that await approval are now this task's: your reads show them, and you can build on them."
		}
	}
	lines := []string{note}
	for _, group := range report.Groups(earlier.Proposals()) {
		what := group[0].GetPath()
		if len(group) > 1 {
			what = report.Bulk(group)
		}
		state := report.State(group[0].GetState())
		if group[0].GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED {
			state += " " + text.Clip(group[0].GetReason(), 2000)
		}
		lines = append(lines, fmt.Sprintf("- %s: %s", what, state))
	}
	return strings.Join(lines, "\n"), nil
}
