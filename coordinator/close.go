package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/change"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

var errNotProposed = errors.New("the edits could not be proposed")

// close ends the task once its runs have ended and every draft has become proposals.
func (t *task) close(ctx context.Context, failure error) error {
	t.update(func() {
		switch reason := t.fold.Own.Finished.GetReason(); {
		case reason == pb.StopReason_STOP_REASON_TOKEN_LIMIT, reason == pb.StopReason_STOP_REASON_COST_LIMIT, reason == pb.StopReason_STOP_REASON_TIME_LIMIT:
			t.ending = reason
		case reason != 0, failure != nil:
			t.ending = pb.StopReason_STOP_REASON_STOPPED
		}
	})
	if err := t.await(ctx, func(fold *taskstate.Fold) bool { return len(fold.Running()) == 0 }); err != nil {
		return err
	}
	failure, err := t.deliver(ctx, failure)
	if err != nil {
		return err
	}
	for _, hash := range read(t, (*taskstate.Fold).OutdatedVersions) {
		if err := t.Bus.EraseBlob(ctx, t.fold.ID, hash); err != nil {
			return err
		}
	}
	halted := t.mailbox.Halt.Reason()

	outcome, cause := pb.Outcome_OUTCOME_CANCELLED, "" // of a task that was stopped before its first run
	switch {
	case failure != nil:
		outcome, cause = pb.Outcome_OUTCOME_FAILED, failure.Error()
	case read(t, func(fold *taskstate.Fold) bool { return fold.Opened.GetCatalog().GetSkip() != "" }):
		outcome = pb.Outcome_OUTCOME_CANCELLED
	case t.scripted() != nil && (halted == 0 || read(t, t.committed)):
		outcome = pb.Outcome_OUTCOME_DELIVERED // the script was enough
	case halted == pb.StopReason_STOP_REASON_TIME_LIMIT:
		outcome = pb.Outcome_OUTCOME_PARTIAL
	}
	closing := read(t, func(fold *taskstate.Fold) *pb.Report { return report.Closing(fold, outcome, cause) })
	if closing.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED && loop.StopsAtOnce(halted) &&
		(slices.ContainsFunc(closing.GetProposals(), taskstate.Undecided) || t.isRemote() && closing.GetCommit() == "") {
		closing.Outcome = outcome // the run delivered, but the task was cut short before its change was checked, approved or written
	}
	report.Name(closing, t.request)
	event := &pb.Event{Kind: &pb.Event_TaskClosed{TaskClosed: closing}}
	ctx, cancel := contexts.Linger(ctx, runner.ClosingGrace)
	defer cancel()
	created, err := t.Bus.Create(ctx, bus.Closing(t.fold.ID), event)
	if created {
		t.Metrics.Recorded(event)
		t.Tracer.Closed(closing)
		t.countClosed()
		t.log.Info().Stringer("outcome", closing.GetOutcome()).Msg("task closed")
	}
	if err != nil {
		return err
	}
	return t.Bus.Sync()
}

// deliver takes the runs' work as far as it may go, and returns why the task has failed, if it has.
func (t *task) deliver(ctx context.Context, failure error) (cause, err error) {
	if read(t, t.committed) {
		return cmp.Or(failure, read(t, uncommitted)), nil
	}
	if err := t.proposeDrafts(ctx); errors.Is(err, errNotProposed) {
		failure = cmp.Or(failure, err)
	} else if err != nil {
		return nil, err
	}
	refusal, err := t.commit(ctx, failure)
	if err != nil {
		return nil, err
	}
	return cmp.Or(failure, t.fatal, refusal), t.conclude(ctx)
}

// proposeDrafts proposes what the lead never got to hear of. With no lead, delivered work counts as accepted, which is where its files are written.
func (t *task) proposeDrafts(ctx context.Context) (lost error) {
	// Every run has finished, so none of them changes any more.
	own := t.fold.Own
	for _, run := range append(read(t, (*taskstate.Fold).SubAgents), own) {
		if len(run.Draft) == 0 || read(t, func(*taskstate.Fold) bool { return run.Heard() }) {
			continue
		}
		response, err := t.propose(ctx, run)
		if err != nil {
			return err
		}
		if refusal := response.GetRefusal(); refusal != "" {
			lost = fmt.Errorf("%w: %s", errNotProposed, refusal)
		}
		delivered := change.Change(response.GetProposals()).Where(isProposed).IDs()
		if own.Started == nil && run.Outcome() == pb.Outcome_OUTCOME_DELIVERED && !t.request.GetCallerReviews() && len(delivered) > 0 {
			if err := t.accept(ctx, &pb.Decision{Proposals: delivered, Hold: loop.StopsAtOnce(t.mailbox.Halt.Reason())}); err != nil {
				return err
			}
		}
	}
	return lost
}

// conclude leaves what is undecided to a person, and waits for one who is watching.
func (t *task) conclude(ctx context.Context) error {
	for {
		if read(t, anyProposed) || t.isRemote() && slices.ContainsFunc(read(t, (*taskstate.Fold).Proposals), taskstate.Undecided) {
			response, err := t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Conclude{Conclude: &pb.Conclude{}}})
			if err != nil || response.GetRefusal() != "" {
				return err
			}
		}
		// An approval may turn into a merge, which is proposed to a lead that has gone.
		if err := t.awaitPerson(ctx, anyProposed); err != nil || !read(t, anyProposed) {
			return err
		}
	}
}

func anyProposed(fold *taskstate.Fold) bool { return slices.ContainsFunc(fold.Proposals(), isProposed) }

func isProposed(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_PROPOSED
}
