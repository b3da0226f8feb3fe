package client

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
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
	case errors.Is(err, ErrNotFound) && len(request.GetRepositories()) == 0 && request.GetOrganisation() == nil:
		return errorf(ErrInvalid, "a new campaign needs a list of repositories")
	case err != nil && !errors.Is(err, ErrNotFound):
		return err
	case status == pb.Status_STATUS_QUEUED, status == pb.Status_STATUS_RUNNING:
		return errorf(ErrRefused, "the campaign %s is running: to change it, first run 'errand campaign stop %[1]s'", request.GetName())
	case len(request.GetRepositories()) == 0 && request.GetOrganisation() == nil && open != nil: // it may never have been opened
		request.Repositories = open.GetCampaign().GetRepositories()
	}
	if err := fitsEarlier(request, current); err != nil {
		return err
	}
	err = c.queue(ctx, &pb.Job{Task: ids.Campaign(request.GetName()), Epoch: current.GetRound() + 1, Campaign: request})
	if err != nil || open == nil || !open.Queue.Private() {
		return err
	}
	return c.bus.RemoveJob(ctx, *open)
}

// FollowCampaign queues a round that follows a campaign's pull requests until all have ended. Every and
// dollars, unless they are zero, replace its schedule and its budget.
func (c *Client) FollowCampaign(ctx context.Context, name string, follow *pb.Follow, every time.Duration, dollars float64) error {
	current, err := c.Campaign(ctx, name)
	if err != nil {
		return err
	}
	if current.GetRequest().GetTask().GetReadOnly() {
		return errorf(ErrRefused, "the campaign %s asks a question, and has no pull requests", name)
	}
	request := proto.CloneOf(current.GetRequest())
	request.Follow, request.Only, request.Redo = follow, nil, false
	if every > 0 {
		request.Every = durationpb.New(every)
	}
	if dollars > 0 {
		request.Task.Limits = cmp.Or(request.GetTask().GetLimits(), new(pb.Limits))
		request.Task.Limits.CostUsd = dollars
	}
	return c.RunCampaign(ctx, request)
}

// fitsEarlier refuses a round that would lose track of what the campaign has done, or that names what it does not have.
func fitsEarlier(request *pb.CampaignRequest, current *pb.Campaign) error {
	open := slices.DeleteFunc(slices.Clone(current.GetRepos()), func(repo *pb.Repo) bool { return repo.GetPullRequestState() != campaign.Open })
	if was := campaign.Branch(current.GetRequest()); len(open) > 0 && was != campaign.Branch(request) {
		return errorf(ErrRefused, "the campaign has %s open from the branch %s. To move to another, first run 'errand campaign close %s'",
			text.Count(len(open), "pull request"), was, request.GetName())
	}
	if current != nil && current.GetRequest().GetTask().GetReadOnly() != request.GetTask().GetReadOnly() {
		return errorf(ErrRefused, "a campaign either asks or changes, and %s does the other: give another name", request.GetName())
	}
	if request.GetOrganisation() != nil || request.GetIssues() != "" { // the list is not known yet
		return nil
	}
	listed := slices.Clone(current.GetRepos())
	for _, url := range request.GetRepositories() {
		listed = append(listed, &pb.Repo{Url: url})
	}
	for _, name := range request.GetOnly() {
		if !slices.ContainsFunc(listed, func(repo *pb.Repo) bool { return campaign.Called(repo, name) }) {
			return errorf(ErrInvalid, "the list has no repository %q", text.Clip(name, 200))
		}
	}
	return nil
}

// shortestInterval keeps a round from starting over without a pause.
const shortestInterval = time.Second

func validateCampaign(request *pb.CampaignRequest) error {
	organisation := request.GetOrganisation()
	forge, group, _ := strings.Cut(organisation.GetName(), "/")
	_, badGlob := path.Match(organisation.GetMatch(), "")
	switch task := request.GetTask(); {
	case !bus.ValidName(request.GetName()):
		return errorf(ErrInvalid, "a campaign's name is up to 64 letters, digits, hyphens and underscores, not %q", request.GetName())
	case len(request.GetRepositories()) > campaign.MaxRepositories:
		return errorf(ErrInvalid, "a campaign takes up to %d repositories: split the list", campaign.MaxRepositories)
	case request.GetConcurrency() < 0 || request.GetConcurrency() > campaign.MaxConcurrency:
		return errorf(ErrInvalid, "a campaign works on 1 to %d repositories at a time", campaign.MaxConcurrency)
	case organisation != nil && (forge == "" || group == ""):
		return errorf(ErrInvalid, "an organisation is written as FORGE/NAME, such as github/acme, not %q", organisation.GetName())
	case organisation != nil && len(request.GetRepositories()) > 0:
		return errorf(ErrInvalid, "a campaign takes a list of repositories or an organisation, not both")
	case badGlob != nil:
		return errorf(ErrInvalid, "%q is no glob for names, such as 'service-*'", organisation.GetMatch())
	case request.GetEvery() != nil && request.GetEvery().AsDuration() < shortestInterval:
		return errorf(ErrInvalid, "a schedule is at least %s", shortestInterval)
	case task.GetPrompt() == "" && task.GetCheckout().GetScript() == "" && request.GetIssues() == "":
		return errorf(ErrInvalid, "a campaign needs a prompt, a script, or both")
	}
	for i, repository := range request.GetRepositories() {
		if _, err := remote.Parse(repository); err != nil {
			return errorf(ErrInvalid, "repository %d: %v", i+1, err)
		}
	}
	request.Task.Checkout = cmp.Or(request.GetTask().GetCheckout(), new(pb.Checkout))
	request.Task.Checkout.Branch = campaign.Branch(request)
	for _, override := range request.GetOverrides() {
		override.Prompt = secret.Mask(override.GetPrompt())
	}
	task := proto.CloneOf(request.GetTask())
	if request.GetIssues() != "" {
		task.Prompt = cmp.Or(task.GetPrompt(), "the issue")
	}
	return validate(task)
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
	follower.Start(ctx, fail)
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
	return c.bus.Tell(ctx, ids.Campaign(name), bus.RoundID(current.GetRound()), &pb.Event{Kind: &pb.Event_Stop{Stop: stop}})
}

// DeleteCampaign forgets a campaign that is not running. It refuses while a pull request is open or a commit unpublished.
func (c *Client) DeleteCampaign(ctx context.Context, name string) error {
	current, err := c.Campaign(ctx, name)
	if err != nil {
		return err
	}
	if left := slices.DeleteFunc(current.GetRepos(), func(repo *pb.Repo) bool { return !campaign.Unfinished(repo) }); len(left) > 0 {
		return errorf(ErrRefused, "%d of its repositories, such as %s, have an open pull request or an unpublished commit. "+
			"Publish, merge or close them, or abandon them with --force", len(left), left[0].GetName())
	}
	return c.AbandonCampaign(ctx, name)
}

// AbandonCampaign forgets a campaign that is not running, with all that it has not published. Its branches and pull requests are left as they are.
func (c *Client) AbandonCampaign(ctx context.Context, name string) error {
	current, err := c.Campaign(ctx, name)
	if status := current.GetStatus(); err == nil && (status == pb.Status_STATUS_RUNNING || status == pb.Status_STATUS_QUEUED) {
		err = errorf(ErrRefused, "the campaign %s is running: first run 'errand campaign stop %[1]s'", name)
	}
	for _, repo := range current.GetRepos() {
		if err == nil && repo.GetState() == campaign.Running && !c.bus.Guest() { // nothing else would ever end it
			err = c.bus.Erase(ctx, cmp.Or(repo.GetFollowing().GetRepair().GetTask(), repo.GetTask()))
		}
	}
	if err != nil {
		return err
	}
	return c.bus.EraseCampaign(ctx, ids.Campaign(name))
}
