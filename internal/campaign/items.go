package campaign

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// WithIssue adds an issue's number, if there is one, to a repository's URL or name.
func WithIssue(repository string, issue int64) string {
	if issue == 0 {
		return repository
	}
	return fmt.Sprint(repository, "#", issue)
}

func key(repository string, issue int64) string { return WithIssue(remote.Identity(repository), issue) }

// Called reports whether a name is an item's, with or without its issue.
func Called(repo *pb.Repo, name string) bool {
	name, number, _ := strings.Cut(name, "#")
	return (number == "" || number == fmt.Sprint(repo.GetIssue())) && remote.Called(repo.GetUrl(), name)
}

// names gives each item its owner and name, and more of its path where two would be alike.
func names(repos []*pb.Repo) []string {
	end := func(repo *pb.Repo, count int) string {
		address, _ := remote.Parse(repo.GetUrl()) // it was checked when it was stored
		parts := strings.Split(path.Join(address.Host, address.Project()), "/")
		return WithIssue(path.Join(parts[max(0, len(parts)-count):]...), repo.GetIssue())
	}
	const usual, longest = 2, 20
	all := make([]string, len(repos))
	for count, alike := usual, map[string]int{"": 2}; count < longest && len(alike) > 0; count++ {
		next := map[string]int{}
		for i, repo := range repos {
			if alike[all[i]] > 1 {
				all[i] = end(repo, count)
				next[all[i]]++
			}
		}
		maps.DeleteFunc(next, func(_ string, n int) bool { return n == 1 })
		alike = next
	}
	return all
}

// OverrideFor returns the settings that one repository has of its own, or nil.
func OverrideFor(request *pb.CampaignRequest, repo *pb.Repo) *pb.Override {
	for _, override := range request.GetOverrides() {
		if Called(repo, override.GetRepository()) {
			return override
		}
	}
	return nil
}

// Chosen reports whether a round's --only takes an item in.
func Chosen(request *pb.CampaignRequest, repo *pb.Repo) bool {
	return len(request.GetOnly()) == 0 || slices.ContainsFunc(request.GetOnly(), func(name string) bool { return Called(repo, name) })
}

// BranchOf returns the branch that an item's commits are published on.
func BranchOf(request *pb.CampaignRequest, repo *pb.Repo) string {
	if repo.GetIssue() > 0 {
		return fmt.Sprint(Branch(request), "-", repo.GetIssue())
	}
	return Branch(request)
}

// WasTrial is why a round with --limit or --only leaves items unreached.
const WasTrial = "this round was for some of them only"
