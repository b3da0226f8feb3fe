package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// accept marks proposals as reviewed. Whether they are written is for release to say.
func (t *transaction) accept(ctx context.Context, decision *pb.Decision) error {
	proposals, err := t.chosen(decision)
	if err != nil {
		return err
	}
	// One that was accepted or approved already needs nothing: the call may be a replay.
	proposals = slices.DeleteFunc(proposals, func(proposal *pb.Proposal) bool {
		return proposal.GetState() == applied || (proposal.GetAccepted() && proposal.GetState() != rejected) || t.disposed[proposal.GetId()]
	})
	for _, proposal := range proposals {
		if state := proposal.GetState(); state != proposed && state != awaiting {
			return refuse("%s", report.Standing(proposal))
		}
	}
	for _, proposal := range proposals {
		if err := t.acceptOne(ctx, proposal); err != nil {
			return err
		}
	}
	return nil
}

// acceptOne keeps to one waiting proposal for each file of a task, which is what its runs see.
func (t *transaction) acceptOne(ctx context.Context, proposal *pb.Proposal) error {
	earlier := t.book.where(func(other *pb.Proposal) bool { return waiting(other) && other.GetPath() == proposal.GetPath() })
	if len(earlier) > 0 && earlier[0].GetHash() != proposal.GetBase() {
		onto, err := t.blob(ctx, proposal.GetTask(), earlier[0].GetHash(), proposal.GetMode())
		if err != nil {
			return err
		}
		return t.rebase(ctx, proposal, onto)
	}
	proposal = t.change(proposal, proposed, "")
	proposal.Accepted = true
	if len(earlier) == 0 {
		return nil
	}
	t.change(earlier[0], superseded, "its change is part of "+proposal.GetId()).Successor = proposal.GetId()
	proposal.Base = earlier[0].GetBase()
	return t.measure(ctx, proposal)
}

func held(proposal *pb.Proposal) bool {
	return proposal.GetAccepted() && proposal.GetState() == proposed
}

// release writes each accepted proposal that needs nobody else, and passes the others to a person.
func (t *transaction) release(ctx context.Context) error {
	var runs []string
	for _, proposal := range t.book.where(held) {
		if fits, err := t.fits(ctx, proposal); err != nil {
			return err
		} else if fits && !slices.Contains(runs, proposal.GetRun()) {
			runs = append(runs, proposal.GetRun())
		}
	}
	for _, run := range runs {
		grant, err := t.Grant(ctx, run)
		if err != nil {
			return err
		}
		if t.Check != nil {
			if err := t.releaseChecked(ctx, run, grant); err != nil {
				return err
			}
			continue
		}
		for _, proposal := range t.book.where(func(proposal *pb.Proposal) bool { return held(proposal) && proposal.GetRun() == run }) {
			t.writeUnless(proposal, t.NeedsPerson(grant, proposal.GetPath()))
		}
	}
	return nil
}

func (t *transaction) writeUnless(proposal *pb.Proposal, obstacle string) *pb.Proposal {
	if obstacle != "" {
		return t.change(proposal, awaiting, obstacle)
	}
	return t.apply(proposal, "")
}

// releaseChecked treats a run's proposals as one, since it is together that they are checked.
func (t *transaction) releaseChecked(ctx context.Context, run string, grant *pb.Grant) error {
	runs := t.lineage(run)
	inRuns := func(proposal *pb.Proposal) bool { return runs[proposal.GetRun()] }
	var group []*pb.Proposal
	for _, proposal := range t.book.where(func(proposal *pb.Proposal) bool { return inRuns(proposal) && waiting(proposal) }) {
		if fits, err := t.fits(ctx, proposal); err != nil {
			return err
		} else if fits {
			group = append(group, proposal)
		}
	}
	var obstacle string
	for _, other := range t.book.where(func(other *pb.Proposal) bool { return inRuns(other) && taskstate.Undecided(other) && !waiting(other) }) {
		if other.GetState() == proposed {
			t.hold(group, "accepted; the required checks run once the run's other proposals are decided")
			return nil
		}
		obstacle = "it goes with " + other.GetPath() + ", which is undecided"
	}
	checks, checked := t.results[fingerprint(group)]
	if len(group) > 0 && !checked {
		t.hold(group, "accepted; the required checks are running")
		t.unchecked = group
		return nil
	}
	for _, proposal := range group {
		if t.NeedsPerson(grant, proposal.GetPath()) != "" {
			obstacle = "it was checked together with " + proposal.GetPath() + ", which needs approval"
		}
	}
	for _, proposal := range group {
		t.writeUnless(proposal, cmp.Or(failures(checks), t.NeedsPerson(grant, proposal.GetPath()), obstacle)).Checks = checks
	}
	return nil
}

// lineage returns a run and the runs whose waiting changes it has built on, as a fix for a failed check does.
func (t *transaction) lineage(run string) map[string]bool {
	runs := map[string]bool{run: true}
	for _, proposal := range slices.Backward(t.book.where(func(proposal *pb.Proposal) bool { return proposal.GetSuccessor() != "" })) {
		if runs[t.book.get(proposal.GetSuccessor()).GetRun()] {
			runs[proposal.GetRun()] = true
		}
	}
	return runs
}

func (t *transaction) hold(group []*pb.Proposal, reason string) {
	for _, proposal := range group {
		if held(proposal) && proposal.GetReason() != reason {
			t.change(proposal, proposed, reason)
		}
	}
}

// failures names the checks that did not pass, or is empty.
func failures(checks []*pb.Check) string {
	var failed []string
	for _, check := range checks {
		if taskstate.Failed(check) {
			failed = append(failed, "required check "+check.GetName()+" "+report.CheckState(check.GetState()))
		}
	}
	return strings.Join(failed, ", ")
}

// conclude passes to a person whatever the task's end leaves undecided.
func (t *transaction) conclude() {
	for _, proposal := range t.book.where(func(proposal *pb.Proposal) bool { return proposal.GetState() == proposed }) {
		reason := cmp.Or(proposal.GetReason(), "no lead accepted it")
		if proposal.GetAccepted() {
			reason = "the task ended before its required checks were run"
		}
		t.change(proposal, awaiting, reason)
	}
}
