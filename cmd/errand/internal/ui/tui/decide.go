package tui

import (
	"context"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"

	tea "charm.land/bubbletea/v2"
)

// option is one answer to a review. The review screen offers it under its key, and the conversation in a menu.
type option struct {
	key, hint     string
	label, detail string
	// writes is set if it approves, which the person may do only after seeing the whole diff.
	writes bool
	choose func(*model) tea.Cmd
}

// decision is a request that the gate decide on revisions of proposals.
type decision func(ctx context.Context, revisions ...string) (*pb.ProposalList, error)

// options lists the answers to the change on show. Its paths can be allowed for good only if every one was named.
func (m *model) options(pathsNamed bool) []option {
	shown := m.review.shown
	write := func(decision decision) func(*model) tea.Cmd {
		return func(m *model) tea.Cmd { return m.decide("Writing, after any required check", decision) }
	}
	approve := option{key: "y", hint: "approve", label: "Approve", writes: true, choose: write(m.Client.Approve)}
	blocked := shown.Any(taskstate.BlockedByCheck)
	switch {
	case blocked:
		approve.hint, approve.detail = "check again", "if the check passes when it is run again"
	case shown.Any(taskstate.IsAction):
		approve.hint, approve.detail = "run it: this cannot be undone", "an action runs once, and cannot be undone"
	case len(shown) > 1:
		approve.hint = "approve all " + draw.Files(shown)
	}
	options := []option{approve}
	if blocked {
		options = append(options, option{
			key: "F", hint: "approve despite the failed check", label: "Approve despite the failed check",
			writes: true, choose: write(m.Client.ApproveDespiteChecks),
		})
	} else if pathsNamed && len(shown.Where(taskstate.Allowable)) == len(shown) {
		options = append(options, option{
			key: "A", hint: "always allow", label: "Approve, and always allow", detail: "later changes there are not asked about",
			writes: true, choose: write(m.Client.ApproveAlways),
		})
	}
	options = append(options, option{key: "r", hint: "reject", label: "Reject, with a reason", choose: (*model).askWhyRejected})
	if ofRun := m.unanswered().ByRun()[0]; len(shown) > 1 {
		options = append(options, option{key: "t", hint: "one at a time", label: "One at a time", choose: (*model).regroup})
	} else if m.dashboard != nil && len(ofRun) > 1 {
		options = append(options, option{key: "t", hint: "this run's " + draw.Files(ofRun) + " together", choose: (*model).regroup})
	}
	return append(options, option{key: "l", hint: "later", label: "Decide later", choose: func(m *model) tea.Cmd { m.postpone(); return nil }})
}

func (m *model) regroup() tea.Cmd {
	m.review.regrouped, m.review.wanted = !m.review.regrouped, true
	m.review.close()
	return nil
}

func (m *model) askWhyRejected() tea.Cmd {
	if m.review.screen == nil {
		m.review.rejecting = true
		return nil
	}
	question := "Why reject " + draw.Files(m.review.shown) + "?"
	if first := mainRun(m.latest()); first.GetId() == ids.Lead(m.turn.id) && first.GetStatus() != pb.Status_STATUS_FINISHED {
		question += " The lead hears it."
	}
	m.prompt = askText(question, m.reject)
	return nil
}

func (m *model) reject(reason string) tea.Cmd {
	return m.decide("Rejecting", func(ctx context.Context, revisions ...string) (*pb.ProposalList, error) {
		return m.Client.Reject(ctx, reason, revisions...)
	})
}

func (m *model) postpone() {
	m.tell("Left waiting: " + draw.Files(m.review.shown) + ". /diff asks again, and the next turn can build on it.")
	m.review.wanted = m.review.wanted || m.review.screen != nil
	m.review.markAnswered(m.review.shown)
	m.turn.postponed = true
}

// decide sends a decision on exactly the revisions that were shown. If it is refused, they are asked about again.
func (m *model) decide(doing string, decision decision) tea.Cmd {
	r := &m.review
	r.wanted = r.wanted || r.screen != nil
	revisions := r.markAnswered(r.shown)
	return m.askGate(doing, m.turn.id, revisions, func() (*pb.ProposalList, error) { return decision(m.ctx, revisions...) })
}

// askGate makes a request of the gate, and then reads the state of the task's files.
func (m *model) askGate(doing, task string, answered []string, request func() (*pb.ProposalList, error)) tea.Cmd {
	m.busy = doing
	return ask(m, request, func(changed *pb.ProposalList, err error) tea.Cmd {
		m.review.decidedAt = m.now
		if err != nil {
			for _, revision := range answered {
				delete(m.review.answered, revision)
			}
		} else if changed.GetNotice() != "" {
			m.note(changed.GetNotice())
		}
		return m.reread(task)
	})
}

// reread brings a turn up to date that is no longer followed, and lets nothing else happen meanwhile.
func (m *model) reread(task string) tea.Cmd {
	m.busy = ""
	if m.working() && task == m.turn.id {
		return nil
	}
	m.busy = "Reading"
	return ask(m, func() (*pb.Report, error) { return m.Client.Report(m.ctx, task) }, func(current *pb.Report, _ error) tea.Cmd {
		m.busy = ""
		m.learn(current)
		return nil
	})
}
