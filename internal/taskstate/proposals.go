package taskstate

import (
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Reason says why a proposal is in its state. Programs go by the code, and people read the text.
type Reason struct {
	Code pb.ReasonCode
	Text string
}

// NotAllowed is the ordinary reason to wait for a person.
var NotAllowed = Reason{pb.ReasonCode_REASON_CODE_NOT_ALLOWED, "it is not on the allow-list"}

// AlwaysAsks returns a reason that no allow-list takes away.
func AlwaysAsks(cause string) Reason {
	return Reason{pb.ReasonCode_REASON_CODE_ALWAYS_ASKS, cause + ", and that always needs a person"}
}

// Allowable reports whether allowing a proposal's path would spare the person the next question.
func Allowable(proposal *pb.Proposal) bool {
	return IsFile(proposal) && !IsGit(proposal) && !definitions.Instructs(proposal.GetPath()) && proposal.GetReasonCode() != pb.ReasonCode_REASON_CODE_ALWAYS_ASKS
}

// NotCommitted reports whether a proposal was dropped from a task on a remote repository, which leaves nothing for a person.
func NotCommitted(proposal *pb.Proposal) bool {
	return proposal.GetReasonCode() == pb.ReasonCode_REASON_CODE_NOT_COMMITTED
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

// Writing reports whether a report shows that a proposal's write has begun and is not finished.
func Writing(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_WRITING
}

// BlockedByCheck reports whether a proposal is kept from the disk by a required check that ran and failed.
func BlockedByCheck(proposal *pb.Proposal) bool {
	return AwaitsApproval(proposal) && slices.ContainsFunc(proposal.GetChecks(), func(check *pb.Check) bool {
		return check.GetState() == pb.CheckState_CHECK_STATE_FAILED
	})
}

// IsGit reports whether a proposal moves branches or HEAD.
func IsGit(proposal *pb.Proposal) bool { return patch.IsGitPath(proposal.GetPath()) }

// IsFile reports whether a proposal changes a file or a repository, which is written and can be undone. Otherwise it is an Action.
func IsFile(proposal *pb.Proposal) bool { return proposal.GetAction() == nil }

// InConflict reports whether a proposal clashes with a later change to its file.
func InConflict(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_CONFLICT
}

// Deletes reports whether a proposal deletes a file, and does not just move it.
func Deletes(proposal *pb.Proposal) bool {
	return IsFile(proposal) && !IsGit(proposal) && proposal.GetHash() == "" && proposal.GetMovedTo() == ""
}
