package coordinator

import (
	"context"

	"github.com/errand/errand/coordinator/internal/budget"
	"github.com/errand/errand/internal/agent/loop"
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

// answerReservations answers those of the task's runs, unless a campaign does.
func (t *task) answerReservations(ctx context.Context) error {
	if !budget.Metered(t.request) || t.request.GetCampaign() != "" || t.mailbox.Halt.Reason() != 0 {
		return nil
	}
	return t.reservations.Answer(ctx)
}
