package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/loop"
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
	// spawn runs a helper until the round ends, which its failure does.
	spawn   func(func() error)
	changed chan struct{}

	attempts map[string]*attempt

	// mu guards stopped, and the attempts' folds.
	mu      sync.Mutex
	stopped bool
}

func (c *coordinator) carryRound(holding context.Context, job bus.Delivery, log zerolog.Logger) (err error) {
	submitted, err := c.Bus.Submitted(holding, job.Job)
	if err != nil {
		return err
	}
	job.Job = cmp.Or(submitted.GetJob(), job.Job)
	r := &round{Host: c.Host, job: job, client: client.OnBehalfOf(c.Bus, submitted), changed: make(chan struct{}, 1), attempts: map[string]*attempt{}}
	if r.fold, err = campaign.Read(holding, c.Bus, job.GetCampaign().GetName()); err != nil || r.fold.Ended != nil && r.fold.Round >= job.GetEpoch() {
		return err
	}
	if r.journal, err = c.Claim(holding, job, bus.CampaignJournal(job.GetTask()), r.fold.Last, r.fold.Claims, log, r.fold.Apply); err != nil {
		return err
	}
	working, cancel := contexts.Until(holding, c.Drain)
	defer cancel()
	ctx, fail := context.WithCancelCause(working)
	var helpers sync.WaitGroup
	r.spawn = func(helper func() error) {
		helpers.Go(func() {
			if err := helper(); !errors.Is(err, context.Canceled) {
				fail(err)
			}
		})
	}
	if err = r.drive(ctx); err != nil && c.Drain.Err() != nil {
		err = loop.ErrDrained
	}
	fail(nil)
	helpers.Wait()
	return r.journal.Release(holding, err)
}

func (r *round) drive(ctx context.Context) error {
	if r.fold.Round < r.job.GetEpoch() {
		if err := r.journal.Append(ctx, &pb.Event{Kind: &pb.Event_RoundOpened{RoundOpened: r.job.GetCampaign()}}); err != nil {
			return err
		}
	}
	inbox, err := r.Bus.Track(ctx, bus.RoundInbox(r.job.GetTask(), r.fold.Round), func(event *pb.Event) error {
		r.update(func() { r.stopped = r.stopped || event.GetStop() != nil })
		return nil
	})
	if err != nil {
		return err
	}
	r.spawn(func() error { return inbox.Run(ctx) })
	for _, repo := range slices.Clone(r.fold.Repos) {
		if repo.GetState() == campaign.Running {
			if err := r.recover(ctx, repo); err != nil {
				return err
			}
		} else if !repo.GetUnlisted() && repo.GetError() == wasUnfunded { // under an earlier holder, since a new round resets those on its list
			r.halted = budgetSpent
		}
	}
	for {
		for _, step := range []func(context.Context) error{r.collect, r.enforce, r.fund, r.startMore} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		if len(r.attempts) == 0 {
			break
		}
		select {
		case <-r.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	ended := new(pb.RoundEnded)
	if campaign.Count(r.fold.Repos)[campaign.Pending] > 0 {
		ended.Reason = r.halted
	}
	ctx, cancel := contexts.Linger(ctx, closingGrace)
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
		if !a.stopping && (r.halted == wasStopped || a.repo.GetRound() < r.fold.Redone) {
			stop := &pb.Event{Kind: &pb.Event_Stop{Stop: &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED}}}
			if err := r.Bus.Post(ctx, bus.Inbox(id, ids.Lead(id)), stop); err != nil {
				return err
			}
			a.stopping = true
		}
	}
	return nil
}
