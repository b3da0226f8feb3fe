package campaign

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Open is the state of a pull request that has not ended.
const Open = pb.PullRequestState_PULL_REQUEST_STATE_OPEN

// What can wait to be published, as Repo.waiting has it.
const (
	waitingCommit  = "commit"
	waitingReply   = "reply"
	waitingClosing = "closing"
)

// Declined reports whether a person has closed an item's pull request.
func Declined(publication *pb.Publication) bool {
	return publication.GetPullRequest().GetState() == pb.PullRequestState_PULL_REQUEST_STATE_CLOSED && !publication.GetObsolete()
}

// WasDeclined is why an item is not worked on again.
const WasDeclined = "a person has closed its pull request"

// With returns an item with what was last published of it, which may be an earlier attempt's commit.
func With(repo *pb.Repo, publication *pb.Publication) *pb.Repo {
	repo = proto.CloneOf(repo)
	pull, following := publication.GetPullRequest(), repo.GetFollowing()
	repo.PullRequestUrl, repo.PullRequestState, repo.Waiting = pull.GetUrl(), pull.GetState(), nil
	repo.Ci, repo.Review, repo.Conflict, repo.Note = 0, 0, false, ""
	if repo.GetCommit() != "" && repo.GetState() != Running {
		repo.Error = publication.GetError()
		switch {
		case repo.GetCommit() == publication.GetCommit():
			repo.State, repo.PublishedBy = Published, publication.GetPublishedBy()
		case Declined(publication) && repo.GetBranch() == publication.GetBranch():
			repo.State, repo.Error = Skipped, WasDeclined
		case pull != nil && pull.GetState() != Open && following.GetRepair().GetTask() == repo.GetTask(): // a repair that came too late
			repo.State, repo.Commit, repo.Task = Published, publication.GetCommit(), following.GetRepair().GetBefore().GetTask()
		}
	}
	if repo.GetState() == Changed {
		repo.Waiting = []string{waitingCommit}
	}
	if publication.GetObsolete() {
		repo.Note = "nothing was left to change"
	}
	if pull.GetState() != Open {
		return repo
	}
	repo.Ci, repo.Review, repo.Conflict, repo.Note = pull.GetCi(), pull.GetReview(), pull.GetConflict(), cmp.Or(following.GetNote(), pull.GetNote())
	if following.GetReply() != "" && following.GetReply() != publication.GetReplied() {
		repo.Waiting = append(repo.Waiting, waitingReply)
	}
	if following.GetObsolete() {
		repo.Waiting = append(repo.Waiting, waitingClosing)
	}
	return repo
}

// Order returns what publishes all that waits for an item.
func Order(name string, repo *pb.Repo) *pb.Publish {
	order := &pb.Publish{Campaign: name, Repository: repo.GetUrl(), Issue: repo.GetIssue(), Commit: repo.GetCommit()}
	if slices.Contains(repo.GetWaiting(), waitingReply) {
		order.Reply = repo.GetFollowing().GetReply()
	}
	order.Close = slices.Contains(repo.GetWaiting(), waitingClosing)
	order.Obsolete = order.GetClose()
	return order
}

// NotReady says why an open pull request is not merged. It is empty if it is green, and approved as it stands.
func NotReady(pull *pb.PullRequest) string {
	switch {
	case pull.GetDraft():
		return "it is a draft"
	case pull.GetConflict():
		return "it has a conflict"
	case pull.GetCi() != pb.CiState_CI_STATE_PASSED:
		return "it is not green"
	case pull.GetReview() != pb.ReviewState_REVIEW_STATE_APPROVED:
		return "its latest commit is not approved"
	}
	return ""
}

// Unfinished reports whether an item has something that forgetting the campaign would abandon.
func Unfinished(repo *pb.Repo) bool {
	return repo.GetPullRequestState() == Open || repo.GetState() == Changed
}
