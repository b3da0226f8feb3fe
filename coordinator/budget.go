package coordinator

import (
	"cmp"
	"errors"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// A run keeps within what the task had left when it started. It cannot see what runs beside it
// spend, so the coordinator sums them, with the calls that they are about to make.

// outlay is tokens and dollars, spent or expected.
type outlay struct {
	tokens  int64
	dollars float64
}

// exceeds returns the limit that an outlay reaches, or zero.
func (o outlay) exceeds(limits *pb.Limits) pb.StopReason {
	switch {
	case limits.GetTokens() > 0 && o.tokens >= limits.GetTokens():
		return pb.StopReason_STOP_REASON_TOKEN_LIMIT
	case limits.GetCostUsd() > 0 && o.dollars >= limits.GetCostUsd():
		return pb.StopReason_STOP_REASON_COST_LIMIT
	}
	return 0
}

// withNextCall adds a call like a run's latest or, if it has made none, its first at the task's average price.
func (o outlay) withNextCall(started *pb.RunStarted, latest *pb.Usage, spent loop.Spent) outlay {
	if latest != nil {
		return outlay{o.tokens + latest.GetInputTokens() + latest.GetOutputTokens(), o.dollars + latest.GetCostUsd()}
	}
	tokens := loop.Opening(started)
	return outlay{o.tokens + tokens, o.dollars + float64(tokens)*spent.Dollars()/float64(max(spent.Tokens(), 1))}
}

// committed is what is spent, and the next call of each of these runs.
func committed(fold *taskstate.Fold, running []*taskstate.RunState) outlay {
	spent := fold.Spent()
	sum := outlay{spent.Tokens(), spent.Dollars()}
	for _, run := range running {
		sum = sum.withNextCall(run.Started, run.Latest, spent)
	}
	return sum
}

// haltIfOverspent needs the task's lock.
func (t *task) haltIfOverspent(event *pb.Event) bool {
	paid := cmp.Or(event.GetReplied().GetUsage(), event.GetRetried().GetUsage(), event.GetCompacted().GetUsage(), event.GetRunFinished().GetUsage())
	var reason pb.StopReason
	switch ended := event.GetRunFinished().GetReason(); {
	case t.mailbox.Halt.Reason() != 0:
	case ended != 0 && !loop.StopsAtOnce(ended): // a run could not afford its next call
		reason = ended
	case paid != nil:
		// The run that has just paid has no call under way, and judges its next one itself.
		others := slices.DeleteFunc(t.fold.Running(), func(run *taskstate.RunState) bool { return run.ID == event.GetRun() })
		reason = committed(t.fold, others).exceeds(t.request.GetLimits())
	}
	if reason != 0 {
		t.mailbox.Halt.Request(reason)
	}
	return reason != 0
}

// Spent implements loop.Team.
func (l *lead) Spent() loop.Spent { return read(l.task, (*taskstate.Fold).Spent) }

// fund gives a sub-agent what the task has left, or says that this would not cover its first call.
func (l *lead) fund(id string, started *pb.RunStarted) error {
	return read(l.task, func(fold *taskstate.Fold) error {
		spent := fold.Spent()
		if fold.SubAgent(id) != nil {
			return nil // the call is being replayed
		}
		if committed(fold, fold.Running()).withNextCall(started, nil, spent).exceeds(l.request.GetLimits()) != 0 {
			return errors.New("what is left of this task's budget would not cover another sub-agent; finish with what you have")
		}
		if started.GetMaxTokens() > 0 {
			started.MaxTokens -= spent.Tokens()
		}
		if started.GetMaxCostUsd() > 0 {
			started.MaxCostUsd -= spent.Dollars()
		}
		return nil
	})
}
