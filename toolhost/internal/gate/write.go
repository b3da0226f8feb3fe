package gate

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// authority is what a write rests on.
type authority int

const (
	allowList authority = iota
	person
	personDespiteChecks
)

// write is the one place that decides whether a change is written. Each of its files must fit the target as it is now.
// What may not be written goes to a person, with the reason. If the required checks have yet to run, it asks for them and decides nothing.
func (t *transaction) write(ctx context.Context, c change.Change, by authority) error {
	var checks []*pb.Check
	if t.Check != nil && by != personDespiteChecks {
		checks = t.checksOn(c, by == allowList)
		if checks == nil {
			if by == allowList {
				t.hold(c, taskstate.Reason{Text: "accepted; the required checks are running"})
			}
			return nil
		}
	}
	var reasons map[string]taskstate.Reason
	if by == allowList {
		var err error
		if reasons, err = t.reasonsToAsk(ctx, c); err != nil {
			return err
		}
	}
	failure := failures(checks)
	for i, proposal := range c {
		reason := reasons[proposal.GetId()]
		if failure != "" {
			reason = taskstate.Reason{Text: failure}
		}
		if by == personDespiteChecks { // a pass on record may be of other files than there are now
			written := t.stage(proposal)
			written.Checks = slices.DeleteFunc(written.Checks, func(check *pb.Check) bool { return !taskstate.Failed(check) })
		} else {
			t.stageUnless(proposal, reason, copyFor(i, checks))
		}
	}
	if failure != "" && by == person {
		return refuse("nothing was written: %s. See its output with 'errand diff'. To write the files all the same, approve with --despite-checks", failure)
	}
	return nil
}

// reasonsToAsk says, by id, why files of a change need a person. The allow-list splits a
// change, but never a move, nor a change whose files were checked together.
func (t *transaction) reasonsToAsk(ctx context.Context, c change.Change) (map[string]taskstate.Reason, error) {
	reasons := map[string]taskstate.Reason{}
	for _, proposal := range c {
		reason, err := t.reasonToAsk(ctx, proposal)
		if err != nil {
			return nil, err
		}
		if reason.Text != "" {
			reasons[proposal.GetId()] = reason
		}
	}
	hasReason := func(proposal *pb.Proposal) bool { return reasons[proposal.GetId()].Text != "" }
	asking, missing := c.Where(hasReason), t.missingPart(c)
	withMoves, rest := c.Split(hasReason)
	if t.proposals.where(taskstate.Waiting).Any(taskstate.IsGit) && (len(asking) > 0 || t.target.Kind() == taskstate.Folder) {
		for _, proposal := range c.Where(func(proposal *pb.Proposal) bool { return !hasReason(proposal) }) {
			reasons[proposal.GetId()] = taskstate.AlwaysAsks("it goes with the agent's commits")
		}
		return reasons, nil
	}
	for _, proposal := range withMoves.Where(func(proposal *pb.Proposal) bool { return !hasReason(proposal) }) {
		reasons[proposal.GetId()] = taskstate.Reason{Text: "it is one move with " + t.proposals.get(proposal.GetPartner()).GetPath() + ", which needs approval"}
	}
	for _, proposal := range rest {
		if t.Check != nil && len(asking) > 0 {
			reasons[proposal.GetId()] = taskstate.Reason{Text: "it was checked together with " + asking[0].GetPath() + ", which needs approval"}
		} else if len(missing) > 0 {
			reasons[proposal.GetId()] = goesWith(missing[0])
		}
	}
	return reasons, nil
}

func (t *transaction) reasonToAsk(ctx context.Context, proposal *pb.Proposal) (taskstate.Reason, error) {
	switch {
	case t.target.Kind() == taskstate.Remote: // publishing is the approval
		return taskstate.Reason{}, nil
	case proposal.GetAddsMask():
		return taskstate.AlwaysAsks("it has the mask of a secret where a value belongs"), nil
	case proposal.GetAddsSecret():
		return taskstate.AlwaysAsks("it adds a secret"), nil
	}
	if caution := t.Files.Caution(proposal.GetPath()); caution != "" {
		return taskstate.AlwaysAsks(caution), nil
	}
	grant, err := t.Grant(ctx, proposal.GetRun())
	if err != nil {
		return taskstate.Reason{}, err
	}
	if taskstate.IsGit(proposal) {
		return t.reasonToAskAboutCommits(proposal, grant), nil
	}
	return t.NeedsPerson(grant, proposal.GetPath()), nil
}

// stageUnless stages a proposal's write or, given a reason, passes it to a person. Checks, if any, replace those on record.
func (t *transaction) stageUnless(proposal *pb.Proposal, reason taskstate.Reason, checks []*pb.Check) {
	sameChecks := checks == nil || slices.EqualFunc(checks, proposal.GetChecks(), func(a, b *pb.Check) bool { return a.GetId() == b.GetId() })
	switch {
	case reason.Text == "":
		proposal = t.stage(proposal)
	case proposal.GetState() == awaiting && proposal.GetReason() == reason.Text && sameChecks:
		return // a new revision would void what a person is looking at
	default:
		proposal = t.setStateFor(proposal, awaiting, reason)
	}
	if !sameChecks {
		proposal.Checks = checks
	}
}
