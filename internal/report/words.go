package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/taskstate"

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

// RepoState returns a repository's state in words, such as "changed".
func RepoState(state pb.RepoState) string { return words(state.String(), "REPO_STATE_") }

// PullRequestState returns a pull request's state in words, such as "merged".
func PullRequestState(state pb.PullRequestState) string {
	return words(state.String(), "PULL_REQUEST_STATE_")
}

// PullRequest sums up the pull request of a campaign's item, such as "open, CI failed, changes requested".
func PullRequest(repo *pb.Repo) string {
	parts := []string{PullRequestState(repo.GetPullRequestState())}
	if ci := repo.GetCi(); ci == pb.CiState_CI_STATE_NONE {
		parts = append(parts, "no CI")
	} else if ci != 0 {
		parts = append(parts, "CI "+words(ci.String(), "CI_STATE_"))
	}
	if review := repo.GetReview(); review > pb.ReviewState_REVIEW_STATE_NONE {
		parts = append(parts, words(review.String(), "REVIEW_STATE_"))
	}
	if repo.GetConflict() {
		parts = append(parts, "conflict")
	}
	return strings.Join(parts, ", ")
}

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
		pb.StopReason_STOP_REASON_COST_LIMIT:  "the task reached its cost limit",
		pb.StopReason_STOP_REASON_TIME_LIMIT:  "the task reached its time limit",
		pb.StopReason_STOP_REASON_LOOPING:     "it kept repeating the same calls",
		pb.StopReason_STOP_REASON_TRUNCATED:   "the model's output limit cut its replies short",
		pb.StopReason_STOP_REASON_STOPPED:     "it was stopped",
		pb.StopReason_STOP_REASON_GAVE_UP:     "it gave up",
	}[run.GetStopReason()]
}

// WhyTask says why a task did not deliver, or what it waits for.
func WhyTask(task *pb.Report) string {
	reason := cmp.Or(task.GetError(), task.GetWaiting())
	if runs := task.GetRuns(); reason == "" && len(runs) > 0 && task.GetOutcome() > pb.Outcome_OUTCOME_DELIVERED {
		return Why(runs[0])
	}
	return reason
}

// Ending sums up a finished run, such as "EMPTY after 2 steps: it answered without doing the work".
func Ending(run *pb.Run) string {
	return joined(Outcome(run.GetOutcome())+" after "+text.Count(run.GetSteps(), "step"), Why(run))
}

// DescribeProposal sums up a proposal, such as "prop_… a.txt (+1 -1) applied".
func DescribeProposal(proposal *pb.Proposal) string {
	return joined(fmt.Sprintf("%s %s (%s) %s", proposal.GetId(), proposal.GetPath(), DescribeSize(proposal), State(proposal.GetState()))+Decider(proposal), proposal.GetReason())
}

// Decider returns " by NAME", or nothing if nobody is named or the reason says who.
func Decider(proposal *pb.Proposal) string {
	by := "by " + proposal.GetDecidedBy()
	if proposal.GetDecidedBy() == "" || strings.HasPrefix(proposal.GetReason(), by) {
		return ""
	}
	return " " + by
}

// AlreadyDecided says why a proposal can no longer be decided on as somebody meant to.
func AlreadyDecided(proposal *pb.Proposal) string {
	return joined(fmt.Sprintf("nothing was done, since %s (%s) is %s by now", proposal.GetPath(), proposal.GetId(), State(proposal.GetState())), proposal.GetReason())
}

// DescribeSize says what a proposal does to its file, such as "+1 -1" or "moved from a.txt, +2 -0".
func DescribeSize(proposal *pb.Proposal) string {
	parts := Details(proposal)
	if taskstate.Deletes(proposal) {
		parts = slices.Insert(parts, 0, "deleted")
	}
	if proposal.GetAddsSecret() {
		parts = append(parts, "ADDS A SECRET")
	}
	if proposal.GetAddsMask() {
		parts = append(parts, "HAS A MASK IN PLACE OF A SECRET")
	}
	if added, removed := proposal.GetAddedLines(), proposal.GetRemovedLines(); len(parts) == 0 || added+removed > 0 {
		parts = append(parts, fmt.Sprintf("+%d -%d", added, removed))
	}
	return strings.Join(parts, ", ")
}

// Details names what a proposal changes that its count of lines does not show.
func Details(proposal *pb.Proposal) (kinds []string) {
	before, after := proposal.GetBaseMode(), proposal.GetNewMode()
	switch {
	case proposal.GetAction() != nil:
		return []string{"action " + text.Brief(proposal.GetAction().GetArguments(), 60)}
	case proposal.GetGit() != nil:
		kinds = []string{describeGit(proposal.GetGit())}
	case proposal.GetMovedTo() != "":
		return []string{"moved to " + proposal.GetMovedTo()}
	case proposal.GetMovedFrom() != "":
		kinds = append(kinds, "moved from "+proposal.GetMovedFrom())
	}
	switch {
	case before == patch.LinkMode || after == patch.LinkMode:
		kinds = append(kinds, "link")
	case after != 0 && after != before:
		kinds = append(kinds, fmt.Sprintf("mode %03o", after&0o777))
	}
	if proposal.GetBinary() {
		kinds = append(kinds, "binary")
	}
	return kinds
}

func describeGit(change *pb.GitChange) string {
	summary := text.Count(len(change.GetCommits()), "commit") + " on " + cmp.Or(change.GetBranch(), "a detached HEAD")
	if len(change.GetCommits()) == 0 {
		return strings.Join(patch.GitSummary(change), ", ")
	}
	if change.GetRewritesHistory() {
		summary += ", REWRITES HISTORY"
	}
	return summary
}

// Execution names a check or a shell command, such as "check test" or "command go vet".
func Execution(check *pb.Check) string {
	if command, ok := taskstate.AsCommand(check); ok && command.GetBackground() {
		return "background command " + text.Brief(command.Line(), 80)
	} else if ok {
		return "command " + text.Brief(command.Line(), 80)
	}
	return "check " + check.GetName()
}

func joined(what, why string) string {
	if why == "" {
		return what
	}
	return what + ": " + why
}

// Label shortens a prompt to a few words for people.
func Label(prompt string) string { return text.Brief(prompt, 80) }

// Resumption returns the arguments with which errand carries an interrupted task on.
func Resumption(task *pb.Report) string {
	if name := task.GetCampaign(); name != "" {
		return "campaign run " + text.Visible(name)
	}
	return "resume " + text.Visible(task.GetId())
}

// Attached marks attachments as material, to go before a request.
func Attached(attachments []*pb.Attachment) string {
	var material strings.Builder
	for _, attachment := range attachments {
		content := cmp.Or(strings.TrimSuffix(attachment.GetText(), "\n"), "[An image, which comes with this message. No other agent gets it.]")
		fmt.Fprintf(&material, "<attachment name=%q>\n%s\n</attachment>\n\n", attachment.GetName(), content)
	}
	return material.String()
}

// Ports lists port numbers, such as "3000, 9229".
func Ports(ports []int32) string {
	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, fmt.Sprint(port))
	}
	return strings.Join(numbers, ", ")
}
