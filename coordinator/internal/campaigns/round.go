// Package campaigns runs the rounds of campaigns: it submits a task for each repository, and records how each came out.
package campaigns

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/coordinator/internal/budget"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// round is one claimed round of a campaign. Each attempt is in its journal before its task
// is submitted, so whoever carries the round on finds every task, and starts none twice.
type round struct {
	runner.Host
	job     bus.Delivery
	client  *client.Client
	journal *runner.HeldJournal
	fold    *campaign.Fold
	// next is how far the list has been searched for a repository to start.
	next int
	// halted says why no more are started.
	halted string
	// failure says why the list could not be had, or the pull requests not be followed.
	failure      string
	reservations budget.Holder
	// due has the positions of the items whose pull requests have been seen, and whose next step is still to be taken.
	due []int
	// polled is when the pull requests were last looked at.
	polled time.Time
	// by is who submitted the round.
	by string
	// unstopped ends when the round is told to stop, for what may wait long on a forge.
	unstopped context.Context
	changed   chan struct{}

	attempts map[string]*attempt

	// mu guards stopped, and the attempts' folds.
	mu      sync.Mutex
	stopped bool
}

// NewRound returns the job of one round of a campaign.
func NewRound(host runner.Host, job bus.Delivery) runner.Job {
	r := &round{Host: host, job: job, changed: make(chan struct{}, 1), attempts: map[string]*attempt{}}
	r.reservations = budget.Holder{Bus: host.Bus, Lock: &r.mu, Pool: r.pool, Apply: func(answer *pb.Event) {
		r.locked(func() { r.attempts[answer.GetTask()].fold.Apply(answer) })
	}}
	return r
}

func (r *round) Replay(ctx context.Context) (*runner.Position, error) {
	submitted, err := r.Bus.Submitted(ctx, r.job.Job)
	if err != nil {
		return nil, err
	}
	r.job.Job, r.by = cmp.Or(submitted.GetJob(), r.job.Job), submitted.GetBy()
	r.fold, err = campaign.Read(ctx, r.Bus, r.job.GetCampaign().GetName())
	// Whoever follows a campaign has not written its prompt, so its tasks stay in the name of the one who did.
	if err == nil && r.job.GetCampaign().GetFollow() != nil {
		submitted, err = r.Bus.Submitted(ctx, &pb.Job{Task: r.job.GetTask(), Campaign: r.job.GetCampaign(), Epoch: r.fold.WorkRound})
	}
	r.client = client.OnBehalfOf(r.Bus, submitted)
	if r.fold.Ended != nil && r.fold.Round >= r.job.GetEpoch() {
		return nil, err
	}
	return &runner.Position{Journal: bus.CampaignJournal(r.job.GetTask()), Last: r.fold.Last, Claims: r.fold.Claims}, err
}

func (r *round) Observe(event *pb.Event) { r.fold.Apply(event) }

func (r *round) Run(ctx context.Context, journal *runner.HeldJournal) error {
	ctx, handOver := contexts.Until(ctx, r.Drain) // a round makes no model call, so it can hand over at once
	defer handOver()
	var stop context.CancelFunc
	r.journal = journal
	r.unstopped, stop = context.WithCancel(ctx)
	defer stop()
	err := journal.Follow(ctx, bus.RoundInbox(r.job.GetTask(), r.job.GetEpoch()), func(event *pb.Event) {
		if event.GetStop() != nil {
			r.update(func() { r.stopped = true })
			stop()
		}
	})
	if err == nil && r.fold.Round < r.job.GetEpoch() {
		err = r.open(ctx, r.request())
	}
	if err == nil {
		err = r.takeOver(ctx)
	}
	for more := true; more && err == nil; {
		for _, step := range []func(context.Context) error{r.collect, r.enforce, r.reservations.Answer, r.schedule, r.poll, r.reconcile, r.startMore} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		more, err = r.wait(ctx)
	}
	if err != nil {
		return err
	}
	return r.end(ctx)
}

// takeOver takes up what an earlier holder left running.
func (r *round) takeOver(ctx context.Context) error {
	for _, repo := range slices.Clone(r.fold.Repos) {
		if repo.GetState() == campaign.Running {
			if err := r.recover(ctx, repo); err != nil {
				return err
			}
		} else if !repo.GetUnlisted() && repo.GetOverBudget() && campaign.Chosen(r.fold.Request, repo) { // a new round resets those
			r.halted = budgetSpent
		}
	}
	return nil
}

// wait returns once there is something to do, or reports that there never will be.
func (r *round) wait(ctx context.Context) (more bool, err error) {
	next := r.nextWake()
	var due <-chan time.Time
	switch {
	case len(r.attempts) == 0 && len(r.due) > 0 && r.halted == "":
		return true, nil
	case len(r.attempts) == 0 && next.IsZero():
		return false, nil
	case !next.IsZero():
		due = time.After(time.Until(next))
	}
	if len(r.attempts) == 0 && !r.fold.IsIdle() {
		if err := r.journal.Append(ctx, &pb.Event{Kind: &pb.Event_Idle{Idle: &pb.Idle{Until: timestamppb.New(next)}}}); err != nil {
			return false, err
		}
	}
	select {
	case <-r.changed:
	case <-due:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	return true, nil
}

func (r *round) end(ctx context.Context) error {
	ended := &pb.RoundEnded{Stopped: r.halted == wasStopped, Failed: r.failure != "", Reason: r.failure}
	if campaign.Count(r.fold.Repos)[campaign.Pending] > 0 || r.fold.Request.GetFollow() != nil {
		ended.Reason = cmp.Or(r.failure, r.halted)
	}
	if campaign.Count(r.fold.Repos)[campaign.Pending] > 0 && ended.GetReason() == "" && r.fold.Request.GetFollow() == nil {
		ended.Reason = campaign.WasTrial
	}
	ctx, cancel := contexts.Linger(ctx, runner.ClosingGrace)
	defer cancel()
	if err := r.journal.Append(ctx, &pb.Event{Kind: &pb.Event_RoundEnded{RoundEnded: ended}}); err != nil {
		return err
	}
	return r.Bus.Sync()
}

func (r *round) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// update changes what helpers share with the round, and wakes it.
func (r *round) update(change func()) {
	r.locked(change)
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *round) record(ctx context.Context, repo *pb.Repo) error {
	return r.journal.Append(ctx, &pb.Event{Kind: &pb.Event_Repo{Repo: repo}})
}

func (r *round) budget() float64 { return r.fold.Request.GetTask().GetLimits().GetCostUsd() }

// pool returns what is left of the campaign's budget, and the tasks that spend it.
func (r *round) pool() (pool budget.Pool) {
	if r.budget() > 0 {
		pool.Left.Dollars = max(r.budget()-r.fold.Dollars, math.SmallestNonzeroFloat64) // zero would be no limit
		pool.TaskCost = r.fold.MeanAgentCost()
	}
	for _, id := range slices.Sorted(maps.Keys(r.attempts)) {
		pool.Tasks = append(pool.Tasks, r.attempts[id].fold)
	}
	return pool
}

const (
	wasStopped  = "it was stopped"
	budgetSpent = "its budget is spent: to go on, raise --max-cost"
)

// checkLimits halts the round for good once it has a reason to.
func (r *round) checkLimits() {
	var stopped bool
	r.locked(func() { stopped = r.stopped })
	switch limit := cmp.Or(r.fold.Request.GetMaxFailures(), campaign.DefaultMaxFailures); {
	case stopped:
		r.halted = wasStopped
	case r.budget() > 0 && r.fold.Dollars >= r.budget():
		r.halted = budgetSpent
	case limit > 0 && r.fold.FailedInARow >= limit:
		r.halted = cmp.Or(r.halted, text.Count(limit, "failure")+" came in a row (--max-failures)")
	}
}

// enforce stops the tasks whose work is no longer wanted.
func (r *round) enforce(ctx context.Context) error {
	for id, a := range r.attempts {
		if !a.stopping && (r.halted == wasStopped || r.isVoid(a.repo)) {
			stop := &pb.Event{Kind: &pb.Event_Stop{Stop: &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED}}}
			if err := r.Bus.Post(ctx, bus.Inbox(id, ids.Lead(id)), stop); err != nil {
				return err
			}
			a.stopping = true
		}
	}
	return nil
}

// isVoid reports whether an attempt began before a round that does its item again.
func (r *round) isVoid(repo *pb.Repo) bool {
	return repo.GetRound() < r.fold.Redone && campaign.Chosen(r.fold.Request, repo)
}
