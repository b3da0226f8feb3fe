package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/forge"
)

func (j *publishing) isOpen() bool {
	return j.now.GetPullRequest().GetState() == pb.PullRequestState_PULL_REQUEST_STATE_OPEN
}

// lookAtState learns only whether the pull request is still open. One that was closed may have been reopened.
func (j *publishing) lookAtState(ctx context.Context) (forge.Pull, error) {
	if j.now.GetPullRequest() == nil || j.noForge != nil {
		return forge.Pull{}, nil
	}
	pull, err := j.project.Get(ctx, j.now.GetPullRequest().GetNumber())
	if err == nil && pull.GetState() != j.now.GetPullRequest().GetState() {
		j.now.PullRequest = pull.PullRequest
	}
	return pull, err
}

// look learns all of the pull request's state.
func (j *publishing) look(ctx context.Context) (forge.Pull, error) {
	known := j.now.GetPullRequest()
	if known == nil {
		return forge.Pull{}, nil
	} else if j.noForge != nil {
		return forge.Pull{}, j.noForge
	}
	pull, err := j.project.Observe(ctx, known.GetNumber())
	if err == nil && pull.Unmergeable && pull.GetState() == pb.PullRequestState_PULL_REQUEST_STATE_OPEN {
		err = j.confirmConflict(ctx, pull.PullRequest, known)
	}
	if err == nil {
		j.now.PullRequest = pull.PullRequest
	}
	return pull, err
}

// confirmConflict asks git, once for each pair of commits.
func (j *publishing) confirmConflict(ctx context.Context, pull, known *pb.PullRequest) error {
	head, err := j.remote.Tip(ctx, j.now.GetBranch()) // a forge can lag behind a push
	if err != nil || head != pull.GetHead() || remote.CheckBranch(pull.GetBase()) != nil {
		return err
	}
	base, err := j.remote.Tip(ctx, pull.GetBase())
	if err != nil || base == "" {
		return err
	}
	pull.Compared, pull.Conflict, pull.Empty = head+" "+base, known.GetConflict(), known.GetEmpty()
	if pull.GetCompared() != known.GetCompared() {
		pull.Conflict, pull.Empty, err = j.remote.Compare(ctx, j.Folder, head, base)
	}
	return err
}

// propose opens the pull request, or brings up to date what nobody has edited of it.
func (j *publishing) propose(ctx context.Context, task *taskstate.Fold) error {
	made, options := task.Opened.GetCatalog().GetCheckout(), j.order.GetOptions()
	wanted := forge.Proposal{
		Branch: made.GetBranch(), Title: report.Title(task.Opened.GetTask()), Draft: options.GetDraft(),
		Body: report.PullRequestBody(task, options.GetBody(), cmp.Or(j.now.GetPublishedBy(), options.GetApprover())),
	}
	pull, err := j.lookAtState(ctx)
	switch {
	case err != nil:
	case pull.PullRequest == nil:
		err = j.open(ctx, wanted, made.GetBase())
	case j.now.GetDescribed() != j.order.GetCommit() || options.GetBody() != "":
		err = j.update(ctx, pull, wanted)
	}
	if err != nil {
		return err
	}
	j.now.Described = j.order.GetCommit()
	asked := fmt.Sprint(options.GetReviewers(), options.GetLabels())
	if err := j.record(ctx); err != nil || j.now.GetDecorated() == asked { // once, or it would undo a person's removing them
		return err
	}
	if err := j.project.Decorate(ctx, j.now.GetPullRequest().GetNumber(), options.GetReviewers(), options.GetLabels()); err != nil {
		return fmt.Errorf("it is open, without all its reviewers and labels: %w", err)
	}
	j.now.Decorated = asked
	return nil
}

func (j *publishing) open(ctx context.Context, wanted forge.Proposal, base string) error {
	// A campaign can start from a tag, and a pull request needs a branch.
	if tip, err := j.remote.Tip(ctx, base); err != nil {
		return err
	} else if wanted.Base = base; tip == "" {
		repository, err := j.project.Repository(ctx)
		if err != nil {
			return err
		}
		wanted.Base = repository.DefaultBranch
	}
	j.now.Acting = "open a pull request"
	if err := j.record(ctx); err != nil {
		return err
	}
	pull, own, err := j.project.Open(ctx, wanted)
	if err != nil {
		return err
	}
	j.now.PullRequest, j.now.Acting, j.now.TitleDigest, j.now.BodyDigest, j.now.Decorated = pull.PullRequest, "", "", "", ""
	if own {
		j.now.TitleDigest, j.now.BodyDigest = forge.Digest(pull.Title), forge.Digest(pull.Body)
	}
	return nil
}

func (j *publishing) update(ctx context.Context, pull forge.Pull, wanted forge.Proposal) error {
	ownTitle, ownBody := forge.Digest(pull.Title) == j.now.GetTitleDigest(), forge.Digest(pull.Body) == j.now.GetBodyDigest()
	if !ownTitle {
		wanted.Title = pull.Title
	}
	if !ownBody {
		wanted.Body = pull.Body
	}
	if wanted.Title == pull.Title && forge.Digest(wanted.Body) == forge.Digest(pull.Body) {
		return nil
	}
	pull, err := j.project.Update(ctx, pull, wanted.Title, wanted.Body)
	if err == nil && ownTitle {
		j.now.TitleDigest = forge.Digest(pull.Title)
	}
	if err == nil && ownBody {
		j.now.BodyDigest = forge.Digest(pull.Body)
	}
	return err
}

// act records what is about to be done to the forge, and does it.
func (j *publishing) act(ctx context.Context, what string, do func(number int64) error) error {
	// A repeat changes the record too, so that of two publishers only one goes on.
	j.now.Acting = what + " " + ids.Random()
	if err := j.record(ctx); err != nil {
		return err
	}
	err := do(j.now.GetPullRequest().GetNumber())
	j.now.Acting = ""
	return err
}

func (j *publishing) comment(ctx context.Context, key, body string) error {
	return j.act(ctx, "comment", func(number int64) error { return j.project.Comment(ctx, number, key, body) })
}

func (j *publishing) reply(ctx context.Context) error {
	id := j.order.GetReply()
	if j.now.GetReplied() == id {
		return nil
	}
	task, _, err := j.task(ctx, id)
	if err != nil {
		return err
	}
	commit := ""
	if task.Closed.GetCommit() != "" {
		commit = j.now.GetHead()
	}
	if err := j.comment(ctx, id, report.Reply(task, commit)); err != nil {
		return err
	}
	j.now.Replied = id
	return nil
}

func (j *publishing) close(ctx context.Context) error {
	if j.order.GetObsolete() {
		if err := j.comment(ctx, "obsolete", "Closing this: the base branch no longer needs the change."); err != nil {
			return err
		}
	}
	j.now.Obsolete, j.now.EndedBy = j.order.GetObsolete(), j.by
	if err := j.act(ctx, "close", func(number int64) error { return j.project.Close(ctx, number) }); err != nil {
		j.now.Obsolete, j.now.EndedBy = false, ""
		return err
	}
	_, err := j.lookAtState(ctx)
	return err
}

// merge does nothing unless the pull request, as it has just been seen, is ready.
func (j *publishing) merge(ctx context.Context, pull forge.Pull) error {
	if campaign.NotReady(pull.PullRequest) != "" {
		return nil
	}
	j.now.EndedBy = j.by
	failure := j.act(ctx, "merge", func(int64) error { return j.project.Merge(ctx, pull) })
	if errors.Is(failure, bus.ErrFenced) {
		return failure
	}
	_, err := j.lookAtState(ctx)
	if j.isOpen() {
		j.now.EndedBy = ""
		return cmp.Or(failure, err)
	}
	return err
}
