package web

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// campaignRow is a line in the list of campaigns.
type campaignRow struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Status  string `json:"status"`
	Stopped bool   `json:"stopped"`
	// Counts has the number of repositories in each state.
	Counts map[string]int `json:"counts"`
}

func (s *Server) campaigns(ctx context.Context, _ string) ([]campaignRow, error) {
	list, err := s.client.Campaigns(ctx)
	rows := []campaignRow{}
	for _, each := range list.GetCampaigns() {
		row := campaignRow{text.Visible(each.GetName()), report.Title(each.GetRequest().GetTask()), each.GetStatus().String(), each.GetStopped(), map[string]int{}}
		for _, repo := range each.GetRepos() {
			row.Counts[report.RepoState(repo.GetState())]++
		}
		rows = append(rows, row)
	}
	return rows, err
}

func (s *Server) campaign(ctx context.Context, name string) (shown, error) {
	current, err := s.client.Campaign(ctx, name)
	return shown{current}, err
}

// distinctChange is one of a campaign's distinct changes, as a person reviews it.
type distinctChange struct {
	// Commits name its repositories, each with its commit, as publishing takes them.
	Commits []string `json:"commits"`
	Files   []diff   `json:"files"`
}

func (s *Server) changes(ctx context.Context, name string) ([]distinctChange, error) {
	list, err := s.client.Changes(ctx, name)
	changes := []distinctChange{}
	for _, each := range list.GetChanges() {
		next := distinctChange{Files: []diff{}}
		for _, repo := range each.GetRepos() {
			next.Commits = append(next.Commits, client.Shown(repo))
		}
		for _, file := range each.GetPatches() {
			next.Files = append(next.Files, pageOf(file, 0))
		}
		changes = append(changes, next)
	}
	return changes, err
}

type publication struct {
	Campaign     string   `json:"campaign"`
	Commits      []string `json:"commits"`
	PullRequests bool     `json:"pullRequests"`
}

func (s *Server) publish(ctx context.Context, request publication) (shown, error) {
	unpinned := func(name string) bool {
		return len(name)-strings.LastIndexByte(name, '@') <= 40 || !strings.Contains(name, "@")
	}
	if len(request.Commits) == 0 || slices.ContainsFunc(request.Commits, unpinned) {
		return shown{}, fmt.Errorf("%w: name each repository with the commit that was shown", client.ErrInvalid)
	}
	repos, err := s.client.Publish(ctx, client.Publishing{Campaign: request.Campaign, Repos: request.Commits, PullRequests: request.PullRequests})
	return shown{&pb.Campaign{Name: request.Campaign, Repos: repos}}, err
}

func (s *Server) refreshCampaign(ctx context.Context, request target) (struct{}, error) {
	current, err := s.client.Campaign(ctx, request.ID)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.client.Refresh(ctx, current)
}

func (s *Server) stopCampaign(ctx context.Context, request target) (struct{}, error) {
	return struct{}{}, s.client.StopCampaign(ctx, request.ID)
}

func (s *Server) carryOn(ctx context.Context, request target) (struct{}, error) {
	current, err := s.client.Campaign(ctx, request.ID)
	if err != nil {
		return struct{}{}, err
	}
	round := current.GetRequest()
	round.Redo, round.RetryFailed, round.Follow, round.Every, round.Limit, round.Only = false, false, nil, nil, 0, nil
	return struct{}{}, s.client.RunCampaign(ctx, round)
}

func (s *Server) followCampaign(ctx context.Context, request target) (struct{}, error) {
	return struct{}{}, s.client.FollowCampaign(ctx, request.ID, &pb.Follow{}, 0, 0)
}
