// Package campaign folds a campaign's events into its state.
package campaign

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Short names for the states of a repository.
const (
	Pending   = pb.RepoState_REPO_STATE_PENDING
	Running   = pb.RepoState_REPO_STATE_RUNNING
	Changed   = pb.RepoState_REPO_STATE_CHANGED
	Unchanged = pb.RepoState_REPO_STATE_UNCHANGED
	Failed    = pb.RepoState_REPO_STATE_FAILED
	Published = pb.RepoState_REPO_STATE_PUBLISHED
	Skipped   = pb.RepoState_REPO_STATE_SKIPPED
)

// Fold is what a campaign's log says so far. It never changes a Repo that it has handed out.
type Fold struct {
	// Request is the latest round's, less its list. It is nil before the first.
	Request *pb.CampaignRequest
	Round   int32
	// OpenedAt is the sequence at which that round began.
	OpenedAt uint64
	// Ended is set once that round has.
	Ended *pb.RoundEnded
	// Repos are as the coordinator recorded them, which knows nothing of publishing.
	Repos []*pb.Repo
	// Redone is the latest round that began every repository again. What an earlier one left running is void.
	Redone int32
	// WorkRound is the latest round that did more than follow pull requests.
	WorkRound int32
	// Started counts the items that this round has begun.
	Started int32
	// FailedInARow is the longest series of failures in this round.
	FailedInARow int32
	// Dollars is what the attempts that have ended cost.
	Dollars float64
	Claims  taskstate.Claims
	// Last is the sequence of the journal's latest event.
	Last uint64

	positions map[string]int
	names     []string
	// items has the issues, by key.
	items                map[string]*pb.Item
	idleUntil            *timestamppb.Timestamp
	owner                string
	publications         map[string]*pb.Publication
	series               int32
	agentRepos           int
	agentDollars         float64
	startedAt, updatedAt *timestamppb.Timestamp
}

// Read folds the log of the campaign with a name.
func Read(ctx context.Context, b *bus.Bus, name string) (*Fold, error) {
	fold := new(Fold)
	_, err := b.Read(ctx, bus.CampaignLog(ids.Campaign(name)), 0, func(event *pb.Event) error { fold.Apply(event); return nil })
	return fold, err
}

// Apply folds one event in.
func (f *Fold) Apply(event *pb.Event) {
	if event.GetSource() == pb.Source_SOURCE_CAMPAIGN {
		f.Last = event.GetSequence()
		f.Claims.Apply(event)
	}
	f.updatedAt = event.GetTime()
	switch kind := event.GetKind().(type) {
	case *pb.Event_RoundOpened:
		f.Open(f.Claims.Latest.GetEpoch(), kind.RoundOpened)
		f.OpenedAt, f.startedAt, f.owner = event.GetSequence(), event.GetTime(), cmp.Or(f.owner, kind.RoundOpened.GetOwner())
	case *pb.Event_Idle:
		f.idleUntil = kind.Idle.GetUntil()
	case *pb.Event_Repo:
		f.put(kind.Repo)
	case *pb.Event_RoundEnded:
		f.Ended = kind.RoundEnded
	case *pb.Event_Publication:
		f.Learn(kind.Publication)
	}
}

// Open begins a round. An item that its list leaves out stays, at the end, only if it has a commit or is running.
func (f *Fold) Open(round int32, request *pb.CampaignRequest) {
	request = proto.CloneOf(request)
	items := request.GetItems()
	for _, url := range request.GetRepositories() {
		if request.GetIssues() == "" {
			items = append(items, &pb.Item{Repository: url})
		}
	}
	relisted := len(items) > 0 || request.GetRelisted()
	if request.GetIssues() == "" { // a list of repositories is kept only where the items are not those
		request.Repositories = nil
	}
	request.Items = nil
	f.Request, f.Round, f.Ended, f.FailedInARow, f.series, f.Started, f.idleUntil = request, round, nil, 0, 0, 0, nil
	if request.GetFollow() == nil {
		f.WorkRound = round
	}
	if request.GetRedo() {
		f.Redone = round
	}
	earlier, before := f.Repos, f.positions
	f.Repos, f.positions, f.agentRepos, f.agentDollars = nil, map[string]int{}, 0, 0
	add := func(repo *pb.Repo, url string, unlisted bool) {
		id := key(url, repo.GetIssue())
		if _, added := f.positions[id]; added {
			return
		}
		if !unlisted && f.startsOver(repo) {
			repo = Reset(repo)
			repo.Url = url
		}
		repo = proto.CloneOf(repo)
		repo.Unlisted, f.positions[id], f.Repos = unlisted, len(f.Repos), append(f.Repos, repo)
		f.countAgent(repo, +1)
	}
	for _, item := range items {
		repo := &pb.Repo{Url: item.GetRepository(), Issue: item.GetIssue(), State: Pending}
		if at, known := before[key(repo.GetUrl(), repo.GetIssue())]; known {
			repo = earlier[at]
		}
		add(repo, item.GetRepository(), false)
		if f.items == nil {
			f.items = map[string]*pb.Item{}
		}
		// An issue that has been begun keeps the text that was vouched for.
		if id := key(repo.GetUrl(), repo.GetIssue()); item.GetIssue() > 0 && (item.GetSkipped() == "" || f.items[id].GetTitle() == "") {
			f.items[id] = item
		}
	}
	for _, repo := range earlier {
		if unlisted := relisted || repo.GetUnlisted(); !unlisted || repo.GetState() == Running || repo.GetCommit() != "" {
			add(repo, repo.GetUrl(), unlisted)
		}
	}
	f.names = names(f.Repos)
}

// startsOver reports whether the round that is opening does an item again.
func (f *Fold) startsOver(repo *pb.Repo) bool {
	request, state, pull := f.Request, repo.GetState(), f.Publication(repo).GetPullRequest().GetState()
	switch {
	case state == Running || !Chosen(request, repo):
		return false
	case request.GetRedo(), state == Pending, state == Failed && request.GetRetryFailed():
		return true
	case repo.GetIssue() > 0: // each issue is done once, but one that was skipped may have been labelled again
		return state == Skipped && request.GetRelisted()
	}
	ended := pull == pb.PullRequestState_PULL_REQUEST_STATE_MERGED || f.Publication(repo).GetObsolete()
	return request.GetScheduled() && (state != Changed || ended && f.Publication(repo).GetCommit() == repo.GetCommit()) && pull != Open
}

// Reset returns an item as it is before an attempt, but for what it has cost and the feedback that it has answered.
func Reset(repo *pb.Repo) *pb.Repo {
	fresh := &pb.Repo{Url: repo.GetUrl(), Issue: repo.GetIssue(), State: Pending, CostUsd: repo.GetCostUsd(), Unpriced: repo.GetUnpriced(), Unlisted: repo.GetUnlisted()}
	if answered := repo.GetFollowing().GetAnswered(); len(answered) > 0 {
		fresh.Following = &pb.Following{Answered: answered}
	}
	return fresh
}

// Publication returns what is known to be published of an item, or nil.
func (f *Fold) Publication(repo *pb.Repo) *pb.Publication {
	return f.publications[WithIssue(repo.GetUrl(), repo.GetIssue())]
}

// Learn takes in what a toolhost has published or seen.
func (f *Fold) Learn(publication *pb.Publication) {
	if f.publications == nil {
		f.publications = map[string]*pb.Publication{}
	}
	f.publications[WithIssue(publication.GetRepository(), publication.GetIssue())] = publication
}

// Issue returns the issue that an item stands for, or nil.
func (f *Fold) Issue(repo *pb.Repo) *pb.Item { return f.items[key(repo.GetUrl(), repo.GetIssue())] }

// Position returns where an item is in Repos.
func (f *Fold) Position(repo *pb.Repo) int { return f.positions[key(repo.GetUrl(), repo.GetIssue())] }

func (f *Fold) put(repo *pb.Repo) {
	at, known := f.positions[key(repo.GetUrl(), repo.GetIssue())]
	if !known {
		return
	}
	repaired := repo.GetFollowing().GetRepair() != nil
	if repo.GetState() == Running && !repaired {
		f.Started++
	} else if repo.GetState() == Skipped && f.Repos[at].GetState() == Running { // it does not count against a trial's limit
		f.Started--
	}
	f.idleUntil = nil
	f.Dollars += repo.GetCostUsd() - f.Repos[at].GetCostUsd()
	f.countAgent(f.Repos[at], -1)
	f.countAgent(repo, +1)
	f.Repos[at] = repo
	switch repo.GetState() {
	case Failed:
		f.series++
		f.FailedInARow = max(f.FailedInARow, f.series)
	case Changed, Unchanged:
		f.series = 0
	}
}

// MeanAgentCost returns the mean cost of the repositories in which an agent has finished, or zero.
func (f *Fold) MeanAgentCost() float64 { return f.agentDollars / float64(max(1, f.agentRepos)) }

// countAgent adds a repository to the mean, or with a weight of -1 takes it out.
func (f *Fold) countAgent(repo *pb.Repo, weight int) {
	if repo.GetByAgent() && repo.GetState() > Running {
		f.agentRepos += weight
		f.agentDollars += float64(weight) * repo.GetCostUsd()
	}
}

// Report returns the campaign as far as its log can tell.
func (f *Fold) Report() *pb.Campaign {
	report := &pb.Campaign{
		Name: f.Request.GetName(), Request: f.Request, Round: f.Round, Repos: slices.Clone(f.Repos), CostUsd: new(f.Dollars),
		Status: pb.Status_STATUS_RUNNING, Reason: f.Ended.GetReason(), StartedAt: f.startedAt, UpdatedAt: f.updatedAt,
		Owner: f.owner, IdleUntil: f.idleUntil, Stopped: f.Ended.GetStopped(), Failed: f.Ended.GetFailed(),
	}
	if f.Ended != nil {
		report.Status, report.IdleUntil = pb.Status_STATUS_FINISHED, nil
	}
	for i, repo := range f.Repos {
		if repo.GetUnpriced() {
			report.CostUsd = nil
		}
		report.Repos[i] = With(repo, f.Publication(repo))
		report.Repos[i].Name = f.names[i]
	}
	return report
}

// Count returns how many repositories are in each state.
func Count(repos []*pb.Repo) map[pb.RepoState]int {
	counts := map[pb.RepoState]int{}
	for _, repo := range repos {
		counts[repo.GetState()]++
	}
	return counts
}

// The limits of a campaign, and the defaults of one that sets none.
const (
	MaxRepositories    = 20_000
	MaxConcurrency     = 256
	DefaultConcurrency = 8
	DefaultMaxFailures = 5
	// DefaultInterval keeps a poll of a thousand pull requests within GitHub's limit on requests a minute.
	DefaultInterval = 5 * time.Minute
)

// Branch returns the branch that a campaign's commits are published on.
func Branch(request *pb.CampaignRequest) string {
	return cmp.Or(request.GetTask().GetCheckout().GetBranch(), "errand/"+request.GetName())
}

// OpenedTime returns when the latest round, or its latest scheduled pass, began.
func (f *Fold) OpenedTime() time.Time { return f.startedAt.AsTime() }

// IsIdle reports whether the log says that the round waits, and will still for a while.
func (f *Fold) IsIdle() bool { return f.idleUntil.AsTime().After(time.Now()) }
