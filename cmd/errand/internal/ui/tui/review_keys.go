package tui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// binding is one key of the review screen.
type binding struct {
	key, hint string
	// decides is set if it must wait until the person has had time to look.
	decides bool
	do      func() tea.Cmd
}

// bindings lists the keys that apply to what is in view, in the order of their hints.
func (m *model) bindings() []binding {
	r := &m.review
	var all []binding
	switch {
	case r.screen.listing:
		all = []binding{
			{"enter", "read", false, func() tea.Cmd { r.open(r.screen.list.at); return nil }},
			{"y", "approve " + r.restName(), true, func() tea.Cmd { return m.approveRest("", m.Client.Approve) }},
			{"r", "reject " + r.restName(), true, func() tea.Cmd {
				return m.askWhyRejected(nameFiles(r.rest()), func(reason string) tea.Cmd { return m.decideRest(rejected, reason, m.Client.Approve) })
			}},
			{"l", "later", true, func() tea.Cmd { return m.decideRest(postponed, "", m.Client.Approve) }},
		}
	case r.screen.patch == nil:
	case taskstate.InConflict(r.file().Proposal):
		all = m.conflictBindings()
	default:
		all = m.fileBindings()
	}
	if taskstate.BlockedByCheck(r.file().Proposal) {
		all = append(all, binding{"F", "approve despite the failed check", true, func() tea.Cmd {
			return m.approveRest(", although a required check fails", m.Client.ApproveDespiteChecks)
		}})
	}
	if len(r.comments) > 0 {
		all = append(all, binding{"s", "send the comments, and decide afterwards", true, m.sendComments})
	}
	if len(r.files) > 1 && !r.screen.listing {
		all = append(all,
			binding{"left", "previous", false, func() tea.Cmd { r.open(r.screen.list.at - 1); return nil }},
			binding{"right", "next", false, func() tea.Cmd { r.open(r.screen.list.at + 1); return nil }},
			binding{"t", "all files", false, m.back})
	}
	return append(all, binding{"esc", "back", false, m.back})
}

// restName is "all 17 files" until one has a verdict.
func (r *reviewState) restName() string {
	if rest := r.rest(); len(rest) < len(r.files) {
		return "the rest"
	}
	return "all " + nameFiles(r.files)
}

func (m *model) fileBindings() []binding {
	r, file := &m.review, m.review.file()
	hint := "approve"
	if taskstate.BlockedByCheck(file.Proposal) {
		hint = "check again"
	} else if file.Kind == review.Action {
		hint = "run it: this cannot be undone"
	}
	all := []binding{
		{"y", hint, true, m.onceRead(func() tea.Cmd { return m.giveVerdict(approved, "") })},
		{"r", "reject", true, func() tea.Cmd {
			return m.askWhyRejected(draw.Name(file.GetPath()), func(reason string) tea.Cmd { return m.giveVerdict(rejected, reason) })
		}},
		{"l", "later", true, func() tea.Cmd { return m.giveVerdict(postponed, "") }},
	}
	if len(r.files) > 1 {
		all = append(all, binding{"Y", "approve the rest", true, func() tea.Cmd { return m.approveRest("", m.Client.Approve) }})
	}
	if taskstate.Allowable(file.Proposal) && !taskstate.BlockedByCheck(file.Proposal) && len(r.mark(file).leftOut) == 0 {
		all = append(all, binding{"A", "always allow", true, m.onceRead(func() tea.Cmd {
			return m.decideOnFile("Writing, after any required check", func(seen string) (*pb.ProposalList, error) { return m.Client.ApproveAlways(m.ctx, seen) })
		})})
	}
	if r.mark(file).hunks > 1 {
		all = append(all, binding{"x", "leave out or take the hunk", false, m.toggleHunk},
			binding{"n", "next hunk", false, func() tea.Cmd { return m.goToHunk(+1) }}, binding{"p", "previous hunk", false, func() tea.Cmd { return m.goToHunk(-1) }})
	}
	if review.Editable(file) {
		all = append(all, binding{"e", "edit", true, m.editFile})
	}
	if m.canMessage() {
		all = append(all, binding{"c", "comment on the line", false, m.askForComment})
	}
	return all
}

func (m *model) conflictBindings() []binding {
	file := m.review.file()
	reject := func(reason string) tea.Cmd {
		return m.decideOnFile("Rejecting", func(seen string) (*pb.ProposalList, error) { return m.Client.Reject(m.ctx, reason, seen) })
	}
	all := []binding{{"m", "take mine", true, func() tea.Cmd { return reject("the user keeps their own version") }}}
	if file.GetConflict() != nil {
		all = append(all, binding{"a", "take the agent's", true, func() tea.Cmd {
			return m.decideOnFile("Taking the agent's version", func(seen string) (*pb.ProposalList, error) { return m.Client.TakeAgents(m.ctx, seen) })
		}})
	}
	if review.Editable(file) {
		all = append(all, binding{"e", "edit", true, m.editFile})
	}
	if m.canMessage() {
		all = append(all, binding{"d", "have the agent redo it", true, func() tea.Cmd {
			return tea.Batch(reject("it is to be made again"), m.tellAgent(review.Redo(file.GetPath())))
		}})
	}
	return append(all, binding{"l", "later", true, func() tea.Cmd { return m.giveVerdict(postponed, "") }})
}

func (m *model) pressInReview(key string) tea.Cmd {
	r, s := &m.review, m.review.screen
	if s.listing && s.list.move(key, len(r.files), m.diffHeight()) || !s.listing && s.rows.move(key, m.diffRows(), m.diffHeight()) {
		return nil
	}
	all := m.bindings()
	at := slices.IndexFunc(all, func(each binding) bool { return each.key == key || key == "ctrl+c" && each.key == "esc" })
	if at < 0 || all[at].decides && !m.armed() {
		r.quietSince = m.now // whoever is typing has not been reading
		return nil
	}
	m.notice = notice{}
	return all[at].do()
}

func (m *model) reviewKeys() []string {
	m.diffRows() // the keys for hunks depend on the diff
	var pairs []string
	for _, each := range m.bindings() {
		pairs = append(pairs, cmp.Or(map[string]string{"left": "←", "right": "→"}[each.key], each.key), each.hint)
	}
	lines := draw.KeyLines(m.width, append(pairs, "↑↓ space", "move")...)
	if !m.armed() { // blank lines, so that the diff does not move when the keys appear
		return make([]string, len(lines))
	}
	return lines
}

// back goes from a file to the list, and from there out of the screen. Verdicts are kept.
func (m *model) back() tea.Cmd {
	r := &m.review
	switch {
	case len(r.files) > 1 && !r.screen.listing:
		r.screen = &reviewScreen{list: r.screen.list, listing: true}
	case m.dashboard == nil:
		r.screen, r.wanted = nil, false
		m.offer(!slices.ContainsFunc(r.rest(), r.unread))
	default:
		maps.Copy(r.dismissed, revisions(m.unanswered()))
		r.wanted = false
		r.close()
	}
	return nil
}

func (r *reviewState) unread(file review.File) bool { return !file.Folded && !r.mark(file).read }

func (m *model) onceRead(do func() tea.Cmd) func() tea.Cmd {
	return func() tea.Cmd {
		if m.review.unread(m.review.file()) {
			m.notice = notice{text: "There is more below. Read to the end first: space pages down, G jumps there."}
			return nil
		}
		return do()
	}
}

// giveVerdict marks the open file, and goes on to the next that has no verdict. After the last, all are sent.
func (m *model) giveVerdict(given verdict, reason string) tea.Cmd {
	r := &m.review
	mark := r.mark(r.file())
	mark.verdict, mark.reason = given, reason
	for step := range r.files {
		if next := (r.screen.list.at + step) % len(r.files); r.mark(r.files[next]).verdict == undecided {
			r.open(next)
			return nil
		}
	}
	return m.sendVerdicts(m.Client.Approve)
}

// approveRest asks first if there is anything to warn of: files that were not read, or the warning that it is given.
func (m *model) approveRest(warning string, approve review.Approval) tea.Cmd {
	r := &m.review
	rest := r.rest()
	if at := slices.IndexFunc(r.files, func(file review.File) bool {
		return taskstate.InConflict(file.Proposal) && r.mark(file).verdict == undecided
	}); at >= 0 {
		r.open(at)
		m.notice = notice{text: "This conflict has to be settled first."}
		return nil
	}
	if unread := len(slices.DeleteFunc(slices.Clone(rest), func(file review.File) bool { return !r.unread(file) })); unread > 0 {
		warning = fmt.Sprintf(", %d unread%s", unread, warning)
	}
	do := func(string) tea.Cmd { return m.decideRest(approved, "", approve) }
	if warning == "" {
		return do("")
	}
	m.prompt = &prompt{question: "Write " + nameFiles(rest) + warning + "?", submit: do}
	return nil
}

func (m *model) askWhyRejected(what string, reject func(reason string) tea.Cmd) tea.Cmd {
	question := "Why reject " + what + "?"
	if first := mainRun(m.latest()); first.GetId() == ids.Lead(m.turn.id) && first.GetStatus() != pb.Status_STATUS_FINISHED {
		question += " The lead hears it."
	}
	m.prompt = askText(question, reject)
	return nil
}

func (m *model) toggleHunk() tea.Cmd {
	mark, hunk := m.review.mark(m.review.file()), max(1, m.review.screen.line().Hunk)
	if mark.leftOut[hunk] {
		delete(mark.leftOut, hunk)
	} else {
		mark.leftOut[hunk] = true
	}
	return nil
}

func (m *model) goToHunk(by int) tea.Cmd {
	s := m.review.screen
	wanted := max(1, s.line().Hunk) + by
	for row := range s.layout.Len() {
		if s.layout.Line(row).Hunk == wanted {
			s.rows = cursor{len(s.heading) + row, len(s.heading) + row}
			break
		}
	}
	return nil
}

func (m *model) askForComment() tea.Cmd {
	path, line := m.review.file().GetPath(), m.review.screen.line()
	where := draw.Name(path)
	if number := cmp.Or(line.New, line.Old); number > 0 {
		where += fmt.Sprint(":", number)
	}
	m.prompt = askText("Comment on "+where+":", func(remark string) tea.Cmd {
		if remark != "" {
			m.review.comments = append(m.review.comments, review.Comment(path, line, remark))
		}
		return nil
	})
	return nil
}
