package client

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Prune erases the tasks and campaigns that ended longer ago than age, but none with an undecided proposal or an unpublished commit.
func (c *Client) Prune(ctx context.Context, age time.Duration) (*pb.Pruned, error) {
	pruned, trimmed, cutoff := new(pb.Pruned), map[string]bool{}, time.Now().Add(-age)
	unpublished, err := c.pruneCampaigns(ctx, cutoff, pruned)
	if err != nil {
		return pruned, err
	}
	err = c.finishedTasks(ctx, "", func(closed *pb.Report) error {
		if closed.GetEndedAt().AsTime().After(cutoff) {
			return bus.ErrEnough // the rest are more recent
		}
		proposals, err := c.proposals(ctx, bus.Proposals(closed.GetId()))
		if err != nil {
			return err
		}
		if unpublished[closed.GetId()] || slices.ContainsFunc(proposals, taskstate.Undecided) {
			pruned.Kept = append(pruned.Kept, closed.GetId())
			return nil
		}
		// Intents go first, since a large one cannot be read without its task's blobs.
		if workspace := closed.GetWorkspace(); !trimmed[workspace] && !bus.IsCheckout(workspace) {
			if err := c.bus.TrimIntents(ctx, workspace); err != nil {
				return err
			}
			trimmed[workspace] = true
		}
		pruned.Tasks = append(pruned.Tasks, closed.GetId())
		return c.bus.Erase(ctx, closed.GetId())
	})
	return pruned, err
}

// pruneCampaigns erases those that have been still since the cutoff and have nothing to do, publish or follow. It returns the tasks that the others need.
func (c *Client) pruneCampaigns(ctx context.Context, cutoff time.Time, pruned *pb.Pruned) (needed map[string]bool, err error) {
	campaigns, err := c.Campaigns(ctx)
	needed = map[string]bool{}
	for _, current := range campaigns.GetCampaigns() {
		over := current.GetStatus() == pb.Status_STATUS_FINISHED && current.GetUpdatedAt().AsTime().Before(cutoff)
		for _, repo := range current.GetRepos() {
			if repo.GetState() == campaign.Changed || repo.GetState() == campaign.Running {
				needed[repo.GetTask()] = true
			}
			over = over && !needed[repo.GetTask()] && repo.GetState() != campaign.Pending && repo.GetPullRequestState() != pb.PullRequestState_PULL_REQUEST_STATE_OPEN
		}
		if over && err == nil {
			pruned.Campaigns, err = append(pruned.Campaigns, current.GetName()), c.bus.Erase(ctx, ids.Campaign(current.GetName()))
		}
	}
	return needed, err
}
