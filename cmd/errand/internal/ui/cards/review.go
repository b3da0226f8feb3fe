package cards

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// armAfter is how long a diff must be on show, with no stray key, before a key decides on it.
	armAfter = 600 * time.Millisecond
	// reviewFrame is the lines above and below a diff.
	reviewFrame = 2
)

// review is one proposal on show, or all of a run's that wait.
type review struct {
	pager
	proposals []*pb.Proposal
	// diffs has one for each proposal, once they are loaded.
	diffs [][]byte
	// quietSince is when the diffs appeared or a stray key was pressed.
	quietSince time.Time
	// seenEnd is whether the last line has been in view.
	seenEnd bool

	page      []string
	pageWidth int
}

type patchesMsg struct {
	review *review
	diffs  [][]byte
	err    error
}

func (m *model) openReview(proposals []*pb.Proposal) tea.Cmd {
	if len(proposals) == 0 {
		return nil
	}
	for _, proposal := range m.approvals.waiting(false) {
		m.approvals.offered[proposal.GetId()] = true
	}
	m.review = &review{proposals: m.approvals.withPartners(proposals)}
	msg, shown := patchesMsg{review: m.review}, slices.Clone(m.review.proposals)
	return func() tea.Msg {
		msg.diffs, msg.err = m.diffsOf(shown)
		return msg
	}
}

// diffsOf returns the diff of each of one run's proposals.
func (m *model) diffsOf(proposals []*pb.Proposal) (diffs [][]byte, err error) {
	id := proposals[0].GetId()
	if len(proposals) > 1 {
		id = proposals[0].GetRun()
	}
	list, err := m.client.Patches(m.ctx, id)
	if err != nil {
		return nil, err
	}
	byID := map[string]*pb.Patch{}
	for _, patch := range list.GetPatches() {
		byID[patch.GetProposal().GetId()] = patch
	}
	for _, proposal := range proposals {
		if byID[proposal.GetId()] == nil {
			return nil, fmt.Errorf("%s is no longer stored", proposal.GetId())
		}
		diffs = append(diffs, byID[proposal.GetId()].GetDiff())
	}
	return diffs, nil
}

func (m *model) show(msg patchesMsg) {
	switch {
	case msg.review != m.review:
	case msg.err != nil:
		m.review, m.notice = nil, failed(msg.err)
	default:
		m.review.diffs, m.review.quietSince = msg.diffs, m.now
	}
}

// refreshReview takes down a diff that someone else has decided on, and shows new check results.
func (m *model) refreshReview() {
	r := m.review
	for i, shown := range r.proposals {
		switch latest := m.approvals.latest[shown.GetId()]; {
		case !taskstate.AwaitsApproval(latest):
			m.review, m.approvals.flowing = nil, true
			m.notice = notice{text: "Meanwhile: " + draw.Line(report.Standing(latest))}
			return
		case latest.GetRevision() != shown.GetRevision():
			if latest.GetBase() != shown.GetBase() { // it has taken over an earlier change, so the diff is another
				m.review, m.approvals.flowing = nil, true
				return
			}
			r.proposals[i], r.page, r.pager, r.quietSince, r.seenEnd = latest, nil, pager{}, m.now, false
		}
	}
	if total := len(r.lines(m.width)); total > 0 && m.diffHeight() > 0 {
		_, to := r.bounds(total, m.diffHeight())
		r.seenEnd = r.seenEnd || to == total
	}
}

func (r *review) lines(width int) []string {
	if r.page != nil && r.pageWidth == width {
		return r.page
	}
	r.page, r.pageWidth = nil, width
	if len(r.diffs) > report.MaxListed {
		r.page = draw.Wrap(draw.Bold.On(draw.Line(report.Bulk(r.proposals))), width)
	}
	for i, diff := range r.diffs {
		if len(r.page) > 0 {
			r.page = append(r.page, "")
		}
		r.page = append(r.page, draw.Patch(&pb.Patch{Proposal: r.proposals[i], Diff: diff}, width)...)
	}
	return r.page
}

func (m *model) diffHeight() int { return max(0, m.bodyHeight()-reviewFrame) }

func (m *model) armed() bool {
	return m.review.diffs != nil && m.now.Sub(m.review.quietSince) >= armAfter
}

func (m *model) pressInReview(press tea.KeyPressMsg) tea.Cmd {
	r, key := m.review, press.String()
	switch {
	case key == "esc":
		m.review, m.notice = nil, notice{}
	case r.diffs == nil:
	case r.scroll(key, len(r.lines(m.width)), m.diffHeight()):
	case !m.armed() || !slices.Contains([]string{"y", "A", "F", "r", "t", "l"}, key):
		r.quietSince = m.now // whoever is typing has not been reading
	default:
		m.notice = notice{}
		return m.choose(key)
	}
	return nil
}

func (m *model) choose(key string) tea.Cmd {
	r := m.review
	switch {
	case key == "r":
		question := "Why reject " + r.what() + "?"
		if first := m.runs()[0]; first.GetId() == ids.Lead(first.GetTask()) && first.GetStatus() != pb.Status_STATUS_FINISHED {
			question += " The lead hears it."
		}
		m.prompt = ask(question, func(reason string) tea.Cmd {
			return m.decide(r, func(ctx context.Context, shown ...string) (*pb.ProposalList, error) {
				return m.client.Reject(ctx, reason, shown...)
			})
		})
	case key == "A" && !slices.ContainsFunc(r.proposals, taskstate.Allowable):
	case key == "F" && !slices.ContainsFunc(r.proposals, taskstate.BlockedByCheck):
	case key == "l":
		for _, proposal := range r.proposals {
			m.approvals.postponed[proposal.GetId()] = true
		}
		m.review, m.approvals.flowing = nil, true
	case key == "t" && len(r.proposals) > 1:
		return m.openReview(r.proposals[:1])
	case key == "t":
		return m.openReview(m.approvals.ofRun(r.proposals[0].GetRun()))
	case !r.seenEnd:
		m.notice = notice{text: "There is more below. Read to the end first: space pages down, G jumps there."}
	case key == "y":
		return m.decide(r, m.client.Approve)
	case key == "F":
		return m.decide(r, m.client.ApproveDespiteChecks)
	default:
		return m.decide(r, m.client.ApproveAlways)
	}
	return nil
}

func (r *review) what() string { return draw.Files(r.proposals) }

func (m *model) reviewBody(height int) []string {
	r, line := m.review, rule(draw.Magenta, "━")
	title := draw.Magenta.With(draw.Bold).On("Approve " + r.what() + "?")
	if i := slices.IndexFunc(m.runs(), func(run *pb.Run) bool { return run.GetId() == r.proposals[0].GetRun() }); i >= 0 {
		title += " from " + name(m.runs()[i])
	}
	lines, height := r.lines(m.width), max(0, height-reviewFrame)
	from, to := r.bounds(len(lines), height)
	return slices.Concat(
		[]string{spread(title, fmt.Sprintf(" %d waiting", len(m.approvals.waiting(false))), m.width, line)},
		fill(lines[from:to], height),
		[]string{spread(r.footnote(to < len(lines)), r.position(len(lines), height), m.width, line)},
	)
}

// footnote keeps in view what scrolling could hide: that there is more, and that a check has failed.
func (r *review) footnote(more bool) string {
	var notes []string
	if more {
		notes = append(notes, draw.Bold.On("↓ more below"))
	}
	for _, proposal := range r.proposals {
		for _, check := range proposal.GetChecks() {
			if note := draw.Check(check); check.GetState() != pb.CheckState_CHECK_STATE_PASSED && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if len(notes) == 0 {
		return draw.Faint.On("end")
	}
	return strings.Join(notes, "  ")
}

func (m *model) reviewKeys() []string {
	r, moving := m.review, []string{"↑↓ space", "scroll", "esc", "back"}
	if !m.armed() {
		return []string{"", draw.Keys(moving...)}
	}
	if slices.ContainsFunc(r.proposals, taskstate.BlockedByCheck) {
		return []string{draw.Keys("y", "check again", "F", "approve despite the failed check", "r", "reject", "l", "later"), draw.Keys(moving...)}
	}
	if len(r.proposals) > 1 {
		return []string{
			draw.Keys("y", "approve all "+r.what(), "r", "reject all", "A", "always allow these paths", "l", "later"),
			draw.Keys(append(moving, "t", "one at a time")...),
		}
	}
	if together := m.approvals.ofRun(r.proposals[0].GetRun()); len(together) > 1 {
		moving = append(moving, "t", "this run's "+draw.Files(together)+" together")
	}
	if r.proposals[0].GetAction() != nil { // only the configuration can allow a tool
		return []string{draw.Keys("y", "run it: this cannot be undone", "r", "reject", "l", "later"), draw.Keys(moving...)}
	}
	if !taskstate.Allowable(r.proposals[0]) {
		return []string{draw.Keys("y", "approve", "r", "reject", "l", "later"), draw.Keys(moving...)}
	}
	return []string{draw.Keys("y", "approve", "r", "reject", "A", "always allow this path", "l", "later"), draw.Keys(moving...)}
}
