package tui

import (
	"bytes"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// leastReviewRows fit the question, the chosen answer, the count of the others and a blank line.
	leastReviewRows = 4
	// mostInlineRows is as much of a change as is printed into the conversation. A larger one is read on a screen of its own.
	mostInlineRows = 150
)

// option is one answer in the menu of an inline review.
type option struct {
	Choice
	choose func() tea.Cmd
}

// deciding reports whether the arrows and Enter belong to the review's menu.
func (m *model) deciding() bool {
	return len(m.review.shown) > 0 && !m.fullScreen() && m.menu == nil && m.question == nil && !m.review.rejecting && m.composer.text() == ""
}

// smallDiffs returns the diffs of the files that are not folded, or none if they are too long to print.
func (m *model) smallDiffs(files []review.File) (patches []*pb.Patch, err error) {
	files = slices.DeleteFunc(slices.Clone(files), func(file review.File) bool { return file.Folded })
	rows := 0
	for _, file := range files {
		rows += 2 + int(file.GetAddedLines()+file.GetRemovedLines())
	}
	if rows > mostInlineRows {
		return nil, nil
	}
	rows = 0
	for _, file := range files {
		patch, err := m.Client.Patch(m.ctx, file.GetId())
		rows += bytes.Count(patch.GetDiff(), []byte("\n")) + len(patch.GetDiff())/200
		if err != nil || rows > 2*mostInlineRows {
			return nil, err
		}
		patches = append(patches, patch)
	}
	return patches, nil
}

// loadInline prints a change and opens its menu, unless it has changed while its diffs were read.
func (m *model) loadInline(next change.Change) tea.Cmd {
	r, t, files := &m.review, m.turn, review.Files(next)
	r.loading = true
	return ask(m, func() ([]*pb.Patch, error) { return m.smallDiffs(files) }, func(patches []*pb.Patch, err error) tea.Cmd {
		r.loading = false
		if err != nil {
			r.markAnswered(next)
		}
		if err != nil || t != m.turn {
			return nil
		}
		wanted := revisions(next)
		if len(m.unanswered()) == 0 || slices.ContainsFunc(patches, func(patch *pb.Patch) bool { return !wanted[client.Seen(patch.GetProposal())] }) {
			return m.reread(t.id)
		}
		r.shown, r.files, r.checked, r.quietSince = next, files, nil, m.now
		m.printChange(files, patches)
		if tested := draw.Tested(m.latest()); tested != "" {
			m.paragraph(draw.Wrap("Changes: "+tested, m.room())...)
			m.turn.testedTold = true
		}
		m.offer(len(patches) > 0)
		m.ring()
		return nil
	})
}

// printChange prints the list of files, the diffs that it is given, and the checks.
func (m *model) printChange(files []review.File, patches []*pb.Patch) {
	if len(files) > 1 || len(patches) == 0 {
		m.paragraph(draw.FileList(files, m.room())...)
	}
	told := map[string]bool{}
	for _, patch := range patches {
		file := review.FileOf(patch.GetProposal())
		lines := draw.Wrap(draw.Bold.On(draw.FileRow(file)), m.room())
		if reason := notableReason(file.Proposal); reason != "" && !told[reason] {
			lines, told[reason] = append(lines, draw.Wrap(draw.Yellow.On(reason), m.room())...), true
		}
		m.paragraph(append(lines, draw.Diff(patch, m.room())...)...)
		m.review.mark(file).read = true
	}
	var all change.Change
	for _, file := range files {
		all = append(all, file.Proposal)
	}
	for _, check := range all.Checks() {
		m.paragraph(draw.Verdict(check, m.room())...)
	}
}

// notableReason leaves out that a file is not on the allow-list, which goes without saying.
func notableReason(proposal *pb.Proposal) string {
	if proposal.GetReasonCode() == pb.ReasonCode_REASON_CODE_NOT_ALLOWED {
		return ""
	}
	return draw.Line(proposal.GetReason())
}

// offer fills the menu. It starts at approving only if the diffs were printed.
func (m *model) offer(printed bool) {
	r := &m.review
	r.options, r.menu = nil, menu{}
	add := func(label, detail string, choose func() tea.Cmd) {
		r.options, r.menu.matches = append(r.options, option{Choice{Label: label, Detail: detail}, choose}), append(r.menu.matches, Choice{Label: label, Detail: detail})
	}
	approve := func(how review.Approval) func() tea.Cmd {
		return func() tea.Cmd { return m.decideRest(approved, "", how) }
	}
	conflicts := r.shown.Any(taskstate.InConflict)
	switch {
	case conflicts:
	case r.shown.Any(taskstate.BlockedByCheck):
		add("Check again", "and write it only if the check passes", approve(m.Client.Approve))
		add("Approve despite the failed check", "write it although the check fails", approve(m.Client.ApproveDespiteChecks))
	case r.shown.Any(taskstate.IsAction):
		add("Approve", "an action runs once, and cannot be undone", approve(m.Client.Approve))
	case !printed:
		add("Approve all, unread", "", approve(m.Client.Approve))
	default:
		add("Approve", "", approve(m.Client.Approve))
		if len(r.shown.Where(taskstate.Allowable)) == len(r.shown) {
			add("Approve, and always allow", "later changes there are not asked about", approve(m.Client.ApproveAlways))
		}
	}
	add("Reject, with a reason", "", func() tea.Cmd { r.rejecting = true; return nil })
	if !printed || conflicts {
		r.menu.cursor = len(r.options)
	}
	label, detail := "Review file by file", "take or leave hunks, edit, comment"
	if conflicts {
		label, detail = "Resolve the conflicts", "take yours or the agent's, edit, or have it redone"
	}
	add(label, detail, func() tea.Cmd { m.openScreen(r.shown); return nil })
	add("Decide later", "", m.postpone)
}

func (m *model) postpone() tea.Cmd {
	for _, file := range m.review.files {
		m.review.mark(file).verdict = postponed
	}
	return m.sendVerdicts(m.Client.Approve)
}

func (m *model) reviewLines(height int) []string {
	r := &m.review
	if len(r.shown) == 0 {
		return nil
	}
	question := draw.Magenta.With(draw.Bold).On("Approve " + nameFiles(r.files) + "?")
	switch {
	case r.rejecting:
		return []string{draw.Magenta.With(draw.Bold).On("Reject " + nameFiles(r.rest()) + "?")}
	case !m.deciding():
		return []string{question + draw.Faint.On(" Enter sends your message instead.")}
	case m.rowsAbove() < leastReviewRows:
		return []string{question + draw.Faint.On(" Make the window taller to decide.")}
	case m.armed():
		question += " " + draw.Keys("↑↓", "choose", "enter", "decide")
	}
	return append([]string{question}, r.menu.lines(m.room(), height-1)...)
}

func nameFiles(files []review.File) string {
	proposals := make([]*pb.Proposal, len(files))
	for i, file := range files {
		proposals[i] = file.Proposal
	}
	return draw.Files(proposals)
}

func (m *model) chooseFromMenu() tea.Cmd {
	r := &m.review
	if !m.armed() || m.rowsAbove() < leastReviewRows {
		r.quietSince = m.now
		return nil
	}
	return r.options[r.menu.cursor].choose()
}
