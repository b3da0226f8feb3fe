package tui

import (
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"

	tea "charm.land/bubbletea/v2"
)

// leastReviewRows fit the question, the chosen answer, the count of the others and a blank line.
const leastReviewRows = 4

// deciding reports whether the arrows and Enter belong to the review's menu.
func (m *model) deciding() bool {
	return len(m.review.shown) > 0 && !m.fullScreen() && m.menu == nil && !m.review.rejecting && m.composer.text() == ""
}

// showInline prints the review's diffs into the conversation, and opens its menu.
func (m *model) showInline() {
	r := &m.review
	named := m.printPatches(r.patches, r.wanted)
	if tested := draw.Tested(m.latest()); tested != "" {
		m.paragraph(draw.Wrap("Changes: "+tested, m.room())...)
		m.turn.testedTold = true
	}
	r.options, r.menu = m.options(named), menu{}
	for _, option := range r.options {
		r.menu.matches = append(r.menu.matches, Choice{Label: option.label, Detail: option.detail})
	}
}

// printPatches sums up what commands wrote, if that is a lot, unless all is asked for. It reports whether it named every file.
func (m *model) printPatches(patches []*pb.Patch, all bool) (named bool) {
	var summed []*pb.Proposal
	var deleted []string
	told := map[string]bool{}
	for _, patch := range patches {
		proposal := patch.GetProposal()
		if !all && len(patches) > report.MaxListed && proposal.GetByCommand() {
			summed = append(summed, proposal)
			if proposal.GetHash() == "" && proposal.GetMovedTo() == "" {
				deleted = append(deleted, proposal.GetPath())
			}
		} else if proposal.GetMovedTo() == "" {
			lines := draw.Wrap(draw.Bold.On(draw.Name(proposal.GetPath()))+"  "+draw.Size(proposal), m.room())
			if reason := proposal.GetReason(); reason != "" && proposal.GetReasonCode() != pb.ReasonCode_REASON_CODE_NOT_ALLOWED && !told[reason] {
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
		return []string{question + draw.Faint.On(" Enter sends your message instead.")}
	case m.rowsAbove() < leastReviewRows:
		return []string{question + draw.Faint.On(" Make the window taller to decide.")}
	case m.armed():
		question += " " + draw.Keys("↑↓", "choose", "enter", "decide")
	}
	return append([]string{question}, r.menu.lines(m.room(), height-1)...)
}

func (m *model) chooseFromMenu() tea.Cmd {
	r := &m.review
	if !m.armed() || m.rowsAbove() < leastReviewRows {
		r.quietSince = m.now
		return nil
	}
	return r.options[r.menu.cursor].choose(m)
}
