package coordinator

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// callsOfAnAttempt is a guess at how many an agent makes in a repository, until one has finished.
const callsOfAnAttempt = 10

// fund answers the quotes of the running tasks from the one budget.
func (r *round) fund(ctx context.Context) error {
	var answers []*pb.Event
	r.locked(func() {
		var left loop.Budget
		if r.budget() > 0 {
			left.Dollars = max(r.budget()-r.fold.Dollars, math.SmallestNonzeroFloat64) // zero would be no limit
		}
		admitted := r.admitted(left.Dollars)
		answers, _ = fundings(left, len(r.attempts)-len(admitted), admitted...)
	})
	for _, answer := range answers {
		if err := r.Bus.Post(ctx, bus.Inbox(answer.GetTask(), answer.GetRun()), &pb.Event{Kind: answer.GetKind()}); err != nil {
			return err
		}
		r.locked(func() { r.attempts[answer.GetTask()].fold.Apply(answer) })
	}
	return nil
}

// admitted returns the tasks whose calls may be funded. One that is cut short has bought nothing, so a task's
// first call waits until the money is likely to see it through, beside the tasks that have begun.
func (r *round) admitted(left float64) (tasks []*taskstate.Fold) {
	var waiting []*taskstate.Fold
	for _, id := range slices.Sorted(maps.Keys(r.attempts)) {
		a := r.attempts[id]
		main := a.fold.Main()
		if main == nil {
			continue
		}
		if main.Funding() != nil || left == 0 || a.fold.Spent().Tokens() > 0 {
			tasks = append(tasks, a.fold)
		} else if main.Quote != nil {
			waiting = append(waiting, a.fold)
		}
	}
	if len(waiting) == 0 {
		return tasks
	}
	expected := cmp.Or(r.meanCost(), callsOfAnAttempt*waiting[0].Main().Quote.GetUsage().GetCostUsd())
	for _, task := range tasks {
		left -= max(expected, task.Spent().Dollars())
	}
	for _, task := range waiting {
		if left >= expected || len(tasks) == 0 {
			tasks, left = append(tasks, task), left-expected
		}
	}
	return tasks
}

// meanCost is that of the repositories in which an agent has come to an end, or zero.
func (r *round) meanCost() float64 {
	var dollars, count float64
	for _, repo := range r.fold.Repos {
		if repo.GetByAgent() && repo.GetState() > campaign.Running {
			dollars, count = dollars+repo.GetCostUsd(), count+1
		}
	}
	return dollars / max(1, count)
}
