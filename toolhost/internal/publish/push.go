package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/change"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
)

// publishCommit pushes a task's commit, and opens or updates its pull request if the order asks for one.
func (j *publishing) publishCommit(ctx context.Context, id string) error {
	task, intent, err := j.task(ctx, id)
	switch {
	case err != nil:
		return err
	case intent == nil || task.Closed.GetCommit() != j.order.GetCommit():
		return fmt.Errorf("the campaign has made no commit %.12s for it", j.order.GetCommit())
	case j.order.GetPullRequest() && j.noForge != nil: // before the push, so that a missing token leaves nothing half done
		return j.noForge
	case j.order.GetRound() > 0 && j.now.GetCommit() != j.order.GetCommit():
		if err := needsPerson(intent); err != nil {
			return err
		}
	}
	made := task.Opened.GetCatalog().GetCheckout()
	if _, err := j.lookAtState(ctx); err != nil {
		return err
	}
	switch sameBranch := j.now.GetBranch() == made.GetBranch(); {
	case j.isOpen() && !sameBranch:
		return fmt.Errorf("its pull request from %s is still open: close that with 'errand campaign close', or go back to that --branch", j.now.GetBranch())
	case sameBranch && campaign.Declined(j.now), made.GetAmends() && !j.isOpen():
		return nil
	}
	// What people did to the branch after the push is kept: they may have added to it, or merged and deleted it.
	if j.now.GetCommit() != j.order.GetCommit() {
		if err := j.push(ctx, made, intent); err != nil {
			return err
		}
	}
	if !j.order.GetPullRequest() || made.GetAmends() || j.now.GetPullRequest() != nil && !j.isOpen() {
		return nil
	}
	if err := j.propose(ctx, task); err != nil {
		return fmt.Errorf("the branch is pushed, but its pull request failed: %w", err)
	}
	return nil
}

// needsPerson says why a commit is not pushed on a leave that was given beforehand, if it is not.
func needsPerson(intent *pb.Intent) error {
	for _, proposal := range intent.GetProposals() {
		paths := []string{proposal.GetPath()}
		for _, commit := range proposal.GetGit().GetCommits() {
			paths = append(paths, commit.GetPaths()...)
		}
		if proposal.GetAddsSecret() || proposal.GetAddsMask() {
			return fmt.Errorf("it waits for a person, since %s adds a secret or the mask of one", proposal.GetPath())
		}
		if at := slices.IndexFunc(paths, func(path string) bool { return change.IsCI(path) || definitions.Instructs(path) }); at >= 0 {
			return fmt.Errorf("it waits for a person, since %s configures CI or instructs agents", paths[at])
		}
	}
	return nil
}

func (j *publishing) push(ctx context.Context, made *pb.Checkout, intent *pb.Intent) error {
	// The commit before its remote's tip: if another publisher gets in between, the record or the lease stops this one.
	out, err := j.remote.Remake(ctx, j.Folder, j.Bus, intent)
	if err != nil {
		return err
	}
	defer out.Remove()
	tip, err := j.remote.Tip(ctx, made.GetBranch())
	if err != nil {
		return err
	}
	parent, pull := intent.GetCommit().GetParent(), j.now.GetPullRequest()
	own, sameBranch := tip != "" && slices.Contains(j.pushed, tip), j.now.GetBranch() == made.GetBranch()
	merged := sameBranch && pull.GetState() == pb.PullRequestState_PULL_REQUEST_STATE_MERGED
	done := tip == out.Hash
	// The same files again would only lose the branch its green CI and its approvals. After a crash they may be this very commit, signed.
	if own && !done && !merged && (!made.GetAmends() || tip != parent) {
		if done, err = out.SameFiles(ctx, tip); err != nil {
			return err
		}
	}
	switch {
	case done:
		out.Hash = tip
	case made.GetAmends() && tip != parent:
		return fmt.Errorf("the branch %s has moved since this commit was made: 'errand campaign follow' makes it again", made.GetBranch())
	case !made.GetAmends() && tip != "" && (!merged || tip != pull.GetHead()) && (!own || sameBranch && j.now.GetShared()):
		return fmt.Errorf("the branch %s has a commit that this campaign did not make, and is left alone: 'errand campaign follow' adds to it, or you can delete it", made.GetBranch())
	case j.overtaken && j.now.GetPushingFor() != "" && j.now.GetPushingFor() != j.order.GetCommit(): // which may be the newer one
		return errors.New("another of its commits was being published at the same time: look at it, and publish again")
	default:
		if err := j.send(ctx, out, made.GetBranch(), tip); err != nil {
			return err
		}
	}
	if !sameBranch || !j.isOpen() { // that was an earlier commit's
		j.now.PullRequest, j.now.Obsolete, j.now.EndedBy, j.now.Shared, j.now.Amended = nil, false, "", false, false
	}
	if made.GetAmends() {
		j.now.Amended, j.now.Shared = true, j.now.GetShared() || !slices.Contains(j.pushed, parent)
	} else if !done {
		j.now.Amended, j.now.Shared = false, false
	}
	if j.isOpen() && j.now.GetPullRequest().GetHead() != out.Hash { // what was known of it is of the commit before
		j.now.PullRequest = &pb.PullRequest{Number: pull.GetNumber(), Url: pull.GetUrl(), State: pull.GetState(), Base: pull.GetBase(), Draft: pull.GetDraft(), Head: out.Hash}
	}
	j.now.Commit, j.now.Head, j.now.Branch, j.now.Pushing, j.now.PushingFor = j.order.GetCommit(), out.Hash, made.GetBranch(), "", ""
	j.now.PublishedBy = cmp.Or(j.by, j.now.GetPublishedBy())
	return j.record(ctx)
}

func (j *publishing) send(ctx context.Context, out *checkout.Outgoing, branch, tip string) error {
	if err := out.Sign(ctx); err != nil {
		return err
	}
	j.now.Pushing, j.now.PushingFor, j.now.PublishedBy = out.Hash, j.order.GetCommit(), j.by
	if err := j.record(ctx); err != nil {
		return err
	}
	err := out.Push(ctx, branch, tip, j.Secrets)
	if err != nil {
		if now, _ := j.remote.Tip(ctx, branch); now == out.Hash { // another publisher was faster, or the answer was lost
			return nil
		}
	}
	return err
}
