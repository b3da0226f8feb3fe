package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// reviewFrame is the lines above and below a list or a diff.
const reviewFrame = 2

// reviewScreen is a review that has the whole screen: the list of files, or one file's diff.
type reviewScreen struct {
	// list is at the file in view, also while that is open.
	list    cursor
	listing bool
	// The rest is of the open file. Patch is nil until it has been read.
	rows    cursor
	patch   *pb.Patch
	loading bool
	// heading and layout are drawn for width.
	heading []string
	layout  *draw.Layout
	width   int
}

// openScreen starts at the list, unless there is one file or the person was reading one.
func (m *model) openScreen(shown change.Change) {
	r := &m.review
	r.shown, r.files, r.checked, r.quietSince = shown, review.Files(shown), nil, m.now
	at := slices.IndexFunc(r.files, func(file review.File) bool { return file.GetPath() == r.reopenAt })
	r.screen, r.reopenAt = &reviewScreen{listing: len(r.files) > 1 && at < 0, list: cursor{at: max(0, at)}}, ""
}

func (r *reviewState) file() review.File { return r.files[r.screen.list.at] }

// open shows the file at a position, or the nearest one that there is.
func (r *reviewState) open(at int) {
	r.screen = &reviewScreen{list: cursor{at: min(max(0, at), len(r.files)-1), top: r.screen.list.top}}
}

// loadFile reads the open file's diff, if that has not been done. Only one is ever read, however large the change.
func (m *model) loadFile() tea.Cmd {
	r, s := &m.review, m.review.screen
	if s == nil || s.listing || s.loading {
		return nil
	}
	if s.patch != nil {
		m.noteRead()
		return nil
	}
	s.loading = true
	file := r.file()
	return ask(m, func() (*pb.Patch, error) { return m.Client.Patch(m.ctx, file.GetId()) }, func(patch *pb.Patch, err error) tea.Cmd {
		switch {
		case s != r.screen:
		case err != nil:
			r.screen = &reviewScreen{list: s.list, listing: true}
		case client.Seen(patch.GetProposal()) != client.Seen(file.Proposal): // the screen opens again once the turn has heard of that
			return m.reread(m.turn.id)
		default:
			s.patch, s.loading, r.quietSince = patch, false, m.now
		}
		return nil
	})
}

// diffRows lays the open file out, and returns how many rows it has.
func (m *model) diffRows() int {
	s := m.review.screen
	if s.patch == nil {
		return 0
	}
	if s.layout == nil || s.width != m.width {
		file, room := m.review.file(), m.width-cursorWidth
		s.width, s.layout, s.heading = m.width, draw.LayOut(s.patch, room), draw.Wrap(draw.FileRow(file), room)
		if reason := notableReason(file.Proposal); reason != "" {
			s.heading = append(s.heading, draw.Wrap(draw.Yellow.On(reason), room)...)
		}
		for _, check := range file.GetChecks() {
			s.heading = append(s.heading, draw.Verdict(check, room)...)
		}
		m.review.mark(file).hunks = s.layout.Hunks
	}
	return len(s.heading) + s.layout.Len()
}

// line returns the diff's line at the cursor, or its first if the cursor is above that.
func (s *reviewScreen) line() review.Line {
	if s.layout == nil || s.layout.Len() == 0 {
		return review.Line{}
	}
	return s.layout.Line(min(max(0, s.rows.at-len(s.heading)), s.layout.Len()-1))
}

func (m *model) diffHeight() int { return max(0, m.bodyHeight()-reviewFrame) }

// noteRead marks the open file once its end has come into view.
func (m *model) noteRead() {
	total := m.diffRows()
	if _, to := m.review.screen.rows.window(total, m.diffHeight()); to == total && m.diffHeight() > 0 {
		m.review.mark(m.review.file()).read = true
	}
}

func (m *model) reviewBody(height int) []string {
	r, s, line := &m.review, m.review.screen, rule(draw.Magenta, "━")
	height = max(0, height-reviewFrame)
	title, position, body, more := nameFiles(r.files), "", []string(nil), false
	if s.listing {
		body = m.listRows(height)
	} else {
		title, position = draw.Name(r.file().GetPath()), fmt.Sprintf(" %d of %d", s.list.at+1, len(r.files))
		body, more = m.fileRows(height)
	}
	title = draw.Magenta.With(draw.Bold).On("Approve " + title + "?")
	for _, run := range m.latest().GetRuns() {
		if run.GetId() == r.file().GetRun() && !s.listing {
			title += " from " + runName(run)
		}
	}
	return slices.Concat([]string{spread(title, position, m.width, line)}, fill(body, height), []string{spread(r.footnote(more), "", m.width, line)})
}

const cursorWidth = 2

func pointer(selected bool) string {
	if selected {
		return draw.Cyan.With(draw.Bold).On("▸")
	}
	return " "
}

func (m *model) listRows(height int) []string {
	r := &m.review
	if r.screen.heading == nil || r.screen.width != m.width {
		r.screen.heading, r.screen.width = draw.Overview(r.files, m.width), m.width
	}
	rows := slices.Clone(r.screen.heading[:min(len(r.screen.heading), height/2)])
	from, to := r.screen.list.window(len(r.files), height-len(rows))
	for i, file := range r.files[from:to] {
		said := map[verdict]string{undecided: " ", approved: draw.Green.On("✓"), rejected: draw.Red.On("✗"), postponed: draw.Faint.On("…")}[r.mark(file).verdict]
		rows = append(rows, draw.Clip(pointer(from+i == r.screen.list.at)+said+" "+draw.FileRow(file), m.width))
	}
	return rows
}

func (m *model) fileRows(height int) (rows []string, more bool) {
	s, total := m.review.screen, m.diffRows()
	from, to := s.rows.window(total, height)
	for at := from; at < to; at++ {
		row := at - len(s.heading)
		switch {
		case row < 0:
			rows = append(rows, pointer(at == s.rows.at)+" "+s.heading[at])
		case m.review.mark(m.review.file()).leftOut[s.layout.Line(row).Hunk]:
			rows = append(rows, pointer(at == s.rows.at)+draw.Red.On("✗")+draw.Faint.With(draw.Struck).On(ansi.Strip(s.layout.Row(row))))
		default:
			rows = append(rows, pointer(at == s.rows.at)+" "+s.layout.Row(row))
		}
	}
	return rows, to < total
}

// footnote keeps in view what scrolling could hide: that there is more, what is left out, and that a check has failed.
func (r *reviewState) footnote(more bool) string {
	var notes []string
	if more {
		notes = append(notes, draw.Bold.On("↓ more below"))
	}
	if mark := r.mark(r.file()); len(mark.leftOut) > 0 && !r.screen.listing {
		notes = append(notes, draw.Red.On(fmt.Sprintf("%d of %d hunks left out", len(mark.leftOut), mark.hunks)))
	}
	if len(r.comments) > 0 {
		notes = append(notes, draw.Cyan.On(text.Count(len(r.comments), "comment")))
	}
	for _, check := range r.file().GetChecks() {
		if check.GetState() != pb.CheckState_CHECK_STATE_PASSED {
			notes = append(notes, draw.Check(check))
		}
	}
	return cmp.Or(strings.Join(notes, "  "), draw.Faint.On("end"))
}
