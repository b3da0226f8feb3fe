package chat

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// armAfter is how long a diff must be on show, with no stray key, before Enter decides on it.
const armAfter = 600 * time.Millisecond

// The answers to a review.
const (
	approve = "Approve"
	always  = "Approve, and always allow"
	despite = "Approve despite the failed check"
	reject  = "Reject, with a reason"
	singly  = "One at a time"
	later   = "Decide later"
)

// review is the proposals whose diffs have been printed, and that await an answer.
type review struct {
	shown []*pb.Proposal
	menu
	// quietSince is when they appeared, or a stray key was pressed.
	quietSince time.Time
	// loading holds while diffs are read, and rejecting while the composer takes a reason.
	loading, rejecting bool
	// wanted asks for a review although agents are working, and singly for one file at a time.
	wanted, singly bool
	// answered has the revisions that have been decided on, or left for later.
	answered map[string]bool
}

func newReview() review { return review{answered: map[string]bool{}} }

func (r *review) close() { r.shown, r.rejecting = nil, false }

// deciding reports whether the arrows and Enter belong to the review.
func (m *model) deciding() bool {
	return len(m.review.shown) > 0 && m.menu == nil && !m.review.rejecting && m.composer.text() == ""
}

func (m *model) settled() bool {
	return m.now.Sub(m.review.quietSince) >= armAfter && !m.scrollback.printing
}

// leastReviewRows fit the question, the chosen answer, the count of the others and a blank line.
const leastReviewRows = 4

// armed reports whether Enter decides.
func (m *model) armed() bool { return m.settled() && m.rowsAbove() >= leastReviewRows }

// waiting returns the present turn's proposals that the person has yet to answer.
func (m *model) waiting() []*pb.Proposal {
	return slices.DeleteFunc(slices.Clone(m.latest().GetProposals()), func(proposal *pb.Proposal) bool {
		return !taskstate.AwaitsApproval(proposal) || m.review.answered[client.Seen(proposal)]
	})
}

// attend keeps the review in step with the turn. One opens unasked only when nothing else is left to do.
func (m *model) attend() tea.Cmd {
	r, waiting := &m.review, m.waiting()
	if len(r.shown) > 0 {
		current := map[string]bool{}
		for _, proposal := range waiting {
			current[client.Seen(proposal)] = true
		}
		if !slices.ContainsFunc(r.shown, func(shown *pb.Proposal) bool { return !current[client.Seen(shown)] }) {
			return nil
		}
		r.close()
	}
	if r.loading || m.busy != "" || m.turn == nil || len(m.queued)+len(m.turn.sent) > 0 || m.working() && m.turn.stopping {
		return nil
	}
	if len(waiting) == 0 {
		r.wanted, r.singly = false, false
		if m.latest().GetAwaitsPerson() && m.turn.postponed && !m.turn.left {
			m.turn.left = true
			return m.send(m.Client.Leave, m.turn.id)
		}
		return nil
	} else if m.working() && !m.latest().GetAwaitsPerson() && !r.wanted {
		return nil
	}
	if r.singly {
		first := waiting[0]
		waiting = slices.DeleteFunc(waiting, func(other *pb.Proposal) bool { return other != first && other.GetId() != first.GetPartner() })
	}
	r.loading = true
	t := m.turn
	return ask(m, func() (*pb.PatchList, error) { return m.Client.Patches(m.ctx, t.id) }, func(list *pb.PatchList, err error) tea.Cmd {
		if r.loading = false; err != nil {
			r.answer(waiting)
		} else if t == m.turn && !m.show(waiting, list) {
			return m.reread(t.id)
		}
		return nil
	})
}

// show prints the diffs of proposals and asks about them, unless they have changed meanwhile.
func (m *model) show(waiting []*pb.Proposal, list *pb.PatchList) (unchanged bool) {
	r, wanted := &m.review, map[string]bool{}
	for _, proposal := range waiting {
		wanted[client.Seen(proposal)] = true
	}
	patches := slices.DeleteFunc(list.GetPatches(), func(patch *pb.Patch) bool { return !wanted[client.Seen(patch.GetProposal())] })
	if len(patches) < len(waiting) {
		return false
	}
	named := m.printPatches(patches, r.wanted)
	choices := []Choice{{Label: approve}}
	if slices.ContainsFunc(waiting, taskstate.IsAction) {
		choices[0].Detail = "an action runs once, and cannot be undone"
	}
	blocked := slices.ContainsFunc(waiting, taskstate.BlockedByCheck)
	if blocked {
		choices[0].Detail = "if the check passes when it is run again"
		choices = append(choices, Choice{Label: despite})
	}
	if tested := draw.Tested(m.latest()); tested != "" {
		m.paragraph(draw.Wrap("Changes: "+tested, m.room())...)
		m.turn.testedTold = true
	}
	if named && !blocked && !slices.ContainsFunc(waiting, func(proposal *pb.Proposal) bool { return !taskstate.Allowable(proposal) }) {
		choices = append(choices, Choice{Label: always, Detail: "later changes there are not asked about"})
	}
	if choices = append(choices, Choice{Label: reject}); len(waiting) > 1 && !r.singly {
		choices = append(choices, Choice{Label: singly})
	}
	r.shown, r.quietSince, r.menu = waiting, m.now, menu{matches: append(choices, Choice{Label: later})}
	return true
}

// printPatches sums up what commands wrote, if that is a lot, unless all is asked for. It reports whether it named every file.
func (m *model) printPatches(patches []*pb.Patch, all bool) (named bool) {
	var summed []*pb.Proposal
	var deleted []string
	told := map[string]bool{}
	for _, patch := range patches {
		proposal := patch.GetProposal()
		if !all && len(patches) > report.MaxListed && proposal.GetByCommand() {
			if summed = append(summed, proposal); proposal.GetHash() == "" && proposal.GetMovedTo() == "" {
				deleted = append(deleted, proposal.GetPath())
			}
		} else if proposal.GetMovedTo() == "" {
			lines := draw.Wrap(draw.Bold.On(draw.Name(proposal.GetPath()))+"  "+draw.Size(proposal), m.room())
			if reason := proposal.GetReason(); reason != "" && reason != taskstate.NotAllowed && !told[reason] {
				lines, told[reason] = append(lines, draw.Wrap(draw.Yellow.On(draw.Line(reason)), m.room())...), true
			}
			m.paragraph(append(lines, draw.Diff(patch, m.room())...)...)
		}
	}
	if len(summed) > 0 {
		m.paragraph(draw.Wrap(draw.Bold.On(draw.Line(report.Bulk(summed)))+", written by commands. /diff shows them.", m.room())...)
	}
	if len(deleted) > 0 {
		m.print(draw.Wrap(draw.Yellow.On("Deleted: "+draw.Line(text.List(deleted, 10))), m.room())...)
	}
	for _, patch := range patches {
		for _, check := range patch.GetProposal().GetChecks() {
			if !told[check.GetId()] {
				m.paragraph(draw.Verdict(check, m.room())...)
			}
			told[check.GetId()] = true
		}
	}
	return len(summed) == 0
}

func (m *model) reviewLines(height int) []string {
	r := &m.review
	if len(r.shown) == 0 {
		return nil
	}
	question := draw.Magenta.With(draw.Bold).On("Approve " + draw.Files(r.shown) + "?")
	switch {
	case r.rejecting:
		return []string{draw.Magenta.With(draw.Bold).On("Reject " + draw.Files(r.shown) + "?")}
	case !m.deciding():
		return []string{question + draw.Faint.On("  Enter sends your message instead.")}
	case m.rowsAbove() < leastReviewRows:
		return []string{question + draw.Faint.On("  Make the window taller to decide.")}
	case m.armed():
		question += " " + draw.Keys("↑↓", "choose", "enter", "decide")
	}
	return append([]string{question}, r.lines(m.room(), height-1)...)
}

func (r *review) answer(proposals []*pb.Proposal) (seen []string) {
	for _, proposal := range proposals {
		seen, r.answered[client.Seen(proposal)] = append(seen, client.Seen(proposal)), true
	}
	r.close()
	return seen
}

func (m *model) decide() tea.Cmd {
	r := &m.review
	if !m.armed() {
		r.quietSince = m.now
		return nil
	}
	switch r.chosen().Label {
	case approve:
		return m.carryOut("Writing, after any required check", m.Client.Approve)
	case always:
		return m.carryOut("Writing, after any required check", m.Client.ApproveAlways)
	case despite:
		return m.carryOut("Writing", m.Client.ApproveDespiteChecks)
	case reject:
		r.rejecting = true
	case singly:
		r.singly, r.wanted = true, true
		r.close()
	default:
		m.postpone()
	}
	return nil
}

func (m *model) reject(reason string) tea.Cmd {
	return m.carryOut("Rejecting", func(ctx context.Context, seen ...string) (*pb.ProposalList, error) {
		return m.Client.Reject(ctx, reason, seen...)
	})
}

func (m *model) postpone() {
	m.tell("Left waiting: " + draw.Files(m.review.shown) + ". /diff asks again, and the next turn can build on it.")
	m.review.answer(m.review.shown)
	m.turn.postponed = true
}

// carryOut sends a decision on exactly the revisions that were shown.
func (m *model) carryOut(doing string, decision func(context.Context, ...string) (*pb.ProposalList, error)) tea.Cmd {
	seen := m.review.answer(m.review.shown)
	return m.change(doing, m.turn.id, func() (*pb.ProposalList, error) { return decision(m.ctx, seen...) })
}

// change makes a request of the gate, and then reads how the task's files stand.
func (m *model) change(doing, task string, request func() (*pb.ProposalList, error)) tea.Cmd {
	m.busy = doing
	return ask(m, request, func(changed *pb.ProposalList, _ error) tea.Cmd {
		if notice := changed.GetNotice(); notice != "" {
			m.note(notice)
		}
		return m.reread(task)
	})
}

// reread brings a turn up to date that is not followed any more, and lets nothing else happen meanwhile.
func (m *model) reread(task string) tea.Cmd {
	if m.busy = ""; m.working() && task == m.turn.id {
		return nil
	}
	m.busy = "Reading"
	return ask(m, func() (*pb.Report, error) { return m.Client.Report(m.ctx, task) }, func(current *pb.Report, _ error) tea.Cmd {
		m.busy = ""
		m.learn(current)
		return nil
	})
}
