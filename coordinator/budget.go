package coordinator

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/features"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (t *task) budget() loop.Budget {
	return loop.Budget{Tokens: t.request.GetLimits().GetTokens(), Dollars: t.request.GetLimits().GetCostUsd()}
}

// haltIfOverspent ends a task whose budget is spent. One refused call does so only once
// half is gone: before that, the call is what is too large. It needs the task's lock.
func (t *task) haltIfOverspent(event *pb.Event) bool {
	if t.mailbox.Halt.Reason() != 0 {
		return false
	}
	budget := t.budget()
	if ended := event.GetRunFinished().GetReason(); ended != 0 && !loop.StopsAtOnce(ended) {
		budget = loop.Budget{Tokens: budget.Tokens / 2, Dollars: budget.Dollars / 2}
	}
	reached := budget.Reached(t.fold.Spent())
	if reached != 0 {
		t.mailbox.Halt.Request(reached)
	}
	return reached != 0
}

// fund answers the quotes that can be answered.
func (t *task) fund(ctx context.Context) error {
	if !slices.Contains(t.request.GetFeatures(), features.Metered) || t.mailbox.Halt.Reason() != 0 {
		return nil
	}
	for run, funding := range read(t, t.fundings) {
		event := &pb.Event{Kind: &pb.Event_Funding{Funding: funding}}
		if err := t.Bus.Post(ctx, bus.Inbox(t.fold.ID, run), event); err != nil {
			return err
		}
		t.apply(event)
	}
	return nil
}

// fundings grants, oldest first, each call that fits beside those under way. One that would
// fit only if they cost less than they quoted waits for them.
func (t *task) fundings(fold *taskstate.Fold) map[string]*pb.Funding {
	spent := fold.Spent()
	committed, asking := spent, []*taskstate.RunState{}
	for _, run := range append(fold.Running(), fold.Own) {
		switch answered, granted := run.Funded(); {
		case run.Quote == nil:
		case granted:
			committed.AddUsage(run.Quote.GetUsage())
		case !answered:
			asking = append(asking, run)
		}
	}
	slices.SortFunc(asking, func(a, b *taskstate.RunState) int { return cmp.Compare(a.Last, b.Last) })
	fundings := map[string]*pb.Funding{}
	for _, run := range asking {
		next := run.Quote.GetUsage()
		if refusal := t.budget().Refuse(spent, next); refusal != nil {
			fundings[run.ID] = &pb.Funding{Quote: run.Quote.GetId(), Refusal: refusal}
		} else if t.budget().Refuse(committed, next) == nil {
			fundings[run.ID] = &pb.Funding{Quote: run.Quote.GetId()}
			committed.AddUsage(next)
		}
	}
	t.deferred = len(fundings) < len(asking)
	return fundings
}
