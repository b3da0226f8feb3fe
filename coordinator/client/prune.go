package client

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/conversation"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Prune erases the conversations and campaigns that were last used longer ago than age, each as a whole.
// It keeps those with an undecided proposal or an unpublished commit.
func (c *Client) Prune(ctx context.Context, age time.Duration) (*pb.Pruned, error) {
	pruned, trimmed, cutoff := new(pb.Pruned), map[string]bool{}, time.Now().Add(-age)
	needed, err := c.pruneCampaigns(ctx, cutoff, pruned)
	if err != nil {
		return pruned, err
	}
	conversations, err := conversation.List(ctx, c.bus)
	if err != nil {
		return pruned, err
	}
	for _, old := range conversations {
		if old.Active || old.LastUsed.After(cutoff) {
			continue
		}
		proposals, err := c.proposalsOf(ctx, old.Tasks)
		if err != nil {
			return pruned, err
		}
		if slices.ContainsFunc(old.Tasks, func(task string) bool { return needed[task] }) || slices.ContainsFunc(proposals.Proposals(), taskstate.Undecided) {
			pruned.Kept = append(pruned.Kept, old.Tasks...)
			continue
		}
		// Intents go first, since a large one cannot be read without its task's blobs.
		if !trimmed[old.Workspace] && !bus.IsCheckout(old.Workspace) {
			if err := c.bus.TrimIntents(ctx, old.Workspace); err != nil {
				return pruned, err
			}
			trimmed[old.Workspace] = true
		}
		if err := old.Erase(ctx, c.bus); err != nil {
			return pruned, err
		}
		pruned.Tasks = append(pruned.Tasks, old.Tasks...)
	}
	return pruned, nil
}

// pruneCampaigns erases those that have been still since the cutoff and have nothing to do, publish or follow. It returns the tasks that the others need.
func (c *Client) pruneCampaigns(ctx context.Context, cutoff time.Time, pruned *pb.Pruned) (needed map[string]bool, err error) {
	campaigns, err := c.Campaigns(ctx)
	needed = map[string]bool{}
	for _, current := range campaigns.GetCampaigns() {
		over := current.GetStatus() == pb.Status_STATUS_FINISHED && current.GetUpdatedAt().AsTime().Before(cutoff)
		for _, repo := range current.GetRepos() {
			if campaign.Unfinished(repo) || repo.GetState() == campaign.Running {
				needed[repo.GetTask()] = true
			}
			over = over && !needed[repo.GetTask()] && repo.GetState() != campaign.Pending
		}
		if over && err == nil {
			pruned.Campaigns, err = append(pruned.Campaigns, current.GetName()), c.bus.Erase(ctx, ids.Campaign(current.GetName()))
		}
	}
	return needed, err
}
