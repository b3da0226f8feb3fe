package tui

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// armAfter is how long a diff must be on show, with no stray key, before a key decides on it.
	armAfter = 600 * time.Millisecond
	// leadWakes is how long after a decision a report may still say that only a person is awaited.
	leadWakes = time.Second
)

// reviewState is the change that the person is being asked about. It is shown either inline, as a
// printed list with a menu, or on a screen of its own.
type reviewState struct {
	shown change.Change
	files []review.File
	// checked is the report that shown was last compared with.
	checked *pb.Report
	// options and menu belong to the inline form, and screen to the other.
	options []option
	menu    menu
	screen  *reviewScreen
	// reopenAt is the file that a screen was at when the change moved under it. The next review opens there.
	reopenAt string
	// marks are what the person has said of each file so far. Nothing is sent until every file has a verdict.
	marks    map[version]*mark
	comments []string
	// quietSince is when the diffs appeared, or a stray key was pressed.
	quietSince time.Time
	decidedAt  time.Time
	// loading is set while diffs are read, and rejecting while the composer takes a reason.
	loading, rejecting bool
	// wanted opens a review although agents are still working.
	wanted bool
	// answered has the revisions that were decided on or left for later, and dismissed those that were only closed.
	answered, dismissed map[string]bool
}

func newReview() reviewState {
	return reviewState{marks: map[version]*mark{}, answered: map[string]bool{}, dismissed: map[string]bool{}}
}

func (r *reviewState) close() { r.shown, r.files, r.screen, r.rejecting = nil, nil, nil, false }

// markAnswered closes the review, and returns the revisions that it showed.
func (r *reviewState) markAnswered(shown change.Change) (revisions []string) {
	for _, proposal := range shown {
		revisions = append(revisions, client.Seen(proposal))
		r.answered[client.Seen(proposal)] = true
	}
	r.close()
	return revisions
}

// armed reports whether the person has had time to see what is asked, so that a key may decide.
func (m *model) armed() bool {
	return m.now.Sub(m.review.quietSince) >= armAfter && !m.scrollback.printing
}

func (m *model) awaitingPerson() change.Change {
	return change.Change(m.latest().GetProposals()).Where(func(proposal *pb.Proposal) bool {
		return taskstate.AwaitsApproval(proposal) || taskstate.InConflict(proposal)
	})
}

// unanswered returns the present turn's proposals that the person has yet to answer.
func (m *model) unanswered() change.Change {
	return m.awaitingPerson().Where(func(proposal *pb.Proposal) bool { return !m.review.answered[client.Seen(proposal)] })
}

// fresh returns those of them that the person has not closed a review of.
func (m *model) fresh() change.Change {
	return m.unanswered().Where(func(proposal *pb.Proposal) bool { return !m.review.dismissed[client.Seen(proposal)] })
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
	r := &m.review
	if len(r.shown) > 0 && !m.closeIfOutdated() {
		return m.loadFile()
	}
	if r.loading || m.busy != "" || m.prompt != nil || m.turn == nil || len(m.queued)+len(m.turn.sent) > 0 || m.working() && m.turn.stopping {
		return nil
	}
	next := m.unanswered()
	if len(next) == 0 {
		r.wanted, r.reopenAt = false, ""
		return m.leaveIfAllPostponed()
	}
	idle := !m.working() || m.latest().GetAwaitsPerson()
	reading := m.dashboard != nil && m.dashboard.narration != nil
	switch {
	case !r.wanted && (!idle || reading || len(m.fresh()) == 0):
		return nil
	case m.dashboard != nil || r.reopenAt != "":
		m.ring()
		m.openScreen(next)
		return m.loadFile()
	}
	return m.loadInline(next)
}

// closeIfOutdated takes down a review whose files have changed, or were decided on elsewhere.
func (m *model) closeIfOutdated() (closed bool) {
	r := &m.review
	if r.checked == m.latest() { // the usual case, which is spared a walk over thousands of files for each key
		return false
	}
	r.checked = m.latest()
	current := revisions(m.unanswered())
	outdated := r.shown.Where(func(shown *pb.Proposal) bool { return !current[client.Seen(shown)] })
	if len(outdated) == 0 {
		return false
	}
	for _, proposal := range m.latest().GetProposals() {
		if proposal.GetId() == outdated[0].GetId() && !taskstate.AwaitsApproval(proposal) && !m.notice.failure { // a refusal has said why
			m.notice = notice{text: "Meanwhile: " + draw.Line(report.DescribeProposal(proposal))}
		}
	}
	r.suspend()
	m.prompt = nil
	return true
}

// suspend closes a review that is to open again, where it was, once the change has been read afresh.
func (r *reviewState) suspend() {
	if r.screen != nil {
		r.wanted, r.reopenAt = true, r.file().GetPath()
	}
	r.close()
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
