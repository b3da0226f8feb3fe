package forge

import (
	"context"
	"net/http"
	"strings"

	"code.gitea.io/sdk/gitea"

	pb "github.com/errand/errand/proto/errand/v1"
)

// giteaAPI is not for concurrent use: its client keeps the context.
type giteaAPI struct {
	client      *gitea.Client
	owner, name string
}

func onGitea(f *forge, through *http.Client, owner, name string) (api, error) {
	// With no version, the client does not ask the server for its own before every project.
	client, err := gitea.NewClient(strings.TrimSuffix(strings.TrimRight(f.APIURL, "/"), "/api/v1"), gitea.SetToken(f.token), gitea.SetHTTPClient(through), gitea.SetGiteaVersion(""))
	return giteaAPI{client, owner, name}, err
}

func (g giteaAPI) with(ctx context.Context) *gitea.Client {
	g.client.SetContext(ctx)
	return g.client
}

func ofGitea(p *gitea.PullRequest) pull {
	return pull{&pb.PullRequest{Number: p.Index, Url: p.HTMLURL, State: stateOf(p.HasMerged, p.State == gitea.StateOpen)}, p.Body}
}

func (g giteaAPI) get(ctx context.Context, number int64) (pull, error) {
	found, _, err := g.with(ctx).GetPullRequest(g.owner, g.name, number)
	if err != nil {
		return pull{}, err
	}
	return ofGitea(found), nil
}

// find reads every page: Gitea has no filter by branch, and its lookup by branch may return a closed one.
func (g giteaAPI) find(ctx context.Context, branch string) (*pull, error) {
	for page := 1; page != 0; {
		open, response, err := g.with(ctx).ListRepoPullRequests(g.owner, g.name, gitea.ListPullRequestsOptions{State: gitea.StateOpen, ListOptions: gitea.ListOptions{Page: page, PageSize: 50}})
		if err != nil {
			return nil, err
		}
		for _, found := range open {
			if found.Head != nil && found.Base != nil && found.Head.Ref == branch && found.Head.RepoID == found.Base.RepoID {
				return new(ofGitea(found)), nil
			}
		}
		page = response.NextPage
	}
	return nil, nil
}

func (g giteaAPI) create(ctx context.Context, p Proposal) (pull, error) {
	made, _, err := g.with(ctx).CreatePullRequest(g.owner, g.name, gitea.CreatePullRequestOption{Title: p.Title, Body: p.Body, Head: p.Branch, Base: p.Base})
	if err != nil {
		return pull{}, err
	}
	return ofGitea(made), nil
}

func (g giteaAPI) update(ctx context.Context, number int64, p Proposal) error {
	_, _, err := g.with(ctx).EditPullRequest(g.owner, g.name, number, gitea.EditPullRequestOption{Title: p.Title, Body: &p.Body})
	return err
}
