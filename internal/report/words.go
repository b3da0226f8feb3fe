package report

import (
	"fmt"
	"strings"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Outcome returns an outcome's name, such as "DELIVERED".
func Outcome(outcome pb.Outcome) string { return strings.TrimPrefix(outcome.String(), "OUTCOME_") }

// State returns a proposal's state in words, such as "awaiting approval".
func State(state pb.ProposalState) string { return words(state.String(), "PROPOSAL_STATE_") }

// Status returns a status in words, such as "running".
func Status(status pb.Status) string { return words(status.String(), "STATUS_") }

// CheckState returns a check's state in words, such as "passed".
func CheckState(state pb.CheckState) string { return words(state.String(), "CHECK_STATE_") }

func words(name, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, prefix)), "_", " ")
}

// Why says why a finished run did not deliver, and is empty if it did.
func Why(run *pb.Run) string {
	switch {
	case run.GetError() != "":
		return run.GetError()
	case run.GetOutcome() == pb.Outcome_OUTCOME_EMPTY:
		return "it answered without doing the work"
	}
	return map[pb.StopReason]string{
		pb.StopReason_STOP_REASON_STEP_LIMIT:  "it reached its step limit",
		pb.StopReason_STOP_REASON_TOKEN_LIMIT: "the task reached its token limit",
		pb.StopReason_STOP_REASON_TIME_LIMIT:  "the task reached its time limit",
		pb.StopReason_STOP_REASON_LOOPING:     "it kept repeating the same calls",
		pb.StopReason_STOP_REASON_TRUNCATED:   "the model's output limit cut its replies short",
		pb.StopReason_STOP_REASON_STOPPED:     "it was stopped",
	}[run.GetStopReason()]
}

// Ending sums up a finished run, such as "EMPTY after 2 steps: it answered without doing the work".
func Ending(run *pb.Run) string {
	return joined(Outcome(run.GetOutcome())+" after "+text.Count(run.GetSteps(), "step"), Why(run))
}

// Standing sums up a proposal, such as "prop_… a.txt (+1 -1) applied".
func Standing(proposal *pb.Proposal) string {
	return joined(fmt.Sprintf("%s %s (+%d -%d) %s", proposal.GetId(), proposal.GetPath(),
		proposal.GetAddedLines(), proposal.GetRemovedLines(), State(proposal.GetState())), proposal.GetReason())
}

func joined(what, why string) string {
	if why == "" {
		return what
	}
	return what + ": " + why
}

// Label shortens a prompt to a few words for people.
func Label(prompt string) string { return text.Brief(prompt, 80) }
