package taskstate

import (
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
)

// lastEdit keeps what is needed to tell which commands and checks have seen the task's latest edit.
type lastEdit struct {
	// run made the edit, and sequence is that of the event which holds it.
	run      string
	sequence uint64
	// sameStep has the executions that followed the edit within its step, whose events come before the step's.
	sameStep []string
	// startedAt has the sequence of each execution's first event.
	startedAt map[string]uint64
	// acceptedAt has the sequence at which each run's latest proposal was accepted, after which other runs see it.
	acceptedAt map[string]uint64
	accepted   map[string]bool
}

func newLastEdit() lastEdit {
	return lastEdit{startedAt: map[string]uint64{}, acceptedAt: map[string]uint64{}, accepted: map[string]bool{}}
}

func (e *lastEdit) apply(event *pb.Event) {
	switch kind := event.GetKind().(type) {
	case *pb.Event_Check:
		if _, known := e.startedAt[kind.Check.GetId()]; !known {
			e.startedAt[kind.Check.GetId()] = event.GetSequence()
		}
	case *pb.Event_Proposal:
		if proposal := kind.Proposal; proposal.GetAccepted() && !e.accepted[proposal.GetId()] {
			e.accepted[proposal.GetId()] = true
			e.acceptedAt[proposal.GetRun()] = max(e.acceptedAt[proposal.GetRun()], event.GetSequence())
		}
	case *pb.Event_ToolsRan:
		if event.GetSequence() < e.sequence {
			return
		}
		for _, result := range kind.ToolsRan.GetResults() {
			if slices.ContainsFunc(loop.Drafted(result), func(entry *pb.FileChange) bool { return !patch.IsGitPath(entry.GetPath()) }) {
				e.run, e.sequence, e.sameStep = event.GetRun(), event.GetSequence(), nil
			} else if result.GetExecution() != "" && e.sequence == event.GetSequence() {
				e.sameStep = append(e.sameStep, result.GetExecution())
			}
		}
	}
}

func (e *lastEdit) seenBy(execution *pb.Check) bool {
	started := e.startedAt[execution.GetId()]
	switch accepted := e.acceptedAt[e.run]; {
	case e.run == "": // only a script, or an earlier task, has changed files
		return execution.GetCommand() == ""
	case slices.Contains(e.sameStep, execution.GetId()):
		return true
	case execution.GetRun() == e.run:
		return started > e.sequence
	default:
		return accepted > e.sequence && started > accepted
	}
}

// RanAfterLastEdit returns the last command or check that ended with the task's last edit in place, or nil.
func (f *Fold) RanAfterLastEdit() *pb.Check {
	if !slices.ContainsFunc(f.proposals.values, ChangesFile) {
		return nil
	}
	for _, execution := range slices.Backward(f.checks.values) {
		if execution.GetEndedAt() != nil && !execution.GetBackground() && execution.GetName() != BeforeChange && f.lastEdit.seenBy(execution) {
			return execution
		}
	}
	return nil
}

// ChangesFile reports whether a proposal is a change of this task's own to a file, and is written or may yet be.
func ChangesFile(proposal *pb.Proposal) bool {
	return !IsAction(proposal) && !proposal.GetInherited() && (Undecided(proposal) || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED)
}
