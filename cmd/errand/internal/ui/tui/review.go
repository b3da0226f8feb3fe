package tui

import (
	"slices"
	"time"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"

	tea "charm.land/bubbletea/v2"
)

const (
	// armAfter is how long a diff must be on show, with no stray key, before a key decides on it.
	armAfter = 600 * time.Millisecond
	// leadWakes is how long after a decision a report may still say that only a person is awaited.
	leadWakes = time.Second
)

// review is the change that the person is being asked about. It is shown either inline, as printed diffs
// and a menu, or on a screen of its own.
type review struct {
	shown   change.Change
	patches []*pb.Patch
	options []option
	menu    menu
	screen  *reviewScreen
	// quietSince is when the diffs appeared, or a stray key was pressed.
	quietSince time.Time
	decidedAt  time.Time
	// loading is set while diffs are read, and rejecting while the composer takes a reason.
	loading, rejecting bool
	// wanted opens a review although agents are still working.
	wanted bool
	// regrouped swaps the usual unit of review: a conversation's is the whole change, and the dashboard's is one file.
	regrouped bool
	// answered has the revisions that were decided on or left for later, and dismissed those that were only closed.
	answered, dismissed map[string]bool
}

func newReview() review { return review{answered: map[string]bool{}, dismissed: map[string]bool{}} }

func (r *review) close() { r.shown, r.patches, r.screen, r.rejecting = nil, nil, nil, false }

// markAnswered closes the review, and returns the revisions that it showed.
func (r *review) markAnswered(shown change.Change) (revisions []string) {
	for _, proposal := range shown {
		revisions = append(revisions, client.Seen(proposal))
		r.answered[client.Seen(proposal)] = true
	}
	r.close()
	return revisions
}

// armed reports whether the person has had time to see the diffs, so that a key may decide.
func (m *model) armed() bool {
	return m.now.Sub(m.review.quietSince) >= armAfter && !m.scrollback.printing
}

func (m *model) awaitingApproval() change.Change {
	return change.Change(m.latest().GetProposals()).Where(taskstate.AwaitsApproval)
}

// unanswered returns the present turn's proposals that the person has yet to answer.
func (m *model) unanswered() change.Change {
	return m.awaitingApproval().Where(func(proposal *pb.Proposal) bool { return !m.review.answered[client.Seen(proposal)] })
}

// requestReview opens a review of what waits. What was left for later comes round again once nothing else does.
func (m *model) requestReview() {
	if len(m.unanswered()) == 0 {
		clear(m.review.answered)
	}
	m.review.wanted = true
}

// syncReview keeps the review in step with the turn. One opens unasked only when nothing else is left to do.
func (m *model) syncReview() tea.Cmd {
	r, unanswered := &m.review, m.unanswered()
	if len(r.shown) > 0 && !m.closeIfOutdated(unanswered) {
		return nil
	}
	if r.loading || m.busy != "" || m.prompt != nil || m.turn == nil || len(m.queued)+len(m.turn.sent) > 0 || m.working() && m.turn.stopping {
		return nil
	}
	if len(unanswered) == 0 {
		r.wanted, r.regrouped = false, false
		return m.leaveIfAllPostponed()
	}
	idle := !m.working() || m.latest().GetAwaitsPerson()
	reading := m.dashboard != nil && m.dashboard.narration != nil
	fresh := unanswered.Any(func(proposal *pb.Proposal) bool { return !r.dismissed[client.Seen(proposal)] })
	if r.wanted || idle && fresh && !reading {
		return m.loadReview(m.nextToReview(unanswered))
	}
	return nil
}

// closeIfOutdated takes down a review whose files have changed, or were decided on elsewhere.
func (m *model) closeIfOutdated(unanswered change.Change) (closed bool) {
	current := revisions(unanswered)
	outdated := m.review.shown.Where(func(shown *pb.Proposal) bool { return !current[client.Seen(shown)] })
	if len(outdated) == 0 {
		m.trackScrolling()
		return false
	}
	for _, proposal := range m.latest().GetProposals() {
		if proposal.GetId() == outdated[0].GetId() && !taskstate.AwaitsApproval(proposal) {
			m.notice = notice{text: "Meanwhile: " + draw.Line(report.DescribeProposal(proposal))}
		}
	}
	m.review.wanted = m.review.wanted || m.review.screen != nil
	m.review.close()
	m.prompt = nil
	return true
}

func revisions(proposals change.Change) map[string]bool {
	set := map[string]bool{}
	for _, proposal := range proposals {
		set[client.Seen(proposal)] = true
	}
	return set
}

// leaveIfAllPostponed lets a turn end that waits only for approvals which the person has left for later.
func (m *model) leaveIfAllPostponed() tea.Cmd {
	if !m.latest().GetAwaitsPerson() || !m.turn.postponed || m.turn.left || m.now.Sub(m.review.decidedAt) <= leadWakes {
		return nil
	}
	m.turn.left = true
	return m.send(m.Client.Leave, m.turn.id)
}

// nextToReview picks the part of what waits that is decided on in one go.
func (m *model) nextToReview(unanswered change.Change) change.Change {
	first, _ := unanswered.Split(func(proposal *pb.Proposal) bool { return proposal == unanswered[0] })
	together := unanswered
	usuallyTogether := true
	if m.dashboard != nil {
		together = unanswered.ByRun()[0]
		usuallyTogether = len(together) > report.MaxListed // nobody approves so many one by one
	}
	if usuallyTogether == m.review.regrouped {
		return first
	}
	return together
}

// loadReview reads the diffs of a change and shows them, unless it has changed meanwhile.
func (m *model) loadReview(next change.Change) tea.Cmd {
	r, t, scope := &m.review, m.turn, m.turn.id
	if len(next) == 1 {
		scope = next[0].GetId()
	}
	r.loading = true
	return ask(m, func() (*pb.PatchList, error) { return m.Client.Patches(m.ctx, scope) }, func(list *pb.PatchList, err error) tea.Cmd {
		r.loading = false
		if err != nil {
			r.markAnswered(next)
		}
		if err != nil || t != m.turn {
			return nil
		}
		wanted := revisions(next)
		patches := slices.DeleteFunc(list.GetPatches(), func(patch *pb.Patch) bool { return !wanted[client.Seen(patch.GetProposal())] })
		if len(patches) < len(next) || len(m.unanswered()) == 0 {
			return m.reread(t.id)
		}
		r.shown, r.patches, r.quietSince = next, patches, m.now
		if m.dashboard != nil {
			r.screen, r.options = &reviewScreen{}, m.options(true)
		} else {
			m.showInline()
		}
		return nil
	})
}
