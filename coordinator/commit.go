package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// commit asks for what the task has accepted to be committed. The refusal is why the task has failed.
func (t *task) commit(ctx context.Context, failure error) (refusal, err error) {
	if t.target() == taskstate.Folder || loop.StopsAtOnce(t.mailbox.Halt.Reason()) {
		return nil, nil
	}
	main, scripted := read(t, (*taskstate.Fold).Main), t.scripted()
	delivered := main == nil || read(t, func(fold *taskstate.Fold) bool { return fold.Outcome(main) == pb.Outcome_OUTCOME_DELIVERED })
	switch {
	case main == nil && scripted.GetFailure() != "":
		return errors.New(text.Gist(scripted.GetFailure())), nil
	case main == nil && scripted == nil:
		return nil, nil
	case !t.isRemote():
		return nil, t.commitToBranch(ctx)
	case failure != nil || !delivered: // no person decides on its files, so it takes only finished work
		return nil, nil
	}
	refusal = read(t, t.unfinished)
	if refusal != nil || t.request.GetReadOnly() { // an answer has nothing to commit, and no check judges it
		return refusal, nil
	}
	response, err := t.makeCommit(ctx)
	if response.GetRefusal() != "" {
		return errors.New(response.GetRefusal()), err
	}
	return read(t, uncommitted), err
}

func uncommitted(fold *taskstate.Fold) error { return leftOut(fold, taskstate.Undecided) }

// committed holds once a remote repository's task has only to be closed. It then needs no toolhost, and the remote may be out of reach.
func (t *task) committed(fold *taskstate.Fold) bool {
	return t.isRemote() && fold.Commit != "" && !slices.ContainsFunc(fold.Proposals(), taskstate.Undecided)
}

func (t *task) makeCommit(ctx context.Context) (*pb.GateResponse, error) {
	return t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_MakeCommit{MakeCommit: &pb.MakeCommit{}}})
}

// commitToBranch leaves to a person whatever cannot be committed.
func (t *task) commitToBranch(ctx context.Context) error {
	if !slices.ContainsFunc(read(t, (*taskstate.Fold).Proposals), taskstate.Waiting) {
		return nil
	}
	response, err := t.makeCommit(ctx)
	if refusal := response.GetRefusal(); refusal != "" {
		return t.journal.Notify(ctx, &pb.Notice{Text: refusal})
	}
	return err
}

// unfinished says why an answer is not enough to count a repository as done, if it is not.
func (t *task) unfinished(fold *taskstate.Fold) error {
	if err := leftOut(fold, func(proposal *pb.Proposal) bool { return taskstate.Undecided(proposal) && !proposal.GetAccepted() }); err != nil {
		return err
	}
	if slices.ContainsFunc(fold.Proposals(), func(proposal *pb.Proposal) bool {
		return proposal.GetRun() != ids.Script(fold.ID) && (taskstate.Waiting(proposal) || proposal.GetCommit() != "")
	}) {
		return nil
	}
	if failure := fold.Scripted.GetFailure(); failure != "" && t.request.GetCheckout().GetCheck() == "" {
		return errors.New("the agent changed nothing, and there is no check. " + text.Gist(failure))
	}
	for _, run := range fold.SubAgents() {
		if outcome := run.Outcome(); outcome == pb.Outcome_OUTCOME_FAILED || outcome == pb.Outcome_OUTCOME_PARTIAL {
			return errors.New("no agent changed anything, and one ended " + report.Ending(report.Describe(fold, run)))
		}
	}
	return nil
}

// leftOut tells of the first proposal that qualifies, or that an earlier holder got as far as dropping.
func leftOut(fold *taskstate.Fold, qualifies func(*pb.Proposal) bool) error {
	for _, proposal := range fold.Proposals() {
		if taskstate.NotCommitted(proposal) {
			return fmt.Errorf("%s was %s", proposal.GetPath(), proposal.GetReason())
		}
		if qualifies(proposal) {
			return fmt.Errorf("%s was not committed: %s", proposal.GetPath(), cmp.Or(proposal.GetReason(), "the lead neither accepted nor rejected it"))
		}
	}
	return nil
}
