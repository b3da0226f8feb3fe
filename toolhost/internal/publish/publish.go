// Package publish takes a campaign's commits to their remotes, and does all that errand does to their pull requests.
//
// Every write is recorded before it is made, and each step looks at the remote or the forge first. So an
// order can be repeated from any point, and nothing is pushed, posted or merged twice.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/forge"
)

// Publisher carries orders out.
type Publisher struct {
	Bus    *bus.Bus
	Forges *forge.Forges
	// Folder is where a commit is made again before it is pushed.
	Folder checkout.Folder
	// Secrets names the variables that hold keys and tokens.
	Secrets []string
}

// Writes reports whether an order changes a remote or a forge.
func Writes(order *pb.Publish) bool {
	return order.GetCommit() != "" || order.GetReply() != "" || order.GetMerge() || order.GetClose()
}

// Publish carries out a user's order for one item. Task is the one that made its commit.
func (p Publisher) Publish(ctx context.Context, task string, order *pb.Publish, by string) (*pb.GateResponse, error) {
	for overtaken := false; ; overtaken = true {
		job := &publishing{Publisher: p, order: order, by: by, overtaken: overtaken}
		job.remote = checkout.Remote{URL: order.GetRepository(), Token: p.Forges.Token(order.GetRepository())}
		job.project, job.noForge = p.Forges.Project(order.GetRepository())
		if response, err := job.run(ctx, task); !errors.Is(err, bus.ErrFenced) {
			return response, err
		}
	}
}

func refusal(ctx context.Context, cause error) (*pb.GateResponse, error) {
	return &pb.GateResponse{Refusal: strings.ToValidUTF8(cause.Error(), "\uFFFD")}, ctx.Err()
}

// publishing is one order for one item.
type publishing struct {
	Publisher
	order  *pb.Publish
	by     string
	remote checkout.Remote
	// project is nil if there is no forge, and noForge then says why.
	project *forge.Project
	noForge error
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
	if !Writes(j.order) {
		return j.read(ctx)
	}
	j.now.Error = ""
	failure := j.carryOut(ctx, task)
	if ctx.Err() != nil || errors.Is(failure, bus.ErrFenced) {
		return nil, cmp.Or(ctx.Err(), failure)
	} else if failure != nil {
		j.now.Error = strings.ToValidUTF8(failure.Error(), "\uFFFD")
	}
	return &pb.GateResponse{Publication: j.now}, j.record(ctx)
}

// read keeps the earlier record if it fails.
func (j *publishing) read(ctx context.Context) (*pb.GateResponse, error) {
	if j.order.GetRound() == 0 { // somebody is waiting
		ctx = forge.Impatient(ctx)
	}
	response := &pb.GateResponse{Publication: j.now}
	_, err := j.look(ctx)
	if err == nil && j.order.GetLogs() && j.isOpen() {
		response.Logs, err = j.project.Logs(ctx, j.now.GetPullRequest().GetNumber())
	}
	if err != nil {
		return refusal(ctx, err)
	}
	return response, j.record(ctx)
}

func (j *publishing) carryOut(ctx context.Context, task string) error {
	if j.order.GetCommit() != "" {
		if err := j.publishCommit(ctx, task); err != nil {
			return err
		}
	}
	if j.now.GetPullRequest() == nil || j.order.GetReply() == "" && !j.order.GetMerge() && !j.order.GetClose() {
		return nil
	}
	pull, err := j.look(ctx)
	if err == nil && j.isOpen() && j.order.GetReply() != "" {
		err = j.reply(ctx)
	}
	switch {
	case err != nil || !j.isOpen():
		return err
	case j.order.GetClose():
		return j.close(ctx)
	case j.order.GetMerge():
		return j.merge(ctx, pull)
	}
	return nil
}

func (j *publishing) recall(ctx context.Context) error {
	j.recorded = &pb.Publication{Repository: j.order.GetRepository(), Issue: j.order.GetIssue()}
	subject := bus.Publications(ids.Campaign(j.order.GetCampaign()), campaign.WithIssue(j.order.GetRepository(), j.order.GetIssue()))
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
	if err := j.journal.Append(ctx, &pb.Event{Kind: &pb.Event_Publication{Publication: j.recorded}}); err != nil || !Writes(j.order) {
		return err
	}
	return j.Bus.Sync() // a commit that the log had lost would count as somebody else's on the branch
}

// task returns a task of the order's item, and the intent of the order's commit if it made that.
func (j *publishing) task(ctx context.Context, id string) (task *taskstate.Fold, intent *pb.Intent, err error) {
	task = taskstate.NewFold(id)
	_, err = j.Bus.Read(ctx, bus.TaskLog(id), 0, func(event *pb.Event) error {
		task.Apply(event)
		if commit := event.GetIntent().GetCommit(); commit != nil && commit.GetHash() == j.order.GetCommit() {
			intent = event.GetIntent()
		}
		return nil
	})
	switch request := task.Opened.GetTask(); {
	case err != nil:
	case request == nil:
		err = errors.New("its task has been pruned: run the campaign again with --redo")
	case request.GetCampaign() != j.order.GetCampaign() || request.GetCheckout().GetRepository() != j.order.GetRepository() || request.GetCheckout().GetIssue() != j.order.GetIssue():
		err = fmt.Errorf("%s is no task of the campaign for it", id)
	}
	return task, intent, err
}
