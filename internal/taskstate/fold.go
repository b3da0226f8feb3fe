// Package taskstate folds a task's events into the facts that decisions rest on.
// What people read of a task is in package report.
package taskstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Fold is what a task's log says so far. Events of one subject must come in
// order; subjects may interleave in any way, and a repeated event is ignored.
type Fold struct {
	ID string
	// Submitted is nil unless NATS named the submitter.
	Submitted *pb.Submitted
	Opened    *pb.TaskOpened
	Closed    *pb.Report
	// Scripted is set once the script of the task's checkout has run, and Commit once the task has made one.
	Scripted *pb.Scripted
	Commit   string
	// Own is the task's own journal, which is the lead's run if there is a lead.
	Own *RunState
	// Rewound is set once a person has taken the task back.
	Rewound bool
	// Unattended is set once the person who was watching has left.
	Unattended bool
	// Active is the time from event to event, less interruptions and waits for a person.
	Active time.Duration
	// AwaitsPerson holds while the coordinator waits for approvals.
	AwaitsPerson bool

	runs      map[string]*RunState
	granted   []*RunState
	proposals register[*pb.Proposal]
	checks    register[*pb.Check]
	questions register[*pb.Event]
	versions  versions
	lastEdit  lastEdit
	// lastApplied is the file that was written most recently.
	lastApplied *pb.Proposal

	latest time.Time
}

// NewFold returns the fold of a task with no events.
func NewFold(task string) *Fold {
	f := &Fold{ID: task, runs: map[string]*RunState{}, versions: versions{}, lastEdit: newLastEdit()}
	f.Own = f.journal(ids.Lead(task))
	return f
}

func (f *Fold) journal(id string) *RunState {
	if f.runs[id] == nil {
		f.runs[id] = &RunState{ID: id, Read: map[string]uint64{}, reservationReplies: map[uint64]*pb.Funding{}}
	}
	return f.runs[id]
}

// Apply folds one event in and reports whether it told anything new.
func (f *Fold) Apply(event *pb.Event) bool {
	if event.GetSource() == pb.Source_SOURCE_RUN || event.GetSource() == pb.Source_SOURCE_LEAD {
		return f.applyJournal(event)
	}
	f.lastEdit.apply(event)
	switch kind := event.GetKind().(type) {
	case *pb.Event_Submitted:
		f.Submitted = cmp.Or(f.Submitted, kind.Submitted)
	case *pb.Event_Grant:
		if run := f.journal(event.GetRun()); !run.granted && run != f.Own {
			run.granted, f.granted = true, append(f.granted, run)
		}
	case *pb.Event_Stop:
		run := f.journal(event.GetRun())
		run.Stop, run.stoppedByLead = kind.Stop.GetReason(), run.stoppedByLead || kind.Stop.GetByLead()
	case *pb.Event_Steer:
		run := f.journal(event.GetRun())
		if key := kind.Steer.GetKey(); key == "" || !slices.ContainsFunc(run.steers, func(earlier *pb.Event) bool { return earlier.GetSteer().GetKey() == key }) {
			run.steers = append(run.steers, event)
		}
	case *pb.Event_Funding:
		f.journal(event.GetRun()).reservationReplies[kind.Funding.GetQuote()] = kind.Funding
	case *pb.Event_Question:
		f.tick(event)
		f.questions.put(kind.Question.GetId(), event)
	case *pb.Event_Rewound:
		f.Rewound = true
	case *pb.Event_Leave:
		f.Unattended = true
	case *pb.Event_Proposal:
		return f.PutIfNewer(kind.Proposal)
	case *pb.Event_Check:
		f.checks.put(kind.Check.GetId(), kind.Check)
	case *pb.Event_TaskClosed:
		f.Closed = kind.TaskClosed
		for _, proposal := range kind.TaskClosed.GetProposals() {
			f.PutIfNewer(proposal)
		}
		for _, check := range kind.TaskClosed.GetChecks() {
			if !check.GetBackground() || f.checks.get(check.GetId()) == nil { // its end may have come first
				f.checks.put(check.GetId(), check)
			}
		}
	}
	return true
}

// PutIfNewer takes in a state of a proposal, unless it knows that one or a later one.
func (f *Fold) PutIfNewer(proposal *pb.Proposal) bool {
	if proposal.GetRevision() <= f.Proposal(proposal.GetId()).GetRevision() {
		return false
	}
	f.proposals.put(proposal.GetId(), proposal)
	if proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED && !IsAction(proposal) {
		f.lastApplied = proposal
	}
	f.Own.Claims.progress()
	f.Commit = cmp.Or(proposal.GetCommit(), f.Commit)
	return true
}

func (f *Fold) applyJournal(event *pb.Event) bool {
	if event.GetSource() == pb.Source_SOURCE_RUN && event.GetRun() == f.Own.ID {
		return false // a worker posing as the lead
	}
	run := f.journal(event.GetRun())
	if event.GetSequence() <= run.Last {
		return false
	}
	run.Last = event.GetSequence()
	if !run.Apply(event) && run != f.Own {
		return false
	}
	f.tick(event)
	if run == f.Own && event.GetClaimed() != nil && slices.ContainsFunc(f.Running(), (*RunState).beyondCoordinator) {
		run.Claims.waiting = true
	}
	run.Claims.Apply(event)
	if notice := event.GetNotice(); notice.GetAbout() != "" && run == f.Own {
		if about := f.journal(notice.GetAbout()); about.Last < event.GetSequence() {
			about.Waiting = notice.GetText()
		}
		return true
	}
	run.Waiting = ""
	if run == f.Own {
		f.applyOwn(event)
	}
	run.observe(event)
	f.lastEdit.apply(event)
	f.versions.note(event.GetToolsRan().GetResults())
	if advances(event) {
		f.Own.Claims.progress()
	}
	return true
}

// Poisoned is that of the task's own claims. Once the run that decides the outcome has
// ended by itself, all that is left is to close the task, which failing it would have to do too.
func (f *Fold) Poisoned() error {
	if main := f.Main(); main != nil && main.Finished != nil && main.Finished.GetReason() != pb.StopReason_STOP_REASON_STOPPED {
		return nil
	}
	return f.Own.Claims.Poisoned()
}

func (f *Fold) applyOwn(event *pb.Event) {
	f.AwaitsPerson = event.GetNotice().GetForPerson()
	f.Opened, f.Scripted = cmp.Or(f.Opened, event.GetTaskOpened()), cmp.Or(f.Scripted, event.GetScripted())
	for _, id := range event.GetHeard().GetRuns() {
		f.journal(id).HeardAt = event.GetSequence()
	}
}

func (f *Fold) tick(event *pb.Event) {
	at := event.GetTime().AsTime()
	resumed := event.GetSource() == pb.Source_SOURCE_LEAD && event.GetClaimed() != nil
	if !at.After(f.latest) {
		return
	}
	if !f.latest.IsZero() && !resumed && !f.AwaitsPerson && len(f.Questions()) == 0 {
		f.Active += at.Sub(f.latest)
	}
	f.latest = at
}

// SubAgents returns the runs that the coordinator started, in order.
func (f *Fold) SubAgents() []*RunState {
	return slices.DeleteFunc(slices.Clone(f.granted), func(run *RunState) bool { return run.Started == nil })
}

// Running returns the sub-agents that have not finished.
func (f *Fold) Running() []*RunState {
	return slices.DeleteFunc(f.SubAgents(), func(run *RunState) bool { return run.Finished != nil })
}

// SubAgent returns the sub-agent with that id, or nil.
func (f *Fold) SubAgent(id string) *RunState {
	if run := f.runs[id]; run != nil && run.granted && run.Started != nil {
		return run
	}
	return nil
}

// Run returns the task's own journal or a run that the coordinator has granted, or nil.
func (f *Fold) Run(id string) *RunState {
	if run := f.runs[id]; run != nil && (run == f.Own || run.granted) {
		return run
	}
	return nil
}

// Main returns the run whose outcome is the task's: the lead, or else the only run. It may be nil.
func (f *Fold) Main() *RunState {
	if f.Own.Started != nil {
		return f.Own
	}
	if runs := f.SubAgents(); len(runs) > 0 {
		return runs[0]
	}
	return nil
}

// Spent sums the usage of every run.
func (f *Fold) Spent() loop.Spent {
	spent := f.Own.Spent
	for _, run := range f.granted {
		spent.Add(run.Spent)
	}
	return spent
}

// Proposal returns the latest state of a proposal, or nil.
func (f *Fold) Proposal(id string) *pb.Proposal { return f.proposals.get(id) }

// Proposals returns the latest state of each proposal, in the order made.
func (f *Fold) Proposals() []*pb.Proposal { return slices.Clone(f.proposals.values) }

// register keeps the latest value for each id, in the order first seen.
type register[T any] struct {
	values    []T
	positions map[string]int
}

func (r *register[T]) get(id string) (value T) {
	if at, known := r.positions[id]; known {
		return r.values[at]
	}
	return value
}

func (r *register[T]) put(id string, value T) {
	if at, known := r.positions[id]; known {
		r.values[at] = value
		return
	}
	if r.positions == nil {
		r.positions = map[string]int{}
	}
	r.positions[id], r.values = len(r.values), append(r.values, value)
}
