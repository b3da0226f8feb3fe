// Package budget shares one budget between runs that call models side by side.
//
// Before each model call, a metered run asks for a reservation, with the event "quote", and waits for the
// answer, "funding". What is reserved is a fold of those events, so any coordinator can take the budget over.
package budget

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Metered reports whether a task's runs share a budget that somebody chose. Metering costs two more events a step.
func Metered(task *pb.Task) bool {
	tokens, dollars := task.GetLimits().GetTokens(), task.GetLimits().GetCostUsd()
	if task.GetCampaign() != "" {
		return dollars > 0
	}
	hasLead := cmp.Or(task.GetAgent(), definitions.Lead) == definitions.Lead
	return hasLead && (dollars > 0 || tokens > 0 && tokens < loop.DefaultMaxTokens)
}

// Pool is a budget and the tasks that spend it: one task, or the running tasks of a campaign.
type Pool struct {
	// Left does not count what these tasks have spent.
	Left  loop.Budget
	Tasks []*taskstate.Fold
	// TaskCost is what a whole task is likely to cost, in US dollars. Zero means that it is not known yet.
	TaskCost float64
}

// Holder answers the reservations of one pool.
type Holder struct {
	Bus *bus.Bus
	// Pool is called under Lock, which guards its folds.
	Lock sync.Locker
	Pool func() Pool
	// Apply folds an answer in once it is stored. It is called without the lock.
	Apply func(*pb.Event)
	// Deferred holds while a reservation waits for the calls under way to be paid for. Lock guards it.
	Deferred bool
}

// Answer grants or refuses each reservation that can be decided now.
func (h *Holder) Answer(ctx context.Context) error {
	h.Lock.Lock()
	answers, deferred := h.Pool().decide()
	h.Deferred = deferred
	h.Lock.Unlock()
	for _, answer := range answers {
		if err := h.Bus.Post(ctx, bus.Inbox(answer.GetTask(), answer.GetRun()), &pb.Event{Kind: answer.GetKind()}); err != nil {
			return err
		}
		h.Apply(answer)
	}
	return nil
}

// request is a run that waits for a reservation.
type request struct {
	task string
	run  *taskstate.RunState
}

// decide grants, oldest first, each call that fits beside those under way. One that would fit only if they cost less
// than they reserved is deferred. What is left over is shared out for longer replies, also to runs that have yet to ask.
func (p Pool) decide() (answers []*pb.Event, deferred bool) {
	admitted := p.admitted()
	var spent, committed loop.Spent
	var requests []request
	idle := int64(len(p.Tasks) - len(admitted))
	for _, task := range admitted {
		spent.Add(task.Spent())
		for _, run := range append(task.Running(), task.Own) {
			switch answer := run.ReservationReply(); {
			case run.Started == nil || run.Finished != nil:
			case run.Reservation == nil:
				idle++
			case answer == nil:
				requests = append(requests, request{task.ID, run})
			case answer.GetRefusal() == nil:
				committed.AddUsage(reserved(run.Reservation, answer))
			}
		}
	}
	committed.Add(spent)
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.run.Last, b.run.Last) })

	granted := map[*taskstate.RunState]*pb.Funding{}
	for _, r := range requests {
		call := r.run.Reservation.GetUsage()
		answer := &pb.Funding{Quote: r.run.Reservation.GetId(), Refusal: p.Left.Refuse(spent, call)}
		if answer.GetRefusal() == nil {
			if p.Left.Refuse(committed, call) != nil {
				continue
			}
			committed.AddUsage(call)
			granted[r.run] = answer
		}
		answers = append(answers, &pb.Event{Task: r.task, Run: r.run.ID, Kind: &pb.Event_Funding{Funding: answer}})
	}
	for run, answer := range granted {
		share := p.Left.Remaining(committed, nil, run.Reservation.GetOutputTokenUsd()) / (idle + int64(len(granted)))
		answer.ExtraOutputTokens = min(share, int64(cmp.Or(run.ContextWindow, math.MaxInt32))) // no reply is longer than the window
	}
	return answers, len(answers) < len(requests)
}

// reserved returns the most that a granted call may take.
func reserved(quote *pb.Quote, answer *pb.Funding) *pb.Usage {
	usage, extra := quote.GetUsage(), answer.GetExtraOutputTokens()
	return &pb.Usage{
		InputTokens: usage.GetInputTokens(), OutputTokens: usage.GetOutputTokens() + extra,
		CostUsd: new(usage.GetCostUsd() + float64(extra)*quote.GetOutputTokenUsd()),
	}
}

// callsPerTask is a guess at how many model calls a task makes, until one has finished.
const callsPerTask = 10

// admitted returns the tasks that may spend. A task that is cut short has bought nothing, so its
// first call waits until the money is likely to see it through, beside the tasks that have begun.
func (p Pool) admitted() (tasks []*taskstate.Fold) {
	var waiting []*taskstate.Fold
	for _, task := range p.Tasks {
		switch main := task.Main(); {
		case main == nil:
		case main.ReservationReply() != nil || p.Left.Dollars == 0 || task.Spent().Tokens() > 0:
			tasks = append(tasks, task)
		case main.Reservation != nil:
			waiting = append(waiting, task)
		}
	}
	if len(waiting) == 0 {
		return tasks
	}
	left, expected := p.Left.Dollars, cmp.Or(p.TaskCost, callsPerTask*waiting[0].Main().Reservation.GetUsage().GetCostUsd())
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
