package gate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Short names for the states.
const (
	proposed   = pb.ProposalState_PROPOSAL_STATE_PROPOSED
	awaiting   = pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL
	applied    = pb.ProposalState_PROPOSAL_STATE_APPLIED
	rejected   = pb.ProposalState_PROPOSAL_STATE_REJECTED
	superseded = pb.ProposalState_PROPOSAL_STATE_SUPERSEDED
	conflict   = pb.ProposalState_PROPOSAL_STATE_CONFLICT
	running    = pb.ProposalState_PROPOSAL_STATE_RUNNING
	failed     = pb.ProposalState_PROPOSAL_STATE_FAILED
	undone     = pb.ProposalState_PROPOSAL_STATE_UNDONE
)

// proposalSet is a task's proposals at one moment.
type proposalSet struct {
	order   []string
	entries map[string]entry
}

type entry struct {
	proposal *pb.Proposal
	// sequence is that of its latest event, and so the fence for its next.
	sequence uint64
	// checked has the id of each check that it was ever part of. The proposal shows only the latest.
	checked []string
}

func (b proposalSet) clone() proposalSet {
	entries := make(map[string]entry, len(b.entries))
	maps.Copy(entries, b.entries)
	return proposalSet{slices.Clip(b.order), entries}
}

func (b *proposalSet) put(proposal *pb.Proposal, sequence uint64) {
	before, known := b.entries[proposal.GetId()]
	if !known {
		b.order = append(b.order, proposal.GetId())
	}
	checked := slices.Clip(before.checked)
	for _, check := range proposal.GetChecks() {
		if !slices.Contains(checked, check.GetId()) {
			checked = append(checked, check.GetId())
		}
	}
	b.entries[proposal.GetId()] = entry{proposal, sequence, checked}
}

func (b proposalSet) get(id string) *pb.Proposal { return b.entries[id].proposal }

// where returns the proposals that qualify, in the order made.
func (b proposalSet) where(qualifies func(*pb.Proposal) bool) (found change.Change) {
	for _, id := range b.order {
		if proposal := b.get(id); qualifies(proposal) {
			found = append(found, proposal)
		}
	}
	return found
}

// maxLedgers bounds a cache that is only ever a saving.
const maxLedgers = 16_384

// ledgers spares each tool call a read of its task's proposals.
type ledgers struct {
	bus *bus.Bus

	mu    sync.Mutex
	tasks map[string]*ledger
}

type ledger struct {
	fresh atomic.Bool

	mu        sync.Mutex
	proposals proposalSet
	cursor    uint64
}

func (l *ledgers) of(task string) *ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tasks[task] == nil {
		if l.tasks == nil || len(l.tasks) >= maxLedgers {
			l.tasks = map[string]*ledger{}
		}
		l.tasks[task] = new(ledger)
	}
	return l.tasks[task]
}

// expire notes that the log has moved on for a task or, given "", for any.
func (l *ledgers) expire(task string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if task == "" {
		l.tasks = nil
	} else if known := l.tasks[task]; known != nil {
		known.fresh.Store(false)
	}
}

// current reads the log to its end. The set must be cloned before it is changed.
func (l *ledgers) current(ctx context.Context, task string) (proposalSet, error) {
	l.expire(task)
	return l.recent(ctx, task)
}

// across is current for several tasks at once.
func (l *ledgers) across(ctx context.Context, tasks []string) (proposalSet, error) {
	if len(tasks) == 1 {
		return l.current(ctx, tasks[0])
	}
	all := proposalSet{entries: map[string]entry{}}
	for _, task := range tasks {
		known, err := l.current(ctx, task)
		if err != nil {
			return all, err
		}
		all.order = append(all.order, known.order...)
		maps.Copy(all.entries, known.entries)
	}
	return all, nil
}

func tasksOf(proposals change.Change) (tasks []string) {
	for _, ofTask := range proposals.ByTask() {
		tasks = append(tasks, ofTask[0].GetTask())
	}
	return tasks
}

// recent reads the log only if it is known to have moved on.
func (l *ledgers) recent(ctx context.Context, task string) (proposalSet, error) {
	ledger := l.of(task)
	ledger.mu.Lock()
	defer ledger.mu.Unlock()
	if ledger.fresh.Swap(true) {
		return ledger.proposals, nil
	}
	next := ledger.proposals.clone()
	cursor, err := l.bus.Read(ctx, bus.Proposals(task), ledger.cursor, func(event *pb.Event) error {
		if event.GetProposal() != nil {
			next.put(event.GetProposal(), event.GetSequence())
		}
		return nil
	})
	if err != nil {
		ledger.fresh.Store(false)
		return proposalSet{}, err
	}
	ledger.proposals, ledger.cursor = next, cursor
	return next, nil
}
