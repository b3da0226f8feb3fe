package forge

import (
	"context"
	"net/http"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"

	pb "github.com/errand/errand/proto/errand/v1"
)

type gitLab struct {
	requests gitlab.MergeRequestsServiceInterface
	project  string
}

func onGitLab(f *forge, through *http.Client, project string) (api, error) {
	// The pacer waits out limits. The client's own retries would repeat a creation after any server error.
	client, err := gitlab.NewClient(f.token, gitlab.WithBaseURL(f.APIURL), gitlab.WithHTTPClient(through), gitlab.WithoutRetries())
	if err != nil {
		return nil, err
	}
	return gitLab{client.MergeRequests, project}, nil
}

func ofGitLab(m *gitlab.BasicMergeRequest) pull {
	return pull{&pb.PullRequest{Number: m.IID, Url: m.WebURL, State: stateOf(m.State == "merged", m.State != "closed")}, m.Description}
}

func (g gitLab) get(ctx context.Context, number int64) (pull, error) {
	found, _, err := g.requests.GetMergeRequest(g.project, number, nil, gitlab.WithContext(ctx))
	if err != nil {
		return pull{}, err
	}
	return ofGitLab(&found.BasicMergeRequest), nil
}

func (g gitLab) find(ctx context.Context, branch string) (*pull, error) {
	open, _, err := g.requests.ListProjectMergeRequests(g.project, &gitlab.ListProjectMergeRequestsOptions{State: new("opened"), SourceBranch: &branch}, gitlab.WithContext(ctx))
	for _, found := range open {
		if found.SourceProjectID == found.TargetProjectID {
			return new(ofGitLab(found)), nil
		}
	}
	return nil, err
}

func (g gitLab) create(ctx context.Context, p Proposal) (pull, error) {
	options := &gitlab.CreateMergeRequestOptions{Title: &p.Title, Description: &p.Body, SourceBranch: &p.Branch, TargetBranch: &p.Base}
	made, _, err := g.requests.CreateMergeRequest(g.project, options, gitlab.WithContext(ctx))
	if err != nil {
		return pull{}, err
	}
	return ofGitLab(&made.BasicMergeRequest), nil
}

func (g gitLab) update(ctx context.Context, number int64, p Proposal) error {
	_, _, err := g.requests.UpdateMergeRequest(g.project, number, &gitlab.UpdateMergeRequestOptions{Title: &p.Title, Description: &p.Body}, gitlab.WithContext(ctx))
	return err
}
