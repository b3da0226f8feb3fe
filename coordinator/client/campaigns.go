package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// RunCampaign queues a round of a campaign: its first, or one that carries on with the repositories that are left.
func (c *Client) RunCampaign(ctx context.Context, request *pb.CampaignRequest) error {
	request = proto.CloneOf(request)
	if err := validateCampaign(request); err != nil {
		return err
	}
	maskSecrets(request.GetTask())
	current, open, err := c.campaignAndJob(ctx, request.GetName())
	switch status := current.GetStatus(); {
	case errors.Is(err, ErrNotFound) && len(request.GetRepositories()) == 0:
		return errorf(ErrInvalid, "a new campaign needs a list of repositories")
	case err != nil && !errors.Is(err, ErrNotFound):
		return err
	case status == pb.Status_STATUS_QUEUED, status == pb.Status_STATUS_RUNNING:
		return errorf(ErrRefused, "the campaign %s is running: to change it, first run 'errand campaign stop %[1]s'", request.GetName())
	case len(request.GetRepositories()) == 0 && open != nil: // it may never have been opened
		request.Repositories = open.GetCampaign().GetRepositories()
	}
	err = c.queue(ctx, &pb.Job{Task: ids.Campaign(request.GetName()), Epoch: current.GetRound() + 1, Campaign: request})
	if err != nil || open == nil || !open.Queue.Private() {
		return err
	}
	return c.bus.RemoveJob(ctx, *open)
}

func validateCampaign(request *pb.CampaignRequest) error {
	switch task := request.GetTask(); {
	case !bus.ValidName(request.GetName()):
		return errorf(ErrInvalid, "a campaign's name is up to 64 letters, digits, hyphens and underscores, not %q", request.GetName())
	case len(request.GetRepositories()) > campaign.MaxRepositories:
		return errorf(ErrInvalid, "a campaign takes up to %d repositories: split the list", campaign.MaxRepositories)
	case request.GetConcurrency() < 0 || request.GetConcurrency() > campaign.MaxConcurrency:
		return errorf(ErrInvalid, "a campaign works on 1 to %d repositories at a time", campaign.MaxConcurrency)
	case task.GetPrompt() == "" && task.GetCheckout().GetScript() == "":
		return errorf(ErrInvalid, "a campaign needs a prompt, a script, or both")
	}
	for i, repository := range request.GetRepositories() {
		if _, err := remote.Parse(repository); err != nil {
			return errorf(ErrInvalid, "repository %d: %v", i+1, err)
		}
	}
	request.Task.Checkout = cmp.Or(request.GetTask().GetCheckout(), new(pb.Checkout))
	request.Task.Checkout.Branch = campaign.Branch(request)
	return validate(request.GetTask())
}

// Campaign returns a campaign in its current state. [Client.Refresh] brings its pull requests up to date.
func (c *Client) Campaign(ctx context.Context, name string) (*pb.Campaign, error) {
	current, _, err := c.campaignAndJob(ctx, name)
	return current, err
}

// campaignAndJob returns a campaign, and its job unless its latest round has ended.
func (c *Client) campaignAndJob(ctx context.Context, name string) (*pb.Campaign, *bus.OpenTask, error) {
	open, err := c.openRound(ctx, name) // first, since it leaves its queue only after the round's last event
	if err != nil {
		return nil, nil, err
	}
	fold, err := campaign.Read(ctx, c.bus, name)
	if err != nil {
		return nil, nil, err
	} else if fold.Request == nil && open == nil {
		return nil, nil, errorf(ErrNotFound, "there is no campaign %q: see 'errand campaign list'", name)
	}
	hasConsumer, err := c.hasCoordinator(ctx, open)
	current := addRoundQueueStatus(fold, open, hasConsumer)
	if current.GetStatus() == pb.Status_STATUS_FINISHED {
		open = nil
	}
	return current, open, err
}

func (c *Client) openRound(ctx context.Context, name string) (*bus.OpenTask, error) {
	open, err := c.bus.OpenTasks(ctx, ids.Campaign(name))
	if len(open) == 0 {
		return nil, err
	}
	return &open[0], nil
}

func (c *Client) hasCoordinator(ctx context.Context, open *bus.OpenTask) (bool, error) {
	if open == nil {
		return false, nil
	}
	return c.bus.HasConsumer(ctx, open.Queue)
}

// addRoundQueueStatus adds to a campaign's report what only its queue can tell.
func addRoundQueueStatus(fold *campaign.Fold, open *bus.OpenTask, hasConsumer bool) *pb.Campaign {
	current := fold.Report()
	if open != nil && open.GetEpoch() > fold.Round {
		preview := *fold // opening a round replaces what it changes
		preview.Open(open.GetEpoch(), open.GetCampaign())
		current = preview.Report()
		current.Status, current.StartedAt = pb.Status_STATUS_QUEUED, nil
	}
	switch {
	case current.GetStatus() == pb.Status_STATUS_FINISHED, hasConsumer:
	case open == nil || open.Queue.Private():
		current.Status = pb.Status_STATUS_INTERRUPTED
	default:
		current.Reason = "waiting for a coordinator"
	}
	return current
}

// campaignUpdateEvery is longer than a task's, since each update lists every repository.
const campaignUpdateEvery = 200 * time.Millisecond

// WatchCampaign follows a campaign until its round has ended or is interrupted, and returns its state then.
// Each, unless it is nil, is told at once and after changes; its error ends the watch.
func (c *Client) WatchCampaign(ctx context.Context, name string, each func(*pb.Campaign) error) (*pb.Campaign, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	current, open, err := c.campaignAndJob(ctx, name)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	fold, ended := new(campaign.Fold), make(chan struct{}, 1)
	follower, err := c.bus.Track(ctx, bus.CampaignLog(ids.Campaign(name)), func(event *pb.Event) error {
		mu.Lock()
		defer mu.Unlock()
		fold.Apply(event)
		if event.GetRoundEnded() != nil && len(ended) == 0 {
			ended <- struct{}{}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	go func() { fail(follower.Run(ctx)) }()
	var told *pb.Campaign
	for hasConsumer, asked := true, time.Now(); ; {
		if each != nil && (told == nil || told.GetUpdatedAt() != current.GetUpdatedAt() || told.GetStatus() != current.GetStatus() || told.GetReason() != current.GetReason()) {
			told, err = current, each(current)
		}
		if status := current.GetStatus(); err != nil || status == pb.Status_STATUS_FINISHED || status == pb.Status_STATUS_INTERRUPTED {
			return current, err
		}
		select {
		case <-time.After(campaignUpdateEvery):
		case <-ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if time.Since(asked) > askQueueAfter {
			asked = time.Now()
			hasConsumer, err = c.hasCoordinator(ctx, open)
		}
		mu.Lock()
		current = addRoundQueueStatus(fold, open, hasConsumer)
		mu.Unlock()
	}
}

// Campaigns lists every campaign, the one that changed last first.
func (c *Client) Campaigns(ctx context.Context) (*pb.CampaignList, error) {
	names, err := c.bus.QueuedCampaigns(ctx)
	if err != nil {
		return nil, err
	}
	queued, folds := slices.Clone(names), map[string]*campaign.Fold{}
	if _, err := c.bus.Read(ctx, bus.AllCampaigns, 0, func(event *pb.Event) error {
		folds[event.GetTask()] = cmp.Or(folds[event.GetTask()], new(campaign.Fold))
		folds[event.GetTask()].Apply(event)
		return nil
	}); err != nil {
		return nil, err
	}
	list := new(pb.CampaignList)
	for _, fold := range folds {
		if name := fold.Request.GetName(); fold.Ended != nil && !slices.Contains(queued, name) {
			list.Campaigns = append(list.Campaigns, fold.Report())
		} else if name != "" && !slices.Contains(queued, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		current, err := c.Campaign(ctx, name)
		if err != nil {
			return nil, err
		}
		list.Campaigns = append(list.Campaigns, current)
	}
	slices.SortFunc(list.Campaigns, func(a, b *pb.Campaign) int { return b.GetUpdatedAt().AsTime().Compare(a.GetUpdatedAt().AsTime()) })
	return list, nil
}

// StopCampaign ends a campaign's round, with the tasks that are running. Their repositories count as not reached.
func (c *Client) StopCampaign(ctx context.Context, name string) error {
	current, err := c.Campaign(ctx, name)
	if status := current.GetStatus(); err == nil && status != pb.Status_STATUS_RUNNING && status != pb.Status_STATUS_QUEUED {
		err = errorf(ErrRefused, "the campaign %s is not running", name)
	}
	if err != nil {
		return err
	}
	stop := &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED}
	return c.bus.Post(ctx, bus.RoundInbox(ids.Campaign(name), current.GetRound()), &pb.Event{Kind: &pb.Event_Stop{Stop: stop}})
}

// DeleteCampaign forgets a campaign that is not running, with all that it has not published. Remotes are left as they are.
func (c *Client) DeleteCampaign(ctx context.Context, name string) error {
	current, err := c.Campaign(ctx, name)
	if status := current.GetStatus(); err == nil && (status == pb.Status_STATUS_RUNNING || status == pb.Status_STATUS_QUEUED) {
		err = errorf(ErrRefused, "the campaign %s is running: first run 'errand campaign stop %[1]s'", name)
	}
	for _, repo := range current.GetRepos() {
		if err == nil && repo.GetState() == campaign.Running { // nothing else would ever end it
			err = c.bus.Erase(ctx, repo.GetTask())
		}
	}
	if err != nil {
		return err
	}
	return c.bus.Erase(ctx, ids.Campaign(name))
}
