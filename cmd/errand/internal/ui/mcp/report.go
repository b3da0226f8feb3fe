package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// entryBytes bounds a run's or a proposal's line in a list.
const entryBytes = 1500

type pageArgs struct {
	ID     string `json:"id"`
	Offset uint   `json:"offset,omitempty" jsonschema:"first line to return; defaults to 1"`
}

func (s *session) getReport(ctx context.Context, _ *mcp.CallToolRequest, args pageArgs) (string, error) {
	current, err := s.task(ctx, args.ID)
	if err != nil {
		return "", err
	}
	return reportPage(current, args.ID, args.Offset), nil
}

// reportPage gives the facts first and the agent's words last, where they cannot pose as facts.
// The answer is the task's, unless id names one of its runs.
func reportPage(current *pb.Report, id string, offset uint) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n%s\n", current.GetId(), verdict(current), usage(current))
	if tested, _ := report.Tested(current); tested != "" {
		fmt.Fprintf(&out, "Changes: %s.\n", tested)
	}
	speaker, answer := current.GetId(), current.GetAnswer()
	if len(current.GetRuns()) > 0 {
		out.WriteString("\nRuns:\n")
	}
	for _, run := range current.GetRuns() {
		fmt.Fprintf(&out, "- %s %s %q: %s\n", run.GetId(), run.GetAgent(), run.GetDescription(), text.Brief(describeRun(run), entryBytes))
		if strings.HasPrefix(run.GetId(), id) {
			speaker, answer = run.GetId(), run.GetAnswer()
		}
	}
	if proposals := current.GetProposals(); len(proposals) > 0 {
		out.WriteString("\nProposals (only applied ones are in the workspace):\n" + describeProposals(proposals))
	}
	if answer != "" {
		fmt.Fprintf(&out, "\nThe rest is the answer of %s, in the agent's own words:\n%s", speaker, answer)
	}
	return newPage(splitLines(out.String()), offset).text("get_report", speaker)
}

func verdict(current *pb.Report) string {
	switch current.GetStatus() {
	case pb.Status_STATUS_INTERRUPTED:
		return "INTERRUPTED, with no outcome. The user can carry it on with: errand " + report.Resumption(current)
	case pb.Status_STATUS_FINISHED:
	default:
		if len(current.GetQuestions()) > 0 {
			return "WAITING for the user to answer a question. Call relay_question, which shows it to them."
		}
		return "NOT FINISHED (" + progressSummary(current) + "). Call wait_task for its outcome."
	}
	verdict, why := report.Outcome(current.GetOutcome()), report.WhyTask(current)
	if why != "" {
		verdict += " (" + text.Brief(why, entryBytes) + ")"
	}
	if current.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED {
		return verdict + ". The log does not show the work done, whatever the answer says."
	}
	undelivered := slices.DeleteFunc(slices.Clone(current.GetRuns()), func(run *pb.Run) bool { return run.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED })
	if len(undelivered) > 0 {
		return verdict + ", but " + text.Count(len(undelivered), "sub-agent") + " did not deliver."
	}
	return verdict + "."
}

// progressSummary sums up a task under way, such as "running, 2 of 4 runs finished, 17 steps".
func progressSummary(current *pb.Report) string {
	var finished, steps int32
	for _, run := range current.GetRuns() {
		steps += run.GetSteps()
		if run.GetStatus() == pb.Status_STATUS_FINISHED {
			finished++
		}
	}
	summary := fmt.Sprintf("%s, %d of %s finished, %s",
		report.Status(current.GetStatus()), finished, text.Count(len(current.GetRuns()), "run"), text.Count(steps, "step"))
	return withWaiting(summary, current.GetWaiting())
}

func describeRun(run *pb.Run) string {
	if run.GetStatus() == pb.Status_STATUS_FINISHED {
		return report.Ending(run)
	}
	return withWaiting(report.Status(run.GetStatus())+", "+text.Count(run.GetSteps(), "step"), run.GetWaiting())
}

func withWaiting(summary, waiting string) string {
	if waiting == "" {
		return summary
	}
	return summary + ", " + text.Brief(waiting, entryBytes)
}

func usage(current *pb.Report) string {
	cost := "unknown"
	if current.CostUsd != nil {
		cost = text.Dollars(current.GetCostUsd())
	}
	return fmt.Sprintf("Tokens: %d in, %d out. Cost: %s.", current.GetInputTokens(), current.GetOutputTokens(), cost)
}

// describeProposals lists proposals, and then what the caller can do about those still undecided.
func describeProposals(proposals []*pb.Proposal) string {
	var out strings.Builder
	var unreviewed, accepted bool
	for _, group := range report.Groups(proposals) {
		if first := group[0]; len(group) > 1 {
			fmt.Fprintf(&out, "- %s: %s %s\n", first.GetRun(), text.Brief(report.Bulk(group), entryBytes), report.State(first.GetState()))
		} else {
			out.WriteString("- " + describeProposal(first) + "\n")
		}
	}
	for _, proposal := range proposals {
		if reviewed := proposal.GetAccepted() || proposal.GetAction() != nil; taskstate.AwaitsApproval(proposal) {
			unreviewed, accepted = unreviewed || !reviewed, accepted || reviewed
		}
	}
	switch {
	case unreviewed:
		out.WriteString("Next: read_diff, then accept_proposals or reject_proposals.\n")
	case accepted:
		out.WriteString("Next: request_approval, since only the user can have these written.\n")
	}
	return out.String()
}

// describeProposal is one line, whatever a path or a reason holds.
func describeProposal(proposal *pb.Proposal) string {
	return text.Brief(report.DescribeProposal(proposal), entryBytes)
}
