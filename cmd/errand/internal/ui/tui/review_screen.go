package tui

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"

	tea "charm.land/bubbletea/v2"
)

// reviewFrame is the lines above and below a diff.
const reviewFrame = 2

// reviewScreen is a review that has the whole screen.
type reviewScreen struct {
	pager
	// seenEnd is whether the last line has been in view.
	seenEnd bool
	// page caches the diffs as they are laid out for pageWidth.
	page      []string
	pageWidth int
}

func (r *review) lines(width int) []string {
	s := r.screen
	if s.page != nil && s.pageWidth == width {
		return s.page
	}
	s.page, s.pageWidth = nil, width
	if len(r.shown) > report.MaxListed {
		s.page = draw.Wrap(draw.Bold.On(draw.Line(report.Bulk(r.shown))), width)
	}
	for _, patch := range r.patches {
		if len(s.page) > 0 {
			s.page = append(s.page, "")
		}
		s.page = append(s.page, draw.Patch(patch, width)...)
	}
	return s.page
}

func (m *model) diffHeight() int { return max(0, m.bodyHeight()-reviewFrame) }

// trackScrolling notes when the end of the diffs comes into view.
func (m *model) trackScrolling() {
	if s := m.review.screen; s != nil && m.diffHeight() > 0 {
		total := len(m.review.lines(m.width))
		_, to := s.bounds(total, m.diffHeight())
		s.seenEnd = s.seenEnd || to == total
	}
}

func (m *model) pressInReview(key string) tea.Cmd {
	r := &m.review
	at := slices.IndexFunc(r.options, func(option option) bool { return option.key == key })
	switch {
	case key == "esc":
		maps.Copy(r.dismissed, revisions(m.unanswered()))
		r.wanted, m.notice = false, notice{}
		r.close()
	case r.screen.scroll(key, len(r.lines(m.width)), m.diffHeight()):
	case !m.armed() || at < 0:
		r.quietSince = m.now // whoever is typing has not been reading
	case r.options[at].writes && !r.screen.seenEnd:
		m.notice = notice{text: "There is more below. Read to the end first: space pages down, G jumps there."}
	default:
		m.notice = notice{}
		return r.options[at].choose(m)
	}
	return nil
}

func (m *model) reviewBody(height int) []string {
	r, line := &m.review, rule(draw.Magenta, "━")
	title := draw.Magenta.With(draw.Bold).On("Approve " + draw.Files(r.shown) + "?")
	for _, run := range m.latest().GetRuns() {
		if run.GetId() == r.shown[0].GetRun() {
			title += " from " + runName(run)
		}
	}
	lines, height := r.lines(m.width), max(0, height-reviewFrame)
	from, to := r.screen.bounds(len(lines), height)
	return slices.Concat(
		[]string{spread(title, fmt.Sprintf(" %d waiting", len(m.unanswered())), m.width, line)},
		fill(lines[from:to], height),
		[]string{spread(r.footnote(to < len(lines)), r.screen.position(len(lines), height), m.width, line)},
	)
}

// footnote keeps in view what scrolling could hide: that there is more, and that a check has failed.
func (r *review) footnote(more bool) string {
	var notes []string
	if more {
		notes = append(notes, draw.Bold.On("↓ more below"))
	}
	for _, check := range r.shown.Checks() {
		if check.GetState() != pb.CheckState_CHECK_STATE_PASSED {
			notes = append(notes, draw.Check(check))
		}
	}
	if len(notes) == 0 {
		return draw.Faint.On("end")
	}
	return strings.Join(notes, "  ")
}

func (m *model) reviewKeys() []string {
	var deciding []string
	moving := []string{"↑↓ space", "scroll", "esc", "back"}
	if !m.armed() {
		return []string{"", draw.Keys(moving...)}
	}
	for _, option := range m.review.options {
		if option.key == "t" {
			moving = append(moving, option.key, option.hint)
		} else {
			deciding = append(deciding, option.key, option.hint)
		}
	}
	return []string{draw.Keys(deciding...), draw.Keys(moving...)}
}
