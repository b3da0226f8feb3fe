package gate

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// checksOn returns the required checks' results on a group. If it has none, it returns nil and asks for them to be run.
// With evenFailed, failures that are on record for just this group count too.
func (t *transaction) checksOn(group []*pb.Proposal, evenFailed bool) []*pb.Check {
	if checks, ran := t.results[fingerprint(group)]; ran {
		return checks
	}
	recorded := group[0].GetChecks()
	settled := func(check *pb.Check) bool {
		return !taskstate.Failed(check) || (evenFailed && check.GetState() == pb.CheckState_CHECK_STATE_FAILED)
	}
	if len(recorded) > 0 && !slices.ContainsFunc(recorded, func(check *pb.Check) bool { return !settled(check) }) {
		checked := t.book.where(func(other *pb.Proposal) bool {
			return other.GetState() != applied && slices.Contains(t.book.entries[other.GetId()].checked, recorded[0].GetId())
		})
		if fingerprint(checked) == fingerprint(group) {
			return recorded
		}
	}
	t.unchecked = group
	return nil
}

// copiesWithOutput keeps a change to thousands of files from storing a check's output as often.
const copiesWithOutput = 50

// copyFor returns the checks as the proposal at a position of their group records them.
func copyFor(position int, checks []*pb.Check) []*pb.Check {
	if position < copiesWithOutput {
		return checks
	}
	brief := slices.Clone(checks)
	for i, check := range brief {
		brief[i] = &pb.Check{Id: check.GetId(), Name: check.GetName(), State: check.GetState()}
	}
	return brief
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

// fingerprint stands for the bytes that a group of proposals would write.
func fingerprint(proposals []*pb.Proposal) string {
	var parts []string
	for _, proposal := range proposals {
		parts = append(parts, proposal.GetId(), proposal.GetHash())
	}
	return strings.Join(parts, " ")
}
