// Package campaign folds a campaign's events into its state.
package campaign

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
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
	// FailedInARow is the longest series of failures in this round.
	FailedInARow int32
	// Dollars is what the attempts that have ended cost.
	Dollars float64
	Claims  taskstate.Claims
	// Last is the sequence of the journal's latest event.
	Last uint64

	positions            map[string]int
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
		f.OpenedAt, f.startedAt = event.GetSequence(), event.GetTime()
	case *pb.Event_Repo:
		f.put(kind.Repo)
	case *pb.Event_RoundEnded:
		f.Ended = kind.RoundEnded
	case *pb.Event_Publication:
		if f.publications == nil {
			f.publications = map[string]*pb.Publication{}
		}
		f.publications[kind.Publication.GetRepository()] = kind.Publication
	}
}

// Open begins a round. A repository that its list leaves out stays, at the end, only if it has a commit or is running.
func (f *Fold) Open(round int32, request *pb.CampaignRequest) {
	f.Request, f.Round, f.Ended, f.FailedInARow, f.series = proto.CloneOf(request), round, nil, 0, 0
	f.Request.Repositories = nil
	if request.GetRedo() {
		f.Redone = round
	}
	earlier, before := f.Repos, f.positions
	f.Repos, f.positions, f.agentRepos, f.agentDollars = nil, map[string]int{}, 0, 0
	add := func(repo *pb.Repo, url string, unlisted bool) {
		identity := remote.Identity(repo.GetUrl())
		if _, added := f.positions[identity]; added {
			return
		}
		if state := repo.GetState(); !unlisted && state != Running && (request.GetRedo() || state == Pending || state == Failed && request.GetRetryFailed()) {
			repo = Reset(repo)
			repo.Url = url
		}
		repo = proto.CloneOf(repo)
		repo.Unlisted, f.positions[identity], f.Repos = unlisted, len(f.Repos), append(f.Repos, repo)
		f.countAgent(repo, +1)
	}
	for _, url := range request.GetRepositories() {
		if at, known := before[remote.Identity(url)]; known {
			add(earlier[at], url, false)
		} else {
			add(&pb.Repo{Url: url, State: Pending}, url, false)
		}
	}
	for _, repo := range earlier {
		if unlisted := len(request.GetRepositories()) > 0 || repo.GetUnlisted(); !unlisted || repo.GetState() == Running || repo.GetCommit() != "" {
			add(repo, repo.GetUrl(), unlisted)
		}
	}
}

// Reset returns a repository as it is before an attempt, but for what it has cost.
func Reset(repo *pb.Repo) *pb.Repo {
	return &pb.Repo{Url: repo.GetUrl(), State: Pending, CostUsd: repo.GetCostUsd(), Unpriced: repo.GetUnpriced(), Unlisted: repo.GetUnlisted()}
}

func (f *Fold) put(repo *pb.Repo) {
	at, known := f.positions[remote.Identity(repo.GetUrl())]
	if !known {
		return
	}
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
	}
	if f.Ended != nil {
		report.Status = pb.Status_STATUS_FINISHED
	}
	for i, repo := range f.Repos {
		if repo.GetUnpriced() {
			report.CostUsd = nil
		}
		if publication := f.publications[repo.GetUrl()]; publication != nil {
			report.Repos[i] = With(repo, publication)
		}
	}
	return report
}

// With returns a repository with what was last published of it, which may be an earlier attempt's commit.
func With(repo *pb.Repo, publication *pb.Publication) *pb.Repo {
	repo = proto.CloneOf(repo)
	repo.PullRequestUrl, repo.PullRequestState = publication.GetPullRequest().GetUrl(), publication.GetPullRequest().GetState()
	if repo.GetCommit() != "" {
		repo.Error = publication.GetError()
		if repo.GetCommit() == publication.GetCommit() {
			repo.State, repo.PublishedBy = Published, publication.GetPublishedBy()
		}
	}
	return repo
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
)

// Branch returns the branch that a campaign's commits are published on.
func Branch(request *pb.CampaignRequest) string {
	return cmp.Or(request.GetTask().GetCheckout().GetBranch(), "errand/"+request.GetName())
}
