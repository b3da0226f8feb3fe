package campaigns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// attempt is the task of one running repository.
type attempt struct {
	repo *pb.Repo
	fold *taskstate.Fold
	// forget ends the following of its log.
	forget   context.CancelFunc
	stopping bool
	// inherited holds if the task had ended before this round began, so that what cut it short is over.
	inherited bool
}

func (r *round) slots() int {
	return int(cmp.Or(r.fold.Request.GetConcurrency(), campaign.DefaultConcurrency))
}

// startMore fills the free slots, in the order of the list.
func (r *round) startMore(ctx context.Context) error {
	request := r.fold.Request
	if request.GetFollow() != nil && !request.GetRelisted() && !request.GetScheduled() { // what a trial left out is not begun by following it
		return nil
	}
	withinLimit := func() bool { return request.GetLimit() == 0 || r.fold.Started < request.GetLimit() }
	for ; r.halted == "" && len(r.attempts) < r.slots() && r.next < len(r.fold.Repos) && withinLimit(); r.next++ {
		repo := r.fold.Repos[r.next]
		if repo.GetState() != campaign.Pending || repo.GetUnlisted() || !campaign.Chosen(request, repo) {
			continue
		}
		repo = campaign.Reset(repo)
		repo.State, repo.Round, repo.Branch, repo.Error = campaign.Skipped, r.fold.Round, campaign.BranchOf(request, repo), r.whySkip(repo)
		if repo.GetError() == "" {
			repo.State, repo.Task = campaign.Running, ids.NewTask()
		}
		if err := r.begin(ctx, repo); err != nil {
			return err
		}
	}
	return nil
}

// whySkip has the reasons that need no toolhost.
func (r *round) whySkip(repo *pb.Repo) string {
	publication := r.fold.Publication(repo)
	switch {
	case campaign.OverrideFor(r.fold.Request, repo).GetSkip():
		return "the campaign's file skips it"
	case campaign.Declined(publication) && publication.GetBranch() == campaign.BranchOf(r.fold.Request, repo):
		return campaign.WasDeclined
	}
	return r.fold.Issue(repo).GetSkipped()
}

// begin records an item, and submits its task if it is to run one.
func (r *round) begin(ctx context.Context, repo *pb.Repo) error {
	if err := r.record(ctx, repo); err != nil || repo.GetState() != campaign.Running {
		return err
	}
	return r.submit(ctx, repo)
}

// taskFor returns what is asked of one item.
func (r *round) taskFor(repo *pb.Repo) *pb.Task {
	task, own := proto.CloneOf(r.fold.Request.GetTask()), campaign.OverrideFor(r.fold.Request, repo)
	task.Checkout = cmp.Or(task.GetCheckout(), new(pb.Checkout))
	checkout := task.GetCheckout()
	task.Campaign, task.Prompt = r.fold.Request.GetName(), cmp.Or(own.GetPrompt(), task.GetPrompt())
	task.Attended, task.Continues, task.CallerReviews, task.Bulk = false, "", false, true
	checkout.Repository, checkout.Issue, checkout.Branch = repo.GetUrl(), repo.GetIssue(), cmp.Or(repo.GetBranch(), campaign.BranchOf(r.fold.Request, repo))
	checkout.Script, checkout.Check, checkout.Base = cmp.Or(own.GetScript(), checkout.GetScript()), cmp.Or(own.GetCheck(), checkout.GetCheck()), cmp.Or(own.GetBase(), checkout.GetBase())
	checkout.Amends, checkout.Merge = false, ""
	if issue := r.fold.Issue(repo); issue != nil {
		checkout.Title = issue.GetTitle()
		task.Prompt = strings.TrimSpace(fmt.Sprintf("Resolve this issue.\n<issue>\n%s\n\n%s\n</issue>\n\n%s", issue.GetTitle(), issue.GetBody(), task.GetPrompt()))
	}
	if isRepair(repo) {
		asRepair(task, repo)
	}
	if r.budget() > 0 { // a later round may raise it, so the task's own only asks for a price
		task.Limits.CostUsd = math.MaxFloat32
	}
	return task
}

func (r *round) submit(ctx context.Context, repo *pb.Repo) error {
	task := r.taskFor(repo)
	_, err := r.client.SubmitAs(ctx, taskOf(repo), task)
	if errors.Is(err, client.ErrNotFound) { // its conversation has been pruned
		task.Continues = ""
		_, err = r.client.SubmitAs(ctx, taskOf(repo), task)
	}
	if err == nil {
		return r.follow(ctx, repo, r.budget() > 0)
	} else if !errors.Is(err, client.ErrStoreFull) && !errors.Is(err, client.ErrInvalid) {
		return err
	}
	r.halted = err.Error()
	if isRepair(repo) {
		return r.record(ctx, dropped(repo))
	}
	return r.record(ctx, campaign.Reset(repo))
}

// recover takes up an attempt that an earlier holder began.
func (r *round) recover(ctx context.Context, repo *pb.Repo) error {
	task, err := r.client.Report(ctx, taskOf(repo))
	if errors.Is(err, client.ErrNotFound) {
		return r.submit(ctx, repo)
	} else if err == nil && task.GetStatus() == pb.Status_STATUS_INTERRUPTED {
		_, err = r.client.Resume(ctx, taskOf(repo), false)
	}
	if err != nil {
		return err
	}
	return r.follow(ctx, repo, true) // an earlier round may have had a budget
}

// follow folds a task's whole log if its calls may wait for reservations, and otherwise only its end.
func (r *round) follow(ctx context.Context, repo *pb.Repo, metered bool) error {
	task := taskOf(repo)
	a := &attempt{repo: repo, fold: taskstate.NewFold(task)}
	subject := bus.Closing(task)
	if metered {
		subject = bus.TaskLog(task)
	}
	ctx, a.forget = context.WithCancel(ctx)
	r.attempts[task] = a
	return r.journal.Follow(ctx, subject, func(event *pb.Event) {
		r.update(func() {
			a.fold.Apply(event)
			a.inherited = a.inherited || event.GetTaskClosed() != nil && event.GetSequence() < r.fold.OpenedAt
		})
	})
}

// collect records how the attempts that have ended came out, in the order in which they did.
func (r *round) collect(ctx context.Context) error {
	var ended []*pb.Report
	r.locked(func() {
		for _, a := range r.attempts {
			if a.fold.Closed != nil {
				ended = append(ended, a.fold.Closed)
			}
		}
	})
	slices.SortFunc(ended, func(a, b *pb.Report) int { return a.GetEndedAt().AsTime().Compare(b.GetEndedAt().AsTime()) })
	r.checkLimits()
	for _, task := range ended {
		a := r.attempts[task.GetId()]
		a.forget()
		delete(r.attempts, task.GetId())
		repo := r.verdict(a, task)
		if isRepair(a.repo) && !r.isVoid(a.repo) {
			repo = repaired(a.repo, repo, task)
		}
		if err := r.record(ctx, repo); err != nil {
			return err
		}
		r.publish(repo)
	}
	r.checkLimits()
	return nil
}

// verdict says what a task that has ended means for its repository. One that the campaign cut short has not been reached.
func (r *round) verdict(a *attempt, task *pb.Report) *pb.Repo {
	repo := proto.CloneOf(a.repo)
	unfunded := false
	for _, run := range task.GetRuns() {
		repo.ByAgent, repo.CostUsd = true, repo.GetCostUsd()+run.GetCostUsd()
		repo.Unpriced = repo.GetUnpriced() || run.CostUsd == nil && run.GetInputTokens()+run.GetOutputTokens() > 0
		unfunded = unfunded || run.GetStopReason() == pb.StopReason_STOP_REASON_COST_LIMIT
	}
	delivered := task.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED
	cutShort := a.inherited && !delivered && (unfunded || task.GetOutcome() == pb.Outcome_OUTCOME_CANCELLED)
	switch {
	case cutShort && isRepair(repo) && !r.isVoid(repo):
		repo.State = campaign.Pending
	case r.isVoid(repo), cutShort:
		r.next = 0
		return campaign.Reset(repo)
	case task.GetSkipped() != "":
		repo.State, repo.Error = campaign.Skipped, task.GetSkipped()
	case delivered && task.GetCommit() == "":
		repo.State = campaign.Unchanged
		if task.GetReadOnly() {
			repo.Answer = task.GetAnswer()
		}
	case delivered:
		repo.State, repo.Commit, repo.HasForge = campaign.Changed, task.GetCommit(), task.GetHasForge()
		repo.Files, repo.AddedLines, repo.RemovedLines = 0, 0, 0
		for _, proposal := range task.GetProposals() {
			if proposal.GetCommit() != "" {
				repo.Files, repo.AddedLines, repo.RemovedLines = repo.GetFiles()+1, repo.GetAddedLines()+proposal.GetAddedLines(), repo.GetRemovedLines()+proposal.GetRemovedLines()
			}
		}
	case unfunded:
		repo.State, repo.OverBudget, repo.Error = campaign.Pending, true, "the budget ran out before it was done"
		r.halted = cmp.Or(r.halted, budgetSpent)
	case r.halted == wasStopped:
		repo.State, repo.Error = campaign.Pending, wasStopped
	case task.GetOutcome() == pb.Outcome_OUTCOME_PARTIAL && len(task.GetRuns()) == 0:
		repo.State, repo.Error = campaign.Failed, "it reached its time limit (--timeout)"
	default:
		repo.State, repo.Error = campaign.Failed, cmp.Or(strings.TrimPrefix(report.WhyTask(task), taskstate.ErrCannotStart.Error()+": "), wasStopped)
		if len(task.GetRuns()) > 0 && task.GetRuns()[0].GetStopReason() == pb.StopReason_STOP_REASON_GAVE_UP {
			repo.Error = fmt.Sprintf("the agent gave up: %s", text.Brief(task.GetAnswer(), 400))
		}
	}
	return repo
}
