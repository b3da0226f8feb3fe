// Package publish takes a campaign's commits to their remotes and forges.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/forge"
)

// Publisher pushes commits that are in the log, and opens their pull requests.
type Publisher struct {
	Bus    *bus.Bus
	Forges *forge.Forges
	// Folder is where a commit is made again before it is pushed.
	Folder checkout.Folder
}

// Publish carries out a user's order for one task's commit. It can be repeated from any point: it looks at the remote before each step.
func (p Publisher) Publish(ctx context.Context, task string, order *pb.Publish, by string) (*pb.GateResponse, error) {
	for overtaken := false; ; overtaken = true {
		job := &publishing{Publisher: p, order: order, by: by, overtaken: overtaken}
		if response, err := job.run(ctx, task); !errors.Is(err, bus.ErrFenced) {
			return response, err
		}
	}
}

func refusal(ctx context.Context, cause error) (*pb.GateResponse, error) {
	return &pb.GateResponse{Refusal: strings.ToValidUTF8(cause.Error(), "\uFFFD")}, ctx.Err()
}

// publishing is one order for one repository.
type publishing struct {
	Publisher
	order   *pb.Publish
	by      string
	journal *bus.Appender
	// overtaken holds if it starts over, because another has added to the record meanwhile.
	overtaken bool
	// recorded is what the log has, and now what has happened since.
	recorded, now *pb.Publication
	// pushed are the commits that the campaign has ever begun to push there.
	pushed []string
}

func (j *publishing) run(ctx context.Context, task string) (*pb.GateResponse, error) {
	if err := j.recall(ctx); err != nil {
		return nil, err
	}
	var failure error
	switch commit := j.order.GetCommit(); {
	case commit == "":
		failure = j.look(ctx)
		if failure != nil { // the earlier record is kept
			return refusal(ctx, failure)
		}
	case j.overtaken && cmp.Or(j.now.GetPushing(), j.now.GetCommit(), commit) != commit: // which may be the newer one
		return refusal(ctx, errors.New("another of its commits was being published at the same time: look at it, and publish again"))
	default:
		j.now.Error = ""
		failure = j.carryOut(ctx, task)
	}
	if ctx.Err() != nil || errors.Is(failure, bus.ErrFenced) {
		return nil, cmp.Or(ctx.Err(), failure)
	} else if failure != nil {
		j.now.Error = strings.ToValidUTF8(failure.Error(), "\uFFFD")
	}
	return &pb.GateResponse{Publication: j.now}, j.record(ctx)
}

func (j *publishing) recall(ctx context.Context) error {
	j.recorded = &pb.Publication{Repository: j.order.GetRepository()}
	subject := bus.Publications(ids.Campaign(j.order.GetCampaign()), j.order.GetRepository())
	last, err := j.Bus.Read(ctx, subject, 0, func(event *pb.Event) error {
		if publication := event.GetPublication(); publication != nil {
			j.recorded, j.pushed = publication, append(j.pushed, publication.GetPushing())
		}
		return nil
	})
	j.now, j.journal = proto.CloneOf(j.recorded), j.Bus.Appender(subject, last)
	return err
}

func (j *publishing) record(ctx context.Context) error {
	if proto.Equal(j.now, j.recorded) {
		return nil
	}
	j.recorded = proto.CloneOf(j.now)
	if err := j.journal.Append(ctx, &pb.Event{Kind: &pb.Event_Publication{Publication: j.recorded}}); err != nil {
		return err
	}
	return j.Bus.Sync() // a commit that the log had lost would count as somebody else's on the branch
}

// look learns the state of a pull request.
func (j *publishing) look(ctx context.Context) error {
	if j.now.GetPullRequest() == nil {
		return nil
	}
	project, err := j.Forges.Project(j.order.GetRepository())
	if err != nil {
		return err
	}
	current, err := project.Look(ctx, j.now.GetPullRequest().GetNumber())
	if err == nil {
		j.now.PullRequest = current
	}
	return err
}

func (j *publishing) carryOut(ctx context.Context, id string) error {
	task, intent, err := j.committed(ctx, id)
	if err != nil {
		return err
	}
	made := task.Opened.GetCatalog().GetCheckout()
	var project *forge.Project
	if j.order.GetPullRequest() { // before the push, so that a missing token leaves nothing half done
		if project, err = j.Forges.Project(j.order.GetRepository()); err != nil {
			return err
		}
	}
	// What people did to the branch after the push is kept: they may have added to it, or merged and deleted it.
	if j.now.GetCommit() != j.order.GetCommit() {
		if !j.overtaken || j.now.GetPushing() != j.order.GetCommit() { // or two publishers would overtake each other for ever
			j.now.Pushing, j.now.PublishedBy = j.order.GetCommit(), j.by
		}
		if err := j.record(ctx); err != nil {
			return err
		}
		remote := checkout.Remote{URL: j.order.GetRepository(), Token: j.Forges.Token(j.order.GetRepository())}
		if err := remote.Push(ctx, j.Folder, checkout.Push{
			Branch: made.GetBranch(), Commit: j.order.GetCommit(), Parent: intent.GetCommit().GetParent(), Own: j.pushed,
			Store: func(files *checkout.Checkout) error { return files.Remake(ctx, j.Bus, intent) },
		}); err != nil {
			return err
		}
		if j.now.GetBranch() != made.GetBranch() || j.look(ctx) == nil && j.now.GetPullRequest().GetState() != pb.PullRequestState_PULL_REQUEST_STATE_OPEN {
			j.now.PullRequest = nil // that was an earlier commit's
		}
		j.now.Commit, j.now.Branch, j.now.Pushing = j.order.GetCommit(), made.GetBranch(), ""
		if err := j.record(ctx); err != nil {
			return err
		}
	} else if project != nil {
		if err := j.look(ctx); err != nil {
			return err
		}
	}
	if earlier := j.now.GetPullRequest(); project == nil || earlier != nil && earlier.GetState() != pb.PullRequestState_PULL_REQUEST_STATE_OPEN {
		return nil
	}
	opened, err := project.Propose(ctx, forge.Proposal{
		Branch: made.GetBranch(), Base: made.GetBase(), Title: report.Title(task.Opened.GetTask()), Body: report.PullRequestBody(task),
	})
	if err != nil {
		return fmt.Errorf("the branch is pushed, but its pull request failed: %w", err)
	}
	j.now.PullRequest = opened
	return nil
}

// committed returns a task and the intent of its commit, if the log has them as the order names them.
func (j *publishing) committed(ctx context.Context, id string) (task *taskstate.Fold, intent *pb.Intent, err error) {
	task = taskstate.NewFold(id)
	_, err = j.Bus.Read(ctx, bus.TaskLog(id), 0, func(event *pb.Event) error {
		task.Apply(event)
		if event.GetIntent().GetCommit().GetHash() == j.order.GetCommit() {
			intent = event.GetIntent()
		}
		return nil
	})
	switch request := task.Opened.GetTask(); {
	case err != nil:
	case request == nil:
		err = errors.New("its task has been pruned: run the campaign again with --redo")
	case intent == nil || task.Closed.GetCommit() != j.order.GetCommit() ||
		request.GetCampaign() != j.order.GetCampaign() || request.GetCheckout().GetRepository() != j.order.GetRepository():
		err = fmt.Errorf("the campaign has made no commit %.12s for it", j.order.GetCommit())
	}
	return task, intent, err
}
