// Package features names what a job can need beyond the first release. A process that lacks one leaves the job for another.
package features

import (
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Metered is for a task whose runs share a budget that was set to be kept. It costs two more events a step.
const Metered = "metered"

// Campaigns is what a round of a campaign needs of its coordinator.
const Campaigns = "campaigns"

// FundedByCampaign reports whether a task's calls are paid for by its campaign, which may be given a budget at any time.
func FundedByCampaign(task *pb.Task) bool {
	return task.GetCampaign() != ""
}

type feature struct {
	name string
	// ofWorkers is false where a coordinator turns the feature into prompts and grants that any worker takes.
	ofWorkers bool
	neededBy  func(*pb.Task) bool
}

var known = []feature{
	{"read_only", false, (*pb.Task).GetReadOnly},
	{"untrusted", false, (*pb.Task).GetUntrusted},
	{"attachments", false, func(task *pb.Task) bool { return len(task.GetAttachments()) > 0 }},
	{"images", true, func(task *pb.Task) bool {
		return slices.ContainsFunc(task.GetAttachments(), func(a *pb.Attachment) bool { return a.GetImage() != nil })
	}},
	{"max_cost", true, func(task *pb.Task) bool { return task.GetLimits().GetCostUsd() > 0 }},
	// A worker that cannot be metered still keeps to the budget as well as it can see it.
	{Metered, false, func(task *pb.Task) bool {
		tokens, agent := task.GetLimits().GetTokens(), task.GetAgent()
		return FundedByCampaign(task) || (agent == "" || agent == definitions.Lead) && (task.GetLimits().GetCostUsd() > 0 || (tokens > 0 && tokens < loop.DefaultMaxTokens))
	}},
	{"checkout", true, func(task *pb.Task) bool { return task.GetCheckout() != nil }},
	{Campaigns, false, FundedByCampaign},
	{"compact", true, (*pb.Task).GetCompact},
	{"output_schema", true, func(task *pb.Task) bool { return task.GetOutputSchema() != "" }},
	{"reasoning_effort", true, func(task *pb.Task) bool { return task.GetReasoningEffort() != "" }},
}

// All is what this build can do.
var All = names(func(feature) bool { return true })

// Of returns what a task needs of its coordinator.
func Of(task *pb.Task) []string { return names(func(f feature) bool { return f.neededBy(task) }) }

// ForWorkers returns those of a task's features that its workers need too.
func ForWorkers(needed []string) []string {
	spared := names(func(f feature) bool { return !f.ofWorkers })
	return slices.DeleteFunc(slices.Clone(needed), func(name string) bool { return slices.Contains(spared, name) })
}

func names(wanted func(feature) bool) (found []string) {
	for _, f := range known {
		if wanted(f) {
			found = append(found, f.name)
		}
	}
	return found
}
