package taskstate

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/definitions"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Parts of proposals' reasons that readers go by.
const (
	// NotAllowed is the ordinary reason to wait for a person.
	NotAllowed = "it is not on the allow-list"
	// AlwaysAsks ends a reason that no allow-list takes away.
	AlwaysAsks = "always needs a person"
	// NotCommitted starts that of a proposal which was dropped, since a task on a remote repository leaves nothing for a person.
	NotCommitted = "not committed: "
)

// Allowable reports whether allowing a proposal's path would spare the person the next question.
func Allowable(proposal *pb.Proposal) bool {
	return !IsAction(proposal) && !definitions.Instructs(proposal.GetPath()) && !strings.HasSuffix(proposal.GetReason(), AlwaysAsks)
}

// Undecided reports whether a proposal still needs somebody's decision.
func Undecided(proposal *pb.Proposal) bool {
	switch proposal.GetState() {
	case pb.ProposalState_PROPOSAL_STATE_PROPOSED, pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL, pb.ProposalState_PROPOSAL_STATE_CONFLICT:
		return true
	}
	return false
}

// Waiting reports whether a proposal is accepted and not yet written. The task's runs see it as if it were.
func Waiting(proposal *pb.Proposal) bool {
	return proposal.GetAccepted() && (proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_PROPOSED || AwaitsApproval(proposal))
}

// AwaitsApproval reports whether a person is being asked about a proposal.
func AwaitsApproval(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL
}

// Running reports whether a proposal is an action whose call has begun and has no result.
func Running(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_RUNNING
}

// Writing reports whether a report shows that a proposal's write has begun and is not settled.
func Writing(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_WRITING
}

// BlockedByCheck reports whether a proposal is kept from the disk by a required check that ran and failed.
func BlockedByCheck(proposal *pb.Proposal) bool {
	return AwaitsApproval(proposal) && slices.ContainsFunc(proposal.GetChecks(), func(check *pb.Check) bool {
		return check.GetState() == pb.CheckState_CHECK_STATE_FAILED
	})
}

// Failed reports whether a check that has ended did not pass.
func Failed(check *pb.Check) bool { return check.GetState() != pb.CheckState_CHECK_STATE_PASSED }

// Checks returns every check, in the order started. One that a toolhost left unfinished when it died shows as stopped.
func (f *Fold) Checks() []*pb.Check {
	checks := slices.Clone(f.checks.values)
	repeated := map[[2]string]bool{}
	for i, check := range slices.Backward(checks) {
		key := [2]string{check.GetRun(), check.GetName()}
		outlived := f.Closed != nil && check.GetStartedAt().AsTime().Before(f.Closed.GetEndedAt().AsTime())
		if check.GetState() == pb.CheckState_CHECK_STATE_RUNNING && (repeated[key] || outlived) {
			checks[i] = proto.CloneOf(check)
			checks[i].State = pb.CheckState_CHECK_STATE_STOPPED
		}
		repeated[key] = true
	}
	return checks
}

// IsAction reports whether a proposal is a call of a tool, and changes no file.
func IsAction(proposal *pb.Proposal) bool { return proposal.GetAction() != nil }

// Apart separates files from actions, each in their order.
func Apart(proposals []*pb.Proposal) (files, actions []*pb.Proposal) {
	for _, proposal := range proposals {
		if IsAction(proposal) {
			actions = append(actions, proposal)
		} else {
			files = append(files, proposal)
		}
	}
	return files, actions
}
