package taskstate

import (
	"errors"
	"slices"

	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrCannotStart begins the error of a task that failed before any agent ran.
var ErrCannotStart = errors.New("the task cannot start")

// Verdict is whether a task did its work. It comes from the log alone, so nothing that a model says can raise it.
type Verdict struct {
	Outcome   pb.Outcome
	Shortfall pb.Shortfall
	// Subject names the run, the check or the action that fell short, if one did.
	Subject string
}

// Verdict judges the task by its main run, and then by what became of the work. The main run must exist.
func (f *Fold) Verdict() Verdict {
	main := f.Main()
	if outcome := main.Outcome(); outcome != pb.Outcome_OUTCOME_DELIVERED || main.Started.GetCompact() {
		return Verdict{Outcome: outcome}
	}
	empty := func(shortfall pb.Shortfall) Verdict { return Verdict{pb.Outcome_OUTCOME_EMPTY, shortfall, ""} }
	partial := func(shortfall pb.Shortfall, subject string) Verdict {
		return Verdict{pb.Outcome_OUTCOME_PARTIAL, shortfall, subject}
	}
	if tool := f.failedAction(); tool != "" {
		return partial(pb.Shortfall_SHORTFALL_ACTION_FAILED, tool)
	}
	switch {
	case f.ExpectsChanges() && !slices.ContainsFunc(f.proposals.values, isOwnWork):
		return empty(pb.Shortfall_SHORTFALL_NO_CHANGE)
	case main == f.Own && f.lacksEvidence():
		return empty(pb.Shortfall_SHORTFALL_NO_EVIDENCE)
	case main == f.Own && f.lacksResults():
		return empty(pb.Shortfall_SHORTFALL_NO_RESULTS)
	}
	if run := f.undonePart(); run != nil {
		return partial(pb.Shortfall_SHORTFALL_PART_UNDONE, run.ID)
	}
	if check := f.unmetCheck(); check != nil {
		return partial(pb.Shortfall_SHORTFALL_CHECK, check.GetName())
	}
	return Verdict{Outcome: pb.Outcome_OUTCOME_DELIVERED}
}

// Outcome returns a run's outcome. The lead answers for the whole task.
func (f *Fold) Outcome(run *RunState) pb.Outcome {
	if run == f.Own && run.Started != nil {
		return f.Verdict().Outcome
	}
	return run.Outcome()
}

// ExpectsChanges reports whether the task has delivered only if it changes something.
func (f *Fold) ExpectsChanges() bool {
	main := f.Main()
	return main != nil && (main.Started.GetCarriedExpectation() == pb.Expectation_EXPECTATION_PROPOSALS ||
		slices.ContainsFunc(f.SubAgents(), (*RunState).isEditing))
}

// isEditing reports whether a sub-agent was to change something. In a read-only task none is.
func (r *RunState) isEditing() bool {
	return r.Started.GetExpects() == pb.Expectation_EXPECTATION_PROPOSALS && !r.stoppedByLead
}

// isOwnWork reports whether a proposal was accepted or is waiting, and is not just left over from an earlier task.
func isOwnWork(proposal *pb.Proposal) bool {
	if proposal.GetInherited() {
		return false
	}
	switch proposal.GetState() {
	case pb.ProposalState_PROPOSAL_STATE_REJECTED:
		return proposal.GetAccepted()
	case pb.ProposalState_PROPOSAL_STATE_SUPERSEDED: // the successor counts, if there is one
		return proposal.GetSuccessor() == "" || proposal.GetCarriedTo() != ""
	}
	return true
}

func (f *Fold) lacksEvidence() bool {
	needed := f.Own.ToolCalls > 0 || f.Own.Started.GetCarriedExpectation() != pb.Expectation_EXPECTATION_UNSPECIFIED
	return needed && f.Own.SucceededCalls == 0
}

func (f *Fold) lacksResults() bool {
	started := f.SubAgents()
	return len(started) > 0 && !f.Own.Looked() && !slices.ContainsFunc(started, func(run *RunState) bool {
		return run.Outcome() != pb.Outcome_OUTCOME_FAILED && run.Outcome() != pb.Outcome_OUTCOME_EMPTY
	})
}

// undonePart returns an editing run that did not deliver, unless something was changed once the lead knew of that.
func (f *Fold) undonePart() *RunState {
	contributors := map[string]bool{}
	for _, proposal := range f.proposals.values {
		if isOwnWork(proposal) {
			contributors[proposal.GetRun()] = true
		}
	}
	var latestChange uint64
	if contributors[f.Own.ID] {
		latestChange = f.Own.changedAt
	}
	for _, run := range f.SubAgents() {
		if contributors[run.ID] {
			latestChange = max(latestChange, run.createdAt)
		}
	}
	for _, run := range f.SubAgents() {
		madeUpFor := run.Heard() && latestChange > run.HeardAt
		if run.isEditing() && run.Outcome() != pb.Outcome_OUTCOME_DELIVERED && !madeUpFor {
			return run
		}
	}
	return nil
}

// unmetCheck returns a required check that has not passed on the task's waiting files, or on those that it wrote last.
func (f *Fold) unmetCheck() *pb.Check {
	if !slices.ContainsFunc(f.proposals.values, isOwnWork) {
		return nil
	}
	for _, proposal := range f.proposals.values {
		if !Undecided(proposal) && proposal != f.lastApplied {
			continue
		}
		if at := slices.IndexFunc(proposal.GetChecks(), Failed); at >= 0 {
			return proposal.GetChecks()[at]
		}
	}
	return nil
}

// failedAction returns the tool of an action that failed, unless a later call of that tool succeeded.
func (f *Fold) failedAction() (tool string) {
	succeeded := map[string]bool{}
	for _, action := range slices.Backward(f.Actions()) {
		if action.Failed() && !succeeded[action.Tool()] {
			return action.Tool()
		}
		succeeded[action.Tool()] = succeeded[action.Tool()] || action.Succeeded()
	}
	return ""
}
