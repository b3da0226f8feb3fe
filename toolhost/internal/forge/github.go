package forge

import (
	"context"
	"net/http"

	"github.com/google/go-github/v93/github"

	pb "github.com/errand/errand/proto/errand/v1"
)

type gitHub struct {
	pulls       *github.PullRequestsService
	owner, name string
}

func onGitHub(f *forge, through *http.Client, owner, name string) (api, error) {
	// The pacer waits for a limit to lift, where the client would fail.
	client, err := github.NewClient(github.WithHTTPClient(through), github.WithAuthToken(f.token), github.WithURLs(&f.APIURL, &f.APIURL), github.WithDisableRateLimitCheck())
	if err != nil {
		return nil, err
	}
	return gitHub{client.PullRequests, owner, name}, nil
}

func ofGitHub(p *github.PullRequest) pull {
	return pull{&pb.PullRequest{Number: int64(p.GetNumber()), Url: p.GetHTMLURL(), State: stateOf(p.GetMerged(), p.GetState() == "open")}, p.GetBody()}
}

func (g gitHub) get(ctx context.Context, number int64) (pull, error) {
	found, _, err := g.pulls.Get(ctx, g.owner, g.name, int(number))
	return ofGitHub(found), err
}

func (g gitHub) find(ctx context.Context, branch string) (*pull, error) {
	open, _, err := g.pulls.List(ctx, g.owner, g.name, &github.PullRequestListOptions{State: "open", Head: g.owner + ":" + branch})
	for _, found := range open {
		if found.GetHead().GetRef() == branch { // GitHub ignores a filter whose owner it does not know
			return new(ofGitHub(found)), nil
		}
	}
	return nil, err
}

func (g gitHub) create(ctx context.Context, p Proposal) (pull, error) {
	made, _, err := g.pulls.Create(ctx, g.owner, g.name, github.CreatePullRequest{Title: &p.Title, Body: &p.Body, Head: p.Branch, Base: p.Base})
	return ofGitHub(made), err
}

func (g gitHub) update(ctx context.Context, number int64, p Proposal) error {
	_, _, err := g.pulls.Edit(ctx, g.owner, g.name, int(number), &github.PullRequest{Title: &p.Title, Body: &p.Body})
	return err
}
