package campaigns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

// request returns what the round is opened with. One that follows takes only its own settings and the budget from its job.
func (r *round) request() *pb.CampaignRequest {
	asked := r.job.GetCampaign()
	request := proto.CloneOf(asked)
	if asked.GetFollow() != nil && r.fold.Request != nil {
		request = proto.CloneOf(r.fold.Request)
		request.Follow, request.Redo, request.RetryFailed, request.Limit, request.Only = asked.GetFollow(), false, false, 0, nil
		request.Every = cmp.Or(asked.GetEvery(), request.GetEvery())
		if dollars := asked.GetTask().GetLimits().GetCostUsd(); dollars > 0 {
			request.Task.Limits = cmp.Or(request.GetTask().GetLimits(), new(pb.Limits))
			request.Task.Limits.CostUsd = dollars
		}
	}
	request.Owner, request.Items, request.Relisted, request.Scheduled = r.by, nil, false, false
	return request
}

// open begins a round or a scheduled pass, with the list as the forge has it now.
func (r *round) open(ctx context.Context, request *pb.CampaignRequest) error {
	// Following a campaign takes no new repositories in, unless it has a schedule. It does take new issues.
	fixed := request.GetFollow() != nil && request.GetEvery() == nil && request.GetIssues() == ""
	if !fixed && (request.GetOrganisation() != nil || request.GetIssues() != "") {
		discover := &pb.Discover{Organisation: request.GetOrganisation(), Repositories: request.GetRepositories(), Issues: request.GetIssues()}
		response, err := r.askToolhost(&pb.GateRequest{Task: r.job.GetTask(), Operation: &pb.GateRequest_Discover{Discover: discover}})
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil && len(response.GetItems()) > campaign.MaxRepositories:
			r.failure = fmt.Sprintf("the list has over %d items: narrow it with --topic or --match", campaign.MaxRepositories)
		case err == nil:
			request.Items, request.Relisted, r.failure = response.GetItems(), true, ""
		case r.unstopped.Err() == nil:
			r.failure = "the list could not be had: " + err.Error()
		}
	}
	return r.journal.Append(ctx, &pb.Event{Kind: &pb.Event_RoundOpened{RoundOpened: request}})
}

// askToolhost turns a refusal into an error. It does not wait for a toolhost that is not there: the next poll or pass tries again.
func (r *round) askToolhost(request *pb.GateRequest) (*pb.GateResponse, error) {
	toolhost := bus.Toolhost{Bus: r.Bus, Workspace: bus.Repositories, Waits: func(wait *pb.Notice) error {
		if wait.GetQuiet() { // it is there, and busy
			return nil
		}
		return errors.New("no toolhost may reach it: start 'errand toolhost --repos GLOB'")
	}}
	response, err := toolhost.Gate(r.unstopped, request)
	if err == nil && response.GetRefusal() != "" {
		err = errors.New(response.GetRefusal())
	}
	return response, err
}

// nextPass returns when a round with a schedule begins again, or the zero time.
func (r *round) nextPass() time.Time {
	request := r.fold.Request
	if request.GetEvery() == nil || request.GetFollow().GetOnce() || r.halted == wasStopped || r.halted == budgetSpent || r.failure != "" && !request.GetScheduled() {
		return time.Time{}
	}
	return r.fold.OpenedTime().Add(request.GetEvery().AsDuration())
}

// schedule begins the next pass once it is due and the one before has ended.
func (r *round) schedule(ctx context.Context) error {
	if next := r.nextPass(); next.IsZero() || time.Now().Before(next) || len(r.attempts) > 0 {
		return nil
	}
	r.lookAtAll() // what has been merged is done again
	request := proto.CloneOf(r.fold.Request)
	request.Scheduled, request.Redo, request.RetryFailed, request.Relisted = true, false, false, false
	r.halted, r.next, r.due, r.polled = "", 0, nil, time.Time{}
	return r.open(ctx, request)
}

// nextWake returns the time of the next poll or pass, or the zero time if there is none.
func (r *round) nextWake() time.Time {
	next, poll := r.nextPass(), r.nextPoll()
	if len(r.attempts) > 0 && !next.After(time.Now()) { // it waits for them to end
		next = time.Time{}
	}
	if next.IsZero() || !poll.IsZero() && poll.Before(next) {
		return poll
	}
	return next
}
