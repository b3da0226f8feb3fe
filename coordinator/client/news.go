package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// News says what may have changed, for a program that shows lists to read them again.
type News struct {
	// Connected is false while the broker does not answer.
	Connected bool
	// Changed has the ids of tasks and campaigns. An empty one means any.
	Changed []string
}

const (
	newsEvery = 200 * time.Millisecond
	// auditEvery is how often the log itself is asked, since pushes may be lost and a frozen server closes no connection.
	auditEvery = 2 * time.Second
)

// Follow tells of changes to tasks, proposals, checks and campaigns until ctx ends or each fails. It also calls it every few seconds with none.
func (c *Client) Follow(ctx context.Context, each func(News) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	changed := map[string]bool{}
	for _, subject := range []bus.Subject{bus.AllLeads, bus.AllClosings, bus.AllProposals, bus.AllChecks, bus.AllQuestions, bus.AllRewinds, bus.AllCampaigns} {
		if err := c.bus.OnChange(ctx, subject, func(id string) {
			mu.Lock()
			defer mu.Unlock()
			changed[id] = true
		}); err != nil {
			return err
		}
	}
	var audited time.Time
	var end uint64
	for tick, connected, pushed := time.Tick(newsEvery), false, false; ; {
		due, missed := time.Since(audited) > auditEvery, false
		if due {
			asking, cancel := context.WithTimeout(ctx, auditEvery)
			now, err := c.bus.End(asking)
			cancel()
			missed = err == nil && (!connected || now != end && !pushed)
			audited, end, connected, pushed = time.Now(), now, err == nil, false
		}
		mu.Lock()
		if missed {
			changed[""] = true
		}
		news := News{connected, slices.Sorted(maps.Keys(changed))}
		clear(changed)
		mu.Unlock()
		pushed = pushed || len(news.Changed) > 0 && !missed
		if due || len(news.Changed) > 0 {
			if err := each(news); err != nil {
				return err
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// recentStates bounds how far back Written looks.
const recentStates = 300

// Written lists up to limit of the proposals that were lately applied or undone in a workspace, and of its actions that failed, latest first.
func (c *Client) Written(ctx context.Context, workspace string, limit int) (*pb.ProposalList, error) {
	list, seen := new(pb.ProposalList), map[string]bool{}
	add := func(proposal *pb.Proposal) {
		state := proposal.GetState()
		over := applied.matches(proposal) || state == pb.ProposalState_PROPOSAL_STATE_UNDONE || state == pb.ProposalState_PROPOSAL_STATE_FAILED
		if over && !seen[proposal.GetId()] && in(workspace, proposal.GetWorkspace()) && len(list.GetProposals()) < limit {
			list.Proposals = append(list.Proposals, proposal)
		}
		seen[proposal.GetId()] = true
	}
	readBack := func(subject bus.Subject, most int, each func(*pb.Event) error) error {
		return c.bus.ReadBack(ctx, subject, 0, func(event *pb.Event) error {
			most--
			if most < 0 || len(list.GetProposals()) == limit {
				return bus.ErrEnough
			}
			return each(event)
		})
	}
	if err := readBack(bus.AllProposals, recentStates, func(event *pb.Event) error { add(event.GetProposal()); return nil }); err != nil {
		return nil, err
	}
	// Other workspaces may have made all of the recent states. This one's intents are its own.
	return list, readBack(bus.Intents(workspace), 2*limit, func(event *pb.Event) error {
		intendedState := event.GetIntent().GetProposals()
		for _, proposal := range intendedState[:min(len(intendedState), limit)] {
			now, err := c.bus.Last(ctx, bus.Proposal(proposal.GetTask(), proposal.GetId()))
			if err != nil {
				return err
			}
			add(now.GetProposal())
		}
		return nil
	})
}

// RunningChecks lists those of a task, which an approval may start after it has ended.
func (c *Client) RunningChecks(ctx context.Context, task string) ([]*pb.Check, error) {
	fold, err := taskstate.Read(ctx, c.bus, task, bus.Checks(task))
	if err == nil && slices.ContainsFunc(fold.Executions(), isRunning) {
		var closing *pb.Event
		closing, err = c.bus.Last(ctx, bus.Closing(task))
		fold.Closed = closing.GetTaskClosed()
	}
	return slices.DeleteFunc(fold.Executions(), func(check *pb.Check) bool { return !isRunning(check) || check.GetBackground() }), err
}
