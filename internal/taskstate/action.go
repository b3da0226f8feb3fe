package taskstate

import pb "github.com/errand/errand/proto/errand/v1"

// Action is a call of a tool that changes something outside the workspace. It is recorded as a proposal, since a person decides on both alike.
type Action struct{ *pb.Proposal }

// AsAction returns the action that a proposal records, if it records one.
func AsAction(proposal *pb.Proposal) (Action, bool) { return Action{proposal}, IsAction(proposal) }

// IsAction reports whether a proposal records an action.
func IsAction(proposal *pb.Proposal) bool { return proposal.GetAction() != nil }

// Running reports whether a proposal is an action whose call has begun and has no result.
func Running(proposal *pb.Proposal) bool {
	return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_RUNNING
}

// Tool returns the name of the tool that it calls.
func (a Action) Tool() string { return a.GetAction().GetTool() }

// Arguments returns the call's arguments, as a JSON object.
func (a Action) Arguments() string { return a.GetAction().GetArguments() }

// Result returns what the tool returned.
func (a Action) Result() string { return a.GetAction().GetResult() }

// Succeeded reports whether its call has returned without an error.
func (a Action) Succeeded() bool { return a.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED }

// Failed reports whether its call gave an error, or its result was lost.
func (a Action) Failed() bool { return a.GetState() == pb.ProposalState_PROPOSAL_STATE_FAILED }

// RanOnApproval reports whether it has a result that no agent has seen. One that needed no approval ran in the agent's own step.
func (a Action) RanOnApproval() bool { return !a.GetAccepted() && (a.Succeeded() || a.Failed()) }

// Actions returns the task's actions, in the order proposed.
func (f *Fold) Actions() (actions []Action) {
	for _, proposal := range f.proposals.values {
		if action, ok := AsAction(proposal); ok {
			actions = append(actions, action)
		}
	}
	return actions
}
