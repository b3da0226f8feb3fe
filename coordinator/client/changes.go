package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	changePrefix = "change_"
	// reposAtOnce hides the round trips to the broker, and to remotes, in a campaign of thousands.
	reposAtOnce = 8
)

// Changes returns each distinct change of a campaign once, with its repositories, the most common first.
// Names keep to some repositories, as for [Client.Publish].
func (c *Client) Changes(ctx context.Context, name string, names ...string) (*pb.ChangeList, error) {
	repos, err := c.chooseRepos(ctx, name, names, hasCommit)
	if err != nil {
		return nil, err
	}
	return c.changesOf(ctx, repos)
}

func (c *Client) changesOf(ctx context.Context, repos []*pb.Repo) (*pb.ChangeList, error) {
	type example struct {
		position int
		patches  []*pb.Patch
	}
	var mu sync.Mutex
	keys, examples := make([][sha256.Size]byte, len(repos)), map[[sha256.Size]byte]example{}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(reposAtOnce)
	for i, repo := range repos {
		readers.Go(func() error {
			patches, err := c.committed(ctx, repo)
			keys[i] = diffFingerprint(patches)
			mu.Lock()
			defer mu.Unlock()
			if known, seen := examples[keys[i]]; !seen || i < known.position {
				examples[keys[i]] = example{i, patches}
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	list, changes := new(pb.ChangeList), map[[sha256.Size]byte]*pb.Change{}
	for i, repo := range repos {
		if changes[keys[i]] == nil {
			changes[keys[i]] = &pb.Change{Patches: examples[keys[i]].patches}
			list.Changes = append(list.Changes, changes[keys[i]])
		}
		changes[keys[i]].Repos = append(changes[keys[i]].Repos, repo)
	}
	for _, change := range list.GetChanges() {
		var commits []string
		for _, repo := range change.GetRepos() {
			commits = append(commits, Shown(repo))
		}
		change.Id = changePrefix + ids.Digest(strings.Join(commits, "\n"))
	}
	slices.SortStableFunc(list.Changes, func(a, b *pb.Change) int { return len(b.GetRepos()) - len(a.GetRepos()) })
	return list, nil
}

// committed returns the diffs of a repository's commit, by path. There are none once its task has been pruned.
func (c *Client) committed(ctx context.Context, repo *pb.Repo) (patches []*pb.Patch, err error) {
	proposals, err := c.proposals(ctx, bus.Proposals(repo.GetTask()))
	slices.SortFunc(proposals, func(a, b *pb.Proposal) int { return cmp.Compare(a.GetPath(), b.GetPath()) })
	for _, proposal := range proposals {
		if err == nil && proposal.GetCommit() == repo.GetCommit() {
			shown := &pb.Patch{Proposal: proposal}
			shown.Diff, err = patch.Of(ctx, c.bus, proposal)
			patches = append(patches, shown)
		}
	}
	return patches, err
}

// diffFingerprint is a hash of diffs less their line numbers and the lines around the changes.
func diffFingerprint(patches []*pb.Patch) (key [sha256.Size]byte) {
	sum := sha256.New()
	for _, shown := range patches {
		for line := range bytes.Lines(shown.GetDiff()) {
			if line[0] != ' ' && !bytes.HasPrefix(line, []byte("@@ ")) {
				sum.Write(line)
			}
		}
	}
	sum.Sum(key[:0])
	return key
}

// Shown names a repository with its commit. [Client.Publish] refuses that if the repository has another by then.
func Shown(repo *pb.Repo) string {
	return campaign.WithIssue(repo.GetUrl(), repo.GetIssue()) + revisionMark + repo.GetCommit()
}

func hasCommit(repo *pb.Repo) bool {
	return repo.GetCommit() != "" && repo.GetState() != campaign.Skipped && repo.GetState() != campaign.Running || len(repo.GetWaiting()) > 0
}

func hasOpenPull(repo *pb.Repo) bool { return repo.GetPullRequestState() == campaign.Open }

// chooseRepos returns those of a campaign's named repositories that qualify or, with no names, of all that are listed or have an open pull request.
func (c *Client) chooseRepos(ctx context.Context, name string, names []string, qualifies func(*pb.Repo) bool) ([]*pb.Repo, error) {
	current, err := c.Campaign(ctx, name)
	if err != nil {
		return nil, err
	}
	committed := slices.DeleteFunc(slices.Clone(current.GetRepos()), func(repo *pb.Repo) bool { return !qualifies(repo) })
	listed := slices.DeleteFunc(slices.Clone(committed), func(repo *pb.Repo) bool { return repo.GetUnlisted() && !hasOpenPull(repo) })
	if len(names) == 0 {
		return listed, nil
	}
	known := map[string][]*pb.Repo{}
	for _, repo := range current.GetRepos() {
		short := remote.Name(repo.GetUrl())
		aliases := []string{repo.GetName()}
		for _, alias := range []string{repo.GetUrl(), short, short[strings.LastIndexByte(short, '/')+1:]} {
			aliases = append(aliases, campaign.WithIssue(alias, repo.GetIssue()))
		}
		for _, alias := range slices.Compact(slices.Sorted(slices.Values(aliases))) {
			known[alias] = append(known[alias], repo)
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return ids.Whole(name, changePrefix) }) {
		changes, err := c.changesOf(ctx, listed)
		if err != nil {
			return nil, err
		}
		for _, change := range changes.GetChanges() {
			known[change.GetId()] = change.GetRepos()
		}
	}
	chosen := map[*pb.Repo]bool{}
	for _, wanted := range names {
		repos, err := reposCalled(wanted, known)
		if err != nil {
			return nil, err
		}
		for _, repo := range repos {
			chosen[repo] = true
		}
	}
	return slices.DeleteFunc(committed, func(repo *pb.Repo) bool { return !chosen[repo] }), nil
}

// shortestCommit is as few digits as git shows of one.
const shortestCommit = 7

func reposCalled(name string, known map[string][]*pb.Repo) ([]*pb.Repo, error) {
	var commit string
	if at := strings.LastIndex(name, revisionMark); at > 0 && known[name] == nil && len(name)-at > shortestCommit && known[name[:at]] != nil {
		name, commit = name[:at], name[at+1:]
	}
	switch repos := known[name]; {
	case ids.Whole(name, changePrefix) && repos == nil:
		return nil, errorf(ErrRefused, "%s is no longer as it was shown: look again with 'errand campaign diff'", name)
	case ids.Whole(name, changePrefix):
		return repos, nil
	case repos == nil:
		return nil, errorf(ErrInvalid, "the campaign has no repository %q", text.Clip(name, 200))
	case len(repos) > 1:
		return nil, errorf(ErrInvalid, "%s could be %s or %s: give the whole URL", name, repos[0].GetUrl(), repos[1].GetUrl())
	case !strings.HasPrefix(repos[0].GetCommit(), commit):
		return nil, errorf(ErrRefused, "%s no longer has the commit that was shown: look at it again", name)
	case repos[0].GetCommit() == "" && !hasOpenPull(repos[0]):
		return nil, errorf(ErrRefused, "%s is %s, and has no commit%s", name, report.RepoState(repos[0].GetState()), attemptOf(repos[0]))
	default:
		return repos, nil
	}
}

func attemptOf(repo *pb.Repo) string {
	if repo.GetState() != campaign.Failed {
		return ""
	}
	return ". To see what was tried: errand diff " + repo.GetTask()
}
