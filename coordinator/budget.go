package coordinator

import (
	"cmp"
	"context"
	"math"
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

// fund answers the quotes that can be answered, unless a campaign does.
func (t *task) fund(ctx context.Context) error {
	if !slices.Contains(t.request.GetFeatures(), features.Metered) || features.FundedByCampaign(t.request) || t.mailbox.Halt.Reason() != 0 {
		return nil
	}
	for _, answer := range read(t, func(fold *taskstate.Fold) (answers []*pb.Event) {
		answers, t.deferred = fundings(t.budget(), 0, fold)
		return answers
	}) {
		if err := t.Bus.Post(ctx, bus.Inbox(t.fold.ID, answer.GetRun()), &pb.Event{Kind: answer.GetKind()}); err != nil {
			return err
		}
		t.apply(answer)
	}
	return nil
}

// fundings grants, oldest first, each call that fits the budget of some tasks beside those under way.
// One that would fit only if they cost less than they quoted is deferred until they have been paid for.
// What is left beyond that is shared out for longer replies, between the unfinished runs and some that may yet start.
func fundings(budget loop.Budget, mayStart int, tasks ...*taskstate.Fold) (answers []*pb.Event, deferred bool) {
	var spent, promised loop.Spent
	var asking []*taskstate.RunState
	taskOf, sharers := map[*taskstate.RunState]string{}, int64(mayStart)
	for _, fold := range tasks {
		spent.Add(fold.Spent())
		for _, run := range append(fold.Running(), fold.Own) {
			switch funding := run.Funding(); {
			case run.Started == nil || run.Finished != nil:
			case run.Quote == nil:
				sharers++
			case funding == nil:
				asking, taskOf[run] = append(asking, run), fold.ID
			case funding.GetRefusal() == nil:
				promised.AddUsage(reserved(run.Quote, funding))
			}
		}
	}
	promised.Add(spent)
	slices.SortFunc(asking, func(a, b *taskstate.RunState) int { return cmp.Compare(a.Last, b.Last) })
	var granted []*taskstate.RunState
	answerTo := map[*taskstate.RunState]*pb.Funding{}
	for _, run := range asking {
		next := run.Quote.GetUsage()
		funding := &pb.Funding{Quote: run.Quote.GetId(), Refusal: budget.Refuse(spent, next)}
		if funding.GetRefusal() == nil {
			if budget.Refuse(promised, next) != nil {
				continue
			}
			promised.AddUsage(next)
			granted, answerTo[run] = append(granted, run), funding
		}
		answers = append(answers, &pb.Event{Task: taskOf[run], Run: run.ID, Kind: &pb.Event_Funding{Funding: funding}})
	}
	for _, run := range granted {
		share := budget.Spare(promised, nil, run.Quote.GetOutputTokenUsd()) / (sharers + int64(len(granted)))
		answerTo[run].ExtraOutputTokens = min(share, int64(cmp.Or(run.ContextWindow, math.MaxInt32))) // no reply is longer than the window
	}
	return answers, len(answers) < len(asking)
}

// reserved returns the most that a funded call may take.
func reserved(quote *pb.Quote, funding *pb.Funding) *pb.Usage {
	usage, extra := quote.GetUsage(), funding.GetExtraOutputTokens()
	return &pb.Usage{
		InputTokens: usage.GetInputTokens(), OutputTokens: usage.GetOutputTokens() + extra,
		CostUsd: new(usage.GetCostUsd() + float64(extra)*quote.GetOutputTokenUsd()),
	}
}
