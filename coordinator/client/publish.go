package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Publishing says what to publish of a campaign.
type Publishing struct {
	Campaign string
	// Repos are URLs, names such as "acme/billing", what [Shown] returns, or the ids of changes. None means all that have a commit.
	Repos []string
	// PullRequests opens or updates one for each.
	PullRequests bool
	// Options are for the pull requests that it opens.
	Options *pb.PullRequestOptions
	// Each, if set, is told of each repository once it is done, one at a time.
	Each func(*pb.Repo)
}

// Publish pushes a campaign's commits, and posts the replies and closings that wait, as a person's approval of
// them. It returns those repositories. One that could not be published has an error. It can be repeated.
func (c *Client) Publish(ctx context.Context, what Publishing) ([]*pb.Repo, error) {
	return c.orderAll(ctx, what, hasCommit, func(repo *pb.Repo) *pb.Publish {
		order := campaign.Order(what.Campaign, repo)
		order.PullRequest, order.Options = what.PullRequests, what.Options
		return order
	})
}

// Merge merges those of a campaign's open pull requests that are green, and approved as they stand. It returns all that were open.
func (c *Client) Merge(ctx context.Context, what Publishing) ([]*pb.Repo, error) {
	return c.orderAll(ctx, what, hasOpenPull, func(*pb.Repo) *pb.Publish { return &pb.Publish{Campaign: what.Campaign, Merge: true} })
}

// ClosePullRequests closes a campaign's open pull requests, for good, and returns them.
func (c *Client) ClosePullRequests(ctx context.Context, what Publishing) ([]*pb.Repo, error) {
	return c.orderAll(ctx, what, hasOpenPull, func(*pb.Repo) *pb.Publish { return &pb.Publish{Campaign: what.Campaign, Close: true} })
}

func (c *Client) orderAll(ctx context.Context, what Publishing, qualifies func(*pb.Repo) bool, order func(*pb.Repo) *pb.Publish) ([]*pb.Repo, error) {
	repos, err := c.chooseRepos(ctx, what.Campaign, what.Repos, qualifies)
	if err != nil {
		return nil, err
	}
	var telling sync.Mutex
	return repos, c.askPublishers(ctx, repos, order, func(repo *pb.Repo, err error) error {
		if errors.Is(err, ErrNoToolhost) {
			if served, _ := c.bus.Served(ctx, bus.Repositories); served { // others may reach the rest
				repo.Error, err = err.Error(), nil
			}
		}
		telling.Lock()
		if what.Each != nil && err == nil {
			what.Each(repo)
		}
		telling.Unlock()
		return err
	})
}

// Refresh asks the forges how a campaign's open pull requests stand, and records that. Its error is the first that it met.
func (c *Client) Refresh(ctx context.Context, current *pb.Campaign) error {
	open := slices.DeleteFunc(slices.Clone(current.GetRepos()), func(repo *pb.Repo) bool {
		return repo.GetPullRequestState() != pb.PullRequestState_PULL_REQUEST_STATE_OPEN
	})
	var first sync.Once
	var refusal error
	err := c.askPublishers(ctx, open, func(*pb.Repo) *pb.Publish { return &pb.Publish{Campaign: current.GetName()} }, func(_ *pb.Repo, err error) error {
		if !errors.Is(err, ErrRefused) {
			return err
		}
		first.Do(func() { refusal = err }) // one repository that is gone must not hide the others
		return nil
	})
	return cmp.Or(err, refusal)
}

// askPublishers sends an order for each repository, and replaces it with its state then. An error from done ends all.
func (c *Client) askPublishers(ctx context.Context, repos []*pb.Repo, order func(*pb.Repo) *pb.Publish, done func(*pb.Repo, error) error) error {
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(reposAtOnce)
	for i, repo := range repos {
		asking.Go(func() error {
			publish := order(repo)
			publish.Repository, publish.Issue = repo.GetUrl(), repo.GetIssue()
			response, err := c.gate(ctx, bus.Repositories, &pb.GateRequest{Task: repo.GetTask(), Operation: &pb.GateRequest_Publish{Publish: publish}})
			if err == nil {
				repos[i] = campaign.With(repo, response.GetPublication())
			}
			return done(repos[i], err)
		})
	}
	return asking.Wait()
}
