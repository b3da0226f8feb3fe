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

// startMore fills the free slots, in the order of the list.
func (r *round) startMore(ctx context.Context) error {
	for slots := int(cmp.Or(r.fold.Request.GetConcurrency(), campaign.DefaultConcurrency)); r.halted == "" && len(r.attempts) < slots && r.next < len(r.fold.Repos); r.next++ {
		if r.fold.Repos[r.next].GetState() != campaign.Pending || r.fold.Repos[r.next].GetUnlisted() {
			continue
		}
		repo := campaign.Reset(r.fold.Repos[r.next])
		repo.State, repo.Task, repo.Round = campaign.Running, ids.NewTask(), r.fold.Round
		if err := r.record(ctx, repo); err != nil {
			return err
		}
		if err := r.submit(ctx, repo); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) submit(ctx context.Context, repo *pb.Repo) error {
	task := proto.CloneOf(r.fold.Request.GetTask())
	task.Checkout = cmp.Or(task.GetCheckout(), new(pb.Checkout))
	task.Campaign, task.Checkout.Repository, task.Checkout.Branch = r.fold.Request.GetName(), repo.GetUrl(), campaign.Branch(r.fold.Request)
	task.Attended, task.Continues, task.CallerReviews, task.Bulk = false, "", false, true
	if r.budget() > 0 { // a later round may raise it, so the task's own only asks for a price
		task.Limits.CostUsd = math.MaxFloat32
	}
	_, err := r.client.SubmitAs(ctx, repo.GetTask(), task)
	if err == nil {
		return r.follow(ctx, repo, r.budget() > 0)
	} else if !errors.Is(err, client.ErrStoreFull) && !errors.Is(err, client.ErrInvalid) {
		return err
	}
	r.halted = err.Error()
	return r.record(ctx, campaign.Reset(repo))
}

// recover takes up an attempt that an earlier holder began.
func (r *round) recover(ctx context.Context, repo *pb.Repo) error {
	task, err := r.client.Report(ctx, repo.GetTask())
	if errors.Is(err, client.ErrNotFound) {
		return r.submit(ctx, repo)
	} else if err == nil && task.GetStatus() == pb.Status_STATUS_INTERRUPTED {
		_, err = r.client.Resume(ctx, repo.GetTask(), false)
	}
	if err != nil {
		return err
	}
	return r.follow(ctx, repo, true) // an earlier round may have had a budget
}

// follow folds a task's whole log if its calls may wait for reservations, and otherwise only its end.
func (r *round) follow(ctx context.Context, repo *pb.Repo, metered bool) error {
	a := &attempt{repo: repo, fold: taskstate.NewFold(repo.GetTask())}
	subject := bus.Closing(repo.GetTask())
	if metered {
		subject = bus.TaskLog(repo.GetTask())
	}
	ctx, a.forget = context.WithCancel(ctx)
	r.attempts[repo.GetTask()] = a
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
		if err := r.record(ctx, r.verdict(a, task)); err != nil {
			return err
		}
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
	switch delivered := task.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED; {
	case repo.GetRound() < r.fold.Redone, a.inherited && !delivered && (unfunded || task.GetOutcome() == pb.Outcome_OUTCOME_CANCELLED):
		r.next = 0
		return campaign.Reset(repo)
	case delivered && task.GetCommit() == "":
		repo.State = campaign.Unchanged
	case delivered:
		repo.State, repo.Commit = campaign.Changed, task.GetCommit()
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
