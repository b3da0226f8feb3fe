// Package report turns the state of a task into what people read: reports, narration and statistics.
package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Of returns the task in its current state.
func Of(f *taskstate.Fold) *pb.Report {
	report := proto.CloneOf(f.Closed)
	if report == nil {
		report = ofOpen(f)
	}
	// Proposals go on changing after the task has ended.
	report.Proposals, report.Checks, report.Questions = f.Proposals(), f.Executions(), f.Questions()
	report.Commit, report.Rewound = cmp.Or(f.Commit, report.GetCommit()), f.Rewound
	if last := f.RanAfterLastEdit(); last != nil {
		report.RanAfterLastEdit = executionOf(last)
	}
	return report
}

// Closing returns the report to store as the task's end. The outcome counts only if no run has one.
func Closing(f *taskstate.Fold, outcome pb.Outcome, failure string) *pb.Report {
	report := Of(f)
	report.Status, report.EndedAt, report.Waiting, report.AwaitsPerson = pb.Status_STATUS_FINISHED, timestamppb.Now(), "", false
	report.Outcome, report.Error, report.Questions = outcome, failure, nil
	if main := f.Main(); main != nil && failure == "" {
		verdict := f.Verdict()
		report.Outcome, report.Shortfall, report.Error = verdict.Outcome, verdict.Shortfall, cmp.Or(main.Finished.GetError(), explain(f, verdict))
	}
	return report
}

// Name fills in what a report takes from the request, which a task has before it has a log.
func Name(report *pb.Report, request *pb.Task) {
	report.Workspace, report.Prompt = request.GetWorkspace(), cmp.Or(request.GetPrompt(), request.GetCheckout().GetScript())
	report.Repository = request.GetCheckout().GetRepository()
	report.Command, report.Plan = request.GetCommand(), request.GetPlan()
	report.Branch, report.Campaign, report.Conversation = request.GetCheckout().GetBranch(), request.GetCampaign(), request.GetConversation()
	report.Continues, report.Opening, report.Model, report.ReadOnly = request.GetContinues(), request.GetOpening(), request.GetModel(), request.GetReadOnly()
}

func ofOpen(f *taskstate.Fold) *pb.Report {
	task, spent := f.Opened.GetTask(), f.Spent()
	report := &pb.Report{
		Id: f.ID, Status: pb.Status_STATUS_RUNNING, SubmittedBy: f.Submitted.GetBy(),
		InputTokens: spent.Input, OutputTokens: spent.Output, CachedTokens: spent.Cached,
		CostUsd: spent.Cost(), TokensEstimated: spent.Estimated, Typed: task.GetOutputSchema() != "",
		Skipped: f.Opened.GetCatalog().GetSkip(), HasForge: f.Opened.GetCatalog().GetCheckout().GetHasForge(),
		Waiting: f.Own.Waiting, StartedAt: timestamp(f.Own.StartedAt),
		AwaitsPerson: f.AwaitsPerson && slices.ContainsFunc(f.Proposals(), taskstate.AwaitsApproval),
	}
	Name(report, task)
	if f.Own.Claims.Count == 0 {
		report.Status = pb.Status_STATUS_QUEUED
	}
	if main := f.Main(); main != nil {
		report.Answer = main.Answer
	}
	if f.Own.Started != nil {
		report.Runs = append(report.Runs, Describe(f, f.Own))
	}
	for _, run := range f.SubAgents() {
		report.Runs = append(report.Runs, Describe(f, run))
		if run.Finished != nil && run.Outcome() != pb.Outcome_OUTCOME_DELIVERED && len(run.Draft) == 0 {
			report.WastedTokens += run.Spent.Tokens()
		}
	}
	return report
}

// Describe returns one run in its current state.
func Describe(f *taskstate.Fold, run *taskstate.RunState) *pb.Run {
	described := &pb.Run{
		Id: run.ID, Task: f.ID, Agent: run.Started.GetAgent(), Description: run.Started.GetDescription(),
		Outcome: f.Outcome(run), StopReason: run.Finished.GetReason(), Answer: run.Answer, Error: run.Finished.GetError(),
		Steps: run.Steps, ToolCalls: run.ToolCalls, Compactions: run.Compactions, Retries: run.Retries,
		InputTokens: run.Spent.Input, OutputTokens: run.Spent.Output, CachedTokens: run.Spent.Cached, CostUsd: run.Spent.Cost(),
		Model:  cmp.Or(run.Model, run.Started.GetModel().GetName()),
		Holder: run.Claims.Latest.GetHolder(), Version: run.Claims.Latest.GetVersion(), Takeovers: run.Claims.Takeovers,
		QueuedAt: timestamp(run.QueuedAt), StartedAt: timestamp(run.StartedAt), EndedAt: timestamp(run.EndedAt),
		ReadPaths: slices.Sorted(maps.Keys(run.Read)), Unheard: run.Unheard(), Heard: run.Steered(), AnsweredBefore: run.AnsweredBefore,
		ContextTokens: run.ContextTokens, ContextWindow: run.ContextWindow,
	}
	switch {
	case run.Finished != nil:
		described.Status = pb.Status_STATUS_FINISHED
	case run.Claims.Held:
		described.Status, described.Waiting = pb.Status_STATUS_RUNNING, run.Waiting
	default:
		described.Status, described.Waiting = pb.Status_STATUS_QUEUED, run.Waiting
	}
	if slices.ContainsFunc(f.Questions(), func(question *pb.Question) bool { return question.GetRun() == run.ID }) {
		described.Waiting = "waiting for an answer"
	}
	if run == f.Own && run.Finished != nil {
		described.Error = cmp.Or(described.GetError(), explain(f, f.Verdict()))
	}
	if run == f.Own && run.Idle && len(f.Running()) > 0 {
		described.Waiting = "waiting for " + text.Count(len(f.Running()), "sub-agent")
	}
	for _, path := range described.GetReadPaths() {
		if run.HeardAt > 0 && f.Own.Read[path] > run.HeardAt {
			described.RedonePaths = append(described.RedonePaths, path)
		}
	}
	return described
}

func timestamp(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}
