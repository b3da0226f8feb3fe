package coordinator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/conversation"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// followUp links a follow-up's first run to the run before it, and takes over that task's waiting files.
func (t *task) followUp(ctx context.Context, run string, started *pb.RunStarted) error {
	earlier, err := t.previousTurn(ctx)
	if earlier == nil || err != nil {
		return err
	}
	note, err := t.adopt(ctx, earlier, run)
	if err != nil {
		return err
	}
	main := earlier.Main()
	decided, err := conversation.DecidedSince(ctx, t.Bus, earlier.Closed, main.CreatedAt())
	note += describeStates(earlier.Proposals())
	if len(decided) > 0 {
		note += "\nOf the tasks before that one, these have changed since:" + describeStates(decided)
	}
	started.Previous = &pb.PreviousRun{Task: earlier.ID, Run: main.ID, Note: note, UsedTool: main.UsedTool()}
	t.expectAfter(earlier, started)
	return err
}

// previousTurn returns the latest earlier task of the conversation in which an agent ran, or nil.
func (t *task) previousTurn(ctx context.Context) (*taskstate.Fold, error) {
	for id := t.request.GetContinues(); id != ""; {
		earlier, err := taskstate.Read(ctx, t.Bus, id, bus.TaskLog(id))
		switch {
		case err != nil || earlier.Main() != nil:
			return earlier, err
		case earlier.Closed == nil:
			return nil, fmt.Errorf("%w: %s has no history to follow up", taskstate.ErrCannotStart, id)
		}
		id = earlier.Closed.GetContinues()
	}
	return nil, nil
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

// adopt makes the earlier task's waiting files the given run's, and returns what the model is told of that.
func (t *task) adopt(ctx context.Context, earlier *taskstate.Fold, run string) (string, error) {
	note := "That task has ended, with its sub-agents, and a follow-up begins. Only applied proposals are in the workspace."
	if !slices.ContainsFunc(earlier.Proposals(), func(proposal *pb.Proposal) bool {
		return taskstate.AwaitsApproval(proposal) || proposal.GetCarriedTo() == t.fold.ID
	}) {
		return note, nil
	}
	adopt := &pb.Adopt{Earlier: earlier.ID, Run: run, Conversation: t.request.GetConversation(), Unaccepted: run == t.fold.Own.ID && !t.request.GetReadOnly()}
	response, err := t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Adopt{Adopt: adopt}})
	if len(response.GetProposals()) > 0 {
		note += " Accepted ones that await approval are now this task's: your reads show them, and you can build on them."
	}
	return note, err
}

// describeStates returns a line for each file, or for each large group of files.
func describeStates(proposals []*pb.Proposal) string {
	var lines strings.Builder
	for _, group := range report.Groups(proposals) {
		what := group[0].GetPath()
		if len(group) > 1 {
			what = report.Bulk(group)
		}
		state := report.State(group[0].GetState())
		if group[0].GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED {
			state += " " + text.Clip(group[0].GetReason(), 2000)
		}
		fmt.Fprintf(&lines, "\n- %s: %s", what, state)
	}
	return lines.String() + describeAmendments(proposals)
}
