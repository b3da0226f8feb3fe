package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// CarryOut implements loop.Team. It runs after the step is in the journal, and each part of it may be repeated.
func (l *lead) CarryOut(ctx context.Context, state *loop.State) (*pb.Event, error) {
	if len(state.Draft) > 0 && (state.Answered || l.handsOver) {
		return l.proposeOwnDraft(ctx)
	}
	for _, id := range slices.Sorted(maps.Keys(l.undispatched)) {
		if err := l.dispatch(ctx, id, l.undispatched[id]); err != nil {
			return nil, err
		}
		delete(l.undispatched, id)
	}
	if err := l.collect(ctx); err != nil {
		return nil, err
	}
	return nil, l.requestWrite(ctx, state)
}

// proposeOwnDraft makes accepted proposals of the lead's own draft.
func (l *lead) proposeOwnDraft(ctx context.Context) (*pb.Event, error) {
	response, err := l.propose(ctx, l.fold.Own)
	if err != nil {
		return nil, err
	}
	if refusal := response.GetRefusal(); refusal != "" {
		return &pb.Event{Kind: &pb.Event_Heard{Heard: &pb.Heard{Speaker: pb.Speaker_SPEAKER_NEWS, Text: notProposed + refusal, DraftProposed: true}}}, nil
	}
	return &pb.Event{Kind: &pb.Event_DraftProposed{DraftProposed: new(pb.DraftProposed)}}, l.hold(ctx, response.GetProposals())
}

// collect proposes the draft of the next sub-agent whose result the lead is to hear.
func (l *lead) collect(ctx context.Context) error {
	run := read(l.task, unheardRun)
	if run == nil {
		return nil
	}
	if _, done := l.collected[run.ID]; done {
		return nil
	}
	response, err := l.propose(ctx, run)
	if err == nil {
		l.collected[run.ID] = response.GetRefusal()
	}
	return err
}

// proposalSnapshot tells one state of a task's proposals from another.
type proposalSnapshot struct {
	revisions int64
	// waiting holds if some are accepted and not written, and partial if more of the change is to come.
	waiting, partial bool
}

// requestWrite asks the gate to check and write what the task has accepted, unless nothing has changed since it last did.
func (l *lead) requestWrite(ctx context.Context, state *loop.State) error {
	look := func(fold *taskstate.Fold) (now proposalSnapshot) {
		all := change.Change(fold.Proposals())
		now.revisions, now.waiting = all.Revision(), all.Any(taskstate.Waiting)
		now.partial = all.Any(toReview) && !state.Answered || slices.ContainsFunc(fold.SubAgents(), func(run *taskstate.RunState) bool {
			return !run.Heard() && definitions.CanEdit(fold.Opened.GetCatalog(), run.Started.GetTools())
		})
		return now
	}
	now := read(l.task, look)
	if !now.waiting || now == l.lastRequested {
		return nil
	}
	err := l.accept(ctx, &pb.Decision{Partial: now.partial})
	l.lastRequested = read(l.task, look)
	l.lastRequested.partial = now.partial
	return err
}

// Await implements loop.Team.
func (l *lead) Await(ctx context.Context, state *loop.State) (bool, error) {
	var fresh, busy, attended bool
	l.update(func() { fresh, busy, attended = l.hasNews(l.fold), len(l.fold.Running()) > 0, l.needsPerson(l.fold) })
	switch {
	case fresh:
		return true, nil
	case busy:
		return true, l.await(ctx, l.hasNews)
	case attended && state.Answered:
		return true, l.awaitPerson(ctx, l.hasNews)
	}
	return false, nil
}

// propose turns a run's draft into proposals, and returns them in their new state.
func (t *task) propose(ctx context.Context, run *taskstate.RunState) (*pb.GateResponse, error) {
	request := read(t, func(fold *taskstate.Fold) *pb.Propose {
		request := &pb.Propose{Run: run.ID, Draft: run.Draft.Changes()}
		if run == fold.Own {
			request.Step = run.Steps
		}
		return request
	})
	return t.proposeOnce(ctx, request)
}

// proposeOnce asks the gate only if the log lacks the answer. Were a successor to repeat each
// request, a task behind a busy gate might never get further than its previous holder did.
func (t *task) proposeOnce(ctx context.Context, request *pb.Propose) (*pb.GateResponse, error) {
	made := read(t, func(fold *taskstate.Fold) (made []*pb.Proposal) {
		for _, change := range request.GetDraft() {
			made = append(made, fold.Proposal(ids.Proposal(request.GetRun(), request.GetStep(), change.GetPath())))
		}
		return made
	})
	if !slices.Contains(made, nil) {
		return &pb.GateResponse{Proposals: made}, nil
	}
	return t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Propose{Propose: request}})
}

// hold accepts those that have not been, and has none written yet.
func (t *task) hold(ctx context.Context, proposals change.Change) error {
	if fresh := proposals.Where(toReview).IDs(); len(fresh) > 0 {
		return t.accept(ctx, &pb.Decision{Proposals: fresh, Hold: true})
	}
	return nil
}

// accept tells people of a refusal: the proposals stay undecided, and so go to a person in the end.
func (t *task) accept(ctx context.Context, decision *pb.Decision) error {
	response, err := t.gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: decision}})
	if refusal := response.GetRefusal(); refusal != "" {
		return t.journal.Notify(ctx, &pb.Notice{Text: refusal})
	}
	return err
}
