package campaigns

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// A round that follows is a reconciler: it compares each pull request with what is wanted, and takes one step.
// The forge is the truth. All that the round remembers is what it has taken up already, so an unchanged state costs nothing.

// pollsAtOnce hides the round trips to the forge.
const pollsAtOnce = 8

// nextPoll returns when the pull requests are next looked at, or the zero time if all have ended.
func (r *round) nextPoll() time.Time {
	follow := r.fold.Request.GetFollow()
	if follow == nil || follow.GetOnce() || r.halted == wasStopped || !slices.ContainsFunc(r.fold.Repos, r.isOpen) {
		return time.Time{}
	}
	return r.polled.Add(cmp.Or(follow.GetInterval().AsDuration(), campaign.DefaultInterval))
}

func (r *round) isOpen(repo *pb.Repo) bool {
	return r.fold.Publication(repo).GetPullRequest().GetState() == campaign.Open
}

func (r *round) poll(ctx context.Context) error {
	next := r.nextPoll()
	if r.fold.Request.GetFollow() == nil || !r.polled.IsZero() && (next.IsZero() || time.Now().Before(next)) {
		return nil
	}
	// A person may have opened pull requests meanwhile.
	current, err := campaign.Read(ctx, r.Bus, r.fold.Request.GetName())
	if err != nil {
		return err
	}
	for _, repo := range r.fold.Repos {
		if publication := current.Publication(repo); publication != nil {
			r.fold.Learn(publication)
		}
	}
	r.due, r.polled = r.lookAtAll(), time.Now()
	return context.Cause(ctx)
}

// lookAtAll brings the open pull requests up to date. It returns the positions of all items but those that could not be seen.
func (r *round) lookAtAll() (seen []int) {
	responses, errs := make([]*pb.GateResponse, len(r.fold.Repos)), make([]error, len(r.fold.Repos))
	var looking errgroup.Group
	looking.SetLimit(pollsAtOnce)
	for i, repo := range r.fold.Repos {
		if r.isOpen(repo) {
			looking.Go(func() error {
				responses[i], errs[i] = r.order(repo, &pb.Publish{})
				return nil
			})
		}
	}
	_ = looking.Wait() // each keeps its own error
	if r.fold.Request.GetFollow() != nil && !strings.HasPrefix(r.failure, "the list") {
		r.failure = ""
	}
	for i, repo := range r.fold.Repos {
		if publication := responses[i].GetPublication(); publication != nil {
			r.fold.Learn(publication)
		}
		if errs[i] == nil {
			seen = append(seen, i)
		} else {
			r.noteFailure(repo, errs[i])
		}
	}
	return seen
}

func (r *round) noteFailure(repo *pb.Repo, cause error) {
	if r.unstopped.Err() == nil {
		r.failure = campaign.WithIssue(remote.Name(repo.GetUrl()), repo.GetIssue()) + ": " + cause.Error()
		r.Log.Warn().Str("campaign", r.fold.Request.GetName()).Msg(r.failure)
	}
}

// order has a toolhost do something for an item, on the leave of whoever submitted the round.
func (r *round) order(repo *pb.Repo, order *pb.Publish) (*pb.GateResponse, error) {
	order.Campaign, order.Repository, order.Issue, order.Round = r.fold.Request.GetName(), repo.GetUrl(), repo.GetIssue(), r.fold.Round
	return r.askToolhost(&pb.GateRequest{Task: repo.GetTask(), Operation: &pb.GateRequest_Publish{Publish: order}})
}

// act makes an order, and takes in what came of it. A failure is tried again after the next poll.
func (r *round) act(repo *pb.Repo, order *pb.Publish) *pb.GateResponse {
	response, err := r.order(repo, order)
	if err != nil {
		r.noteFailure(repo, err)
		return nil
	}
	r.fold.Learn(response.GetPublication())
	return response
}

// reconcile takes the next step for each item that is due, as far as there are slots.
func (r *round) reconcile(ctx context.Context) error {
	for ; len(r.due) > 0 && r.halted != wasStopped && len(r.attempts) < r.slots(); r.due = r.due[1:] {
		if err := cmp.Or(r.step(ctx, r.fold.Repos[r.due[0]]), context.Cause(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) step(ctx context.Context, repo *pb.Repo) error {
	publication := r.fold.Publication(repo)
	pull, shown, repair := publication.GetPullRequest(), campaign.With(repo, publication), repo.GetFollowing().GetRepair()
	switch {
	case repo.GetState() == campaign.Running:
		return nil
	case shown.GetState() == campaign.Changed && repair.GetTask() == repo.GetTask() && pull.GetHead() != repair.GetHead() && publication.GetPushingFor() != repo.GetCommit():
		// Somebody has pushed since, so the commit no longer fits. What it was for is taken up again.
		if err := r.record(ctx, dropped(repo)); err != nil {
			return err
		}
		return r.step(ctx, dropped(repo))
	case len(shown.GetWaiting()) > 0, shown.GetState() == campaign.Published && pull == nil:
		r.publish(repo)
		return nil
	case pull.GetState() != campaign.Open:
		return nil
	case shown.GetState() == campaign.Unchanged, pull.GetEmpty():
		repo = proto.CloneOf(repo)
		following(repo).Obsolete = true
		err := r.record(ctx, repo)
		if err == nil {
			r.publish(repo)
		}
		return err
	case shown.GetState() != campaign.Published:
		return nil
	}
	if next := r.planRepair(repo, publication); next != nil {
		return r.begin(ctx, next)
	}
	// A comment that is still to be answered holds a merge back, as it would for a person.
	if r.fold.Request.GetFollow().GetMerge() && campaign.NotReady(pull) == "" && len(unanswered(repo, pull)) == 0 {
		r.act(repo, &pb.Publish{Merge: true})
	}
	return nil
}

// publish publishes what waits for an item, if the round may.
func (r *round) publish(repo *pb.Repo) {
	follow, shown := r.fold.Request.GetFollow(), campaign.With(repo, r.fold.Publication(repo))
	wantsPull := repo.GetHasForge() && repo.GetCommit() != "" && !r.isOpen(repo)
	if follow.GetPush() && (len(shown.GetWaiting()) > 0 || wantsPull) && (!repo.GetUnlisted() || r.isOpen(repo)) {
		order := campaign.Order(r.fold.Request.GetName(), shown)
		order.PullRequest, order.Options = wantsPull, follow.GetOptions()
		r.act(repo, order)
	}
}
